"""Compare two sequences whose members each exist under a condition.

Any alignment that keeps the order will do: in a configuration where each pair is both present or both absent, and
nothing unpaired is present, the two sequences are the same. A better alignment only makes the answer narrower.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, TypeVar

from everybuild.space import Cond, unite

K = TypeVar("K")


class Item(NamedTuple):
    """Some words of a unit's input, and where the compiler gets them."""

    words: tuple[str, ...]
    when: Cond
    macro: str = ""
    """The macro that it changes, if it does nothing else."""


def either_alone(a: Cond, b: Cond) -> Cond:
    return (a & ~b) | (b & ~a)


def united(pairs: Iterable[tuple[K, Cond]]) -> dict[K, Cond]:
    """Each key, with the union of its conditions."""
    found: dict[K, Cond] = {}
    for key, when in pairs:
        unite(found, key, when)
    return found


def mismatches(old: Iterable[tuple[K, Cond]], new: Iterable[tuple[K, Cond]]) -> Iterator[tuple[K, Cond]]:
    """Compare without regard to order: each key, and where only one side has it."""
    before, after = united(old), united(new)
    for key, when in (before | after).items():
        if (when := either_alone(before[key], when) if key in before and key in after else when).satisfiable():
            yield key, when


def aligned(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Pairs of runs that cover both sequences, each with whether its two runs are equal."""
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    yield True, slice(head), slice(head)
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for tag, a, b, c, d in matcher.get_opcodes():
        yield tag == "equal", slice(head + a, head + b), slice(head + c, head + d)
    yield True, slice(len(old) - tail, None), slice(len(new) - tail, None)


def differences(old: Sequence[Item], new: Sequence[Item]) -> Iterator[tuple[str, Cond]]:
    """Where a macro, or with an empty name anything else, differs."""
    for equal, before, after in aligned(old, new):
        if not equal:
            yield from _word_by_word(_words(old[before]), _words(new[after]))


def _words(items: Sequence[Item]) -> list[Item]:
    return [Item((word,), item.when, item.macro) for item in items for word in item.words]


def _word_by_word(old: Sequence[Item], new: Sequence[Item]) -> Iterator[tuple[str, Cond]]:
    """Compare single words, since they may only have other line breaks or another condition."""
    for equal, before, after in aligned([item.words for item in old], [item.words for item in new]):
        if equal:
            pairs = {(a.macro, a.when, b.when) for a, b in zip(old[before], new[after], strict=True)}
            yield from ((macro, either_alone(a, b)) for macro, a, b in pairs if a != b)
        else:
            yield from {(item.macro, item.when) for item in (*old[before], *new[after])}
