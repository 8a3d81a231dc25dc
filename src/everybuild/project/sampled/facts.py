"""Learn from the samples under which condition each source file, flag and line of a generated header is present."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Generic, TypeVar

import msgspec

from everybuild.buildsystems.gpu import archs_in
from everybuild.model.places import C_LIKE
from everybuild.project.sampled.samples import Sample
from everybuild.space import Cond, implies
from everybuild.store import Store
from everybuild.store.trees import tree_files
from everybuild.toolchains.arguments import arguments

T = TypeVar("T", bound=Hashable)
Flag = tuple[tuple[str, ...], int]
FlagHistory = tuple[tuple[str, ...] | None, ...]
"""A command in each sample; None where it is absent."""

_SIGNIFICANT = [
    re.compile(r"-(I|U|i[sqn]|x|dc|rdc|fgpu-rdc|-?std|-?arch|-?gen|-offload|-reloc|shared)|.*(no-undefined|z.defs)"),
    re.compile(r".*Werror"),
]
"""The flags that change what is predicted, the most important first."""
_MOST_COMMANDS = 4
"""The limit for one toolkit and architecture. Each command costs a run of the compiler's driver."""
_NOT_A_WHOLE_LINE = re.compile(rb"\s*#\s*(?:if|el|endif)|.*\\\s*$|(?!.*/\*).*\*/|.*/\*(?!.*\*/)")


class Facts(Generic[T]):
    """The condition under which each of some things is present, refined by one sample after another."""

    def __init__(self, when: dict[T, Cond] | None = None) -> None:
        self.when: dict[T, Cond] = dict(when or {})
        """In the order in which they appear in the samples, as far as the samples agree."""

    def learn(self, seen: Sequence[T], point: Cond, support: Cond) -> None:
        """Add the sample at `point`. A difference from what is known is attributed to `support`, which holds there."""
        holds, present = cache(lambda when: implies(point, when)), set(seen)
        for thing, when in self.when.items():
            if holds(when) != (thing in present):
                self.when[thing] = when | support if thing in present else when & ~support
        following: defaultdict[T | None, list[T]] = defaultdict(list)
        anchor = None
        for thing in seen:
            if thing in self.when:
                anchor = thing
            else:
                following[anchor].append(thing)
        if following:
            order = [new for old in (None, *self.when) for new in (old, *following.get(old, ())) if new is not None]
            self.when = {thing: self.when.get(thing, support) for thing in order}


def numbered(things: Iterable[T]) -> list[tuple[T, int]]:
    """Pair each thing with the number of its earlier occurrences, so that equal things differ."""
    counts: Counter[T] = Counter()
    pairs = []
    for thing in things:
        pairs.append((thing, counts[thing]))
        counts[thing] += 1
    return pairs


@lru_cache(4096)
def flags_of(argv: tuple[str, ...]) -> list[Flag]:
    return numbered(argument.words for argument in arguments(argv))


def learned_flags(
    histories: Sequence[FlagHistory], samples: Sequence[Sample], always: Cond
) -> dict[FlagHistory, Facts[Flag]]:
    """The condition of each command's flags. One that first appears in a later sample starts from a similar one."""
    learned: dict[FlagHistory, Facts[Flag]] = {}
    firsts = {history: next(at for at, argv in enumerate(history) if argv) for history in histories}
    for history, first in sorted(firsts.items(), key=lambda item: item[1]):
        own = history[first] or ()
        earlier = (other for other in learned if firsts[other] < first)
        older = [(argv, learned[other]) for other in earlier if (argv := other[first]) and argv[0] == own[0]]
        nearest = max(older, key=lambda item: len(set(item[0]) & set(own)) - len(set(item[0]) ^ set(own)), default=None)
        facts = learned[history] = Facts(nearest[1].when if nearest else None)
        for at, (argv, sample) in enumerate(zip(history, samples, strict=True)):
            if argv:
                new = [flag for flag in flags_of(argv) if flag not in facts.when and at != first]
                facts.learn(flags_of(argv), sample.point, always if at == first else sample.support)
                # An option may change how the architecture is spelled. Other architectures do not get that flag.
                for flag in (flag for flag in new if archs_in(flag[0]) == {sample.arch}):
                    facts.when[flag] &= sample.same_arch
    return learned


def commands_in(
    context: Cond, flags: dict[Flag, Cond], splits: Sequence[Cond], at: Callable[[Cond], Cond]
) -> Iterator[tuple[Cond, tuple[str, ...]]]:
    """Split the context where a significant flag varies, and give each part the command of a typical configuration."""
    parts = [context]
    for when in splits:
        cut = [piece for part in parts for piece in (part & when, part & ~when) if piece.satisfiable()]
        parts = cut if len(cut) <= _MOST_COMMANDS else parts
    for part in parts:
        point = at(part)
        holds = {when: implies(point, when) for when in set(flags.values())}
        yield part, tuple(word for (words, _), when in flags.items() if holds[when] for word in words)


def significant(flags: dict[Flag, Cond]) -> list[Cond]:
    found = (when for kind in _SIGNIFICANT for (words, _), when in flags.items() if kind.match(" ".join(words)))
    return list(dict.fromkeys(found))


def joined_tree(store: Store, samples: Sequence[Sample], whole: Cond, guards: dict[Cond, str]) -> str:
    """Merge the generated files of the samples, with an #ifdef around each varying line. `guards` gets the macros."""
    trees = [(sample, tree_files(store, sample.configured.tree)) for sample in samples if sample.configured.tree]
    joined = {name: digest for _, files in reversed(trees) for name, digest in files.items()}
    for name, first in joined.items():
        if C_LIKE.search(name) and any(files.get(name, first) != first for _, files in trees):
            lines: Facts[tuple[bytes, int]] = Facts()
            for sample, files in trees:
                if name in files:
                    support = sample.support if lines.when else whole
                    lines.learn(numbered(store.blob(files[name]).split(b"\n")), sample.point, support)
            varying = {line: when for line, when in lines.when.items() if not implies(whole, when)}
            if not any(_NOT_A_WHOLE_LINE.match(text) for text, _ in varying):
                texts = []
                for line, when in lines.when.items():
                    macro = guards.setdefault(when, f"EVERYBUILD_WHEN_{len(guards)}") if line in varying else ""
                    texts.append(b"#ifdef %b\n%b\n#endif" % (macro.encode(), line[0]) if macro else line[0])
                joined[name] = store.add_blob(b"\n".join(texts))
    return store.add_blob(msgspec.msgpack.encode(joined)) if trees else ""
