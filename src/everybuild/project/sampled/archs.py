"""Most builds only pass an architecture on. Then the answers for two of them give those for all in between."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from everybuild.buildsystems.backend import Configured
from everybuild.space import names

ArchWords = tuple[str, ...]


def is_named(arch: str, texts: Sequence[str]) -> bool:
    """Whether a build file spells out its number, and so may treat it apart."""
    plain = re.sub(r"(?<=\d)[af]$", "", arch) if arch.startswith("sm_") else arch
    spelled = "|".join(re.escape(word) for word in (names.number(plain), names.dotted(plain)))
    return any(map(re.compile(rf"(?<![a-zA-Z\d.])(?:{spelled})(?![\d.]?\d)").search, texts))


def interpolated(ends: Mapping[str, Configured], arch: str) -> Configured | None:
    """None unless the two answers differ in nothing but the spelling of their architectures."""
    (low, below), (high, above) = ends.items()
    if below.stop or above.stop or len(below.edges) != len(above.edges) or below.tree != above.tree:
        return None
    commands: dict[tuple[ArchWords, ArchWords], ArchWords | None] = {}
    edges = []
    for one, other in zip(below.edges, above.edges, strict=True):
        if (pair := (one.argv, other.argv)) not in commands:
            is_alike = len(one.argv) == len(other.argv) and _respelled(*pair, low, high) == other.argv
            commands[pair] = _respelled(*pair, low, arch) if is_alike else None
        if (argv := commands[pair]) is None or replace(one, argv=other.argv) != other:
            return None
        edges.append(replace(one, argv=argv))
    return replace(below, edges=tuple(edges))


def _respelled(words: ArchWords, others: ArchWords, old: str, new: str) -> ArchWords:
    """Only the words that differ: a number may stand in a path by chance."""
    pattern = re.compile(rf"(?<!\d){re.escape(names.number(old))}(?!\d)")
    return tuple(
        word if word == other else pattern.sub(names.number(new), word)
        for word, other in zip(words, others, strict=True)
    )
