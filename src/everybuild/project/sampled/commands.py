"""Learn each flag's condition, and make of them the few commands that the source is read with."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from everybuild.project.sampled.facts import Facts, numbered
from everybuild.project.sampled.samples import Sample
from everybuild.space import Cond, implies

Flag = tuple[tuple[str, ...], int]
FlagHistory = tuple[tuple[str, ...] | None, ...]
"""A command in each sample, where it is there."""

_TAKES_A_WORD = re.compile(
    r"-[DUILxo]|-i\w+|-X\w+|-mllvm|-ccbin|-arch|-code|-gencode|-std|-Werror|--?(?:compiler|linker|ptxas)-options"
    r"|--(?:generate-code|gpu-architecture|gpu-code|compiler-bindir|std|Werror|threads)|--?diag.\w+"
)
_WEIGHTY = [
    re.compile(
        r"-(?:I|U|i[sqn]|x|dc|rdc|fgpu-rdc|-?std|-?arch|-?gen|-offload|-reloc|shared)|.*(?:no-undefined|z.defs)"
    ),
    re.compile(r".*Werror"),
]
"""The flags that change what is predicted, the most telling first."""
_MOST_COMMANDS = 4
"""For one toolkit and architecture. Each costs a run of the compiler's driver."""


@lru_cache(4096)
def flags_of(argv: tuple[str, ...]) -> list[Flag]:
    flags: list[tuple[str, ...]] = []
    for word in argv:
        takes = flags and len(flags[-1]) == 1 and _TAKES_A_WORD.fullmatch(flags[-1][0])
        if takes and not (flags[-1] == ("-Werror",) and word.startswith("-")):
            flags[-1] += (word,)
        else:
            flags.append((word,))
    return numbered(flags)


def learned_flags(
    histories: Sequence[FlagHistory], samples: Sequence[Sample], always: Cond
) -> dict[FlagHistory, Facts[Flag]]:
    """A command that only some samples have starts from the most similar one that is known in more of them."""
    learned: dict[FlagHistory, Facts[Flag]] = {}
    firsts = {history: next(at for at, argv in enumerate(history) if argv) for history in histories}
    for history, first in sorted(firsts.items(), key=lambda item: item[1]):
        own = history[first] or ()
        older = [
            (argv, facts)
            for h, facts in learned.items()
            if firsts[h] < first and (argv := h[first]) and argv[0] == own[0]
        ]
        nearest = max(older, key=lambda item: len(set(item[0]) & set(own)) - len(set(item[0]) ^ set(own)), default=None)
        facts = learned[history] = Facts(nearest[1].when if nearest else None)
        for at, (argv, sample) in enumerate(zip(history, samples, strict=True)):
            if argv:
                facts.learn(flags_of(argv), sample.point, always if at == first else sample.support)
    return learned


def commands_in(
    context: Cond, flags: dict[Flag, Cond], weighty: Sequence[Cond], at: Callable[[Cond], Cond]
) -> Iterator[tuple[Cond, tuple[str, ...]]]:
    """The context, cut where a weighty flag varies, with the command of each part's usual configuration."""
    parts = [context]
    for when in weighty:
        cut = [piece for part in parts for piece in (part & when, part & ~when) if piece.satisfiable()]
        parts = cut if len(cut) <= _MOST_COMMANDS else parts
    for part in parts:
        point = at(part)
        holds = {when: implies(point, when) for when in set(flags.values())}
        yield part, tuple(word for (words, _), when in flags.items() if holds[when] for word in words)


def weighty_conditions(flags: dict[Flag, Cond]) -> list[Cond]:
    return list(
        dict.fromkeys(when for kind in _WEIGHTY for (words, _), when in flags.items() if kind.match(" ".join(words)))
    )
