"""How much of a source is followed, as docs/limits.md states it. Work is counted, so a busy machine refuses no more."""

from typing import TypeVar

from everybuild.space import Cond
from everybuild.space.condition import MAX_CONDITION_NODES

K = TypeVar("K")

MAX_NESTING = 256
"""What the C++ standard recommends that compilers take."""
MAX_DIRECTIVES = 500_000
MAX_WORD = 1024
MAX_EXPANSION = 500_000
MAX_STEPS = 4_000_000


class Unmodelled(Exception):
    """The source does something that only the real preprocessor can follow."""


class PastLimit(Unmodelled):
    """Its text goes on from the name of a file: `has …`."""


class Allowance:
    """Steps that some work may still take."""

    __slots__ = ("left", "refusal")

    def __init__(self, steps: int, refusal: str) -> None:
        self.left, self.refusal = steps, refusal

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise PastLimit(self.refusal)


def bounded(condition: Cond) -> Cond:
    if condition.node_count() > MAX_CONDITION_NODES:
        raise PastLimit(f"has a condition that takes more than {MAX_CONDITION_NODES:,} BDD nodes")
    return condition


def widen(places: dict[K, Cond], name: K, where: Cond) -> None:
    """`unite`, within the limit."""
    known = places.setdefault(name, where)
    if known is not where and (wider := known | where) != known:
        places[name] = bounded(wider)


def cause_of(error: Exception) -> str:
    """What a file has, that reading it ended in this error."""
    if isinstance(error, PastLimit):
        return str(error)
    if isinstance(error, RecursionError):
        return "has includes, macros or statements that nest too deep"
    if isinstance(error, MemoryError):
        return "has conditions or code that do not fit in memory"
    return "has a declaration that is cut off"
