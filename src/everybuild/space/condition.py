"""A condition: a binary decision diagram from oxidd."""

from typing import Protocol


class Cond(Protocol):
    """The part of oxidd's interface that is safe to use. Its `<=` compares addresses, so use `implies`."""

    def __and__(self, other: "Cond", /) -> "Cond": ...

    def __or__(self, other: "Cond", /) -> "Cond": ...

    def __invert__(self) -> "Cond": ...

    def __hash__(self) -> int: ...

    def satisfiable(self) -> bool: ...

    def exists(self, variables: "Cond", /) -> "Cond": ...

    def sat_count(self, variables: int, /) -> int: ...


def implies(narrow: Cond, wide: Cond) -> bool:
    return narrow & wide == narrow
