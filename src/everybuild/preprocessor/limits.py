"""The limits of docs/limits.md. They count work, not time, so a busy machine gives the same result."""

from typing import TypeVar

from everybuild.space import Cond
from everybuild.space.condition import MAX_CONDITION_NODES

K = TypeVar("K")

MAX_NESTING = 256
"""The minimum that the C++ standard recommends for compilers."""
MAX_DIRECTIVES = 500_000
MAX_WORD = 1024
MAX_EXPANSION = 500_000
MAX_STEPS = 4_000_000


class Unmodelled(Exception):
    """The source does something that only the real preprocessor can handle."""


class PastLimit(Unmodelled):
    """A file exceeds a limit. The message continues a sentence that starts with the file's name: `has …`."""


class Allowance:
    """The number of steps that some work may still take."""

    __slots__ = ("left", "message")

    def __init__(self, steps: int, message: str) -> None:
        self.left, self.message = steps, message

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise PastLimit(self.message)


def bounded(condition: Cond) -> Cond:
    if condition.node_count() > MAX_CONDITION_NODES:
        raise PastLimit(f"has a condition that takes more than {MAX_CONDITION_NODES:,} BDD nodes")
    return condition


def widen(places: dict[K, Cond], name: K, where: Cond) -> None:
    """Like `unite`, but raises `PastLimit` if the condition grows too large."""
    known = places.setdefault(name, where)
    if known is not where and (wider := known | where) != known:
        places[name] = bounded(wider)


def cause_of(error: Exception) -> str:
    """Describe why reading a file raised this error, as the rest of a sentence: `has …`."""
    if isinstance(error, PastLimit):
        return str(error)
    if isinstance(error, RecursionError):
        return "has includes, macros or statements that nest too deep"
    if isinstance(error, MemoryError):
        return "has conditions or code that do not fit in memory"
    return "has an incomplete declaration"
