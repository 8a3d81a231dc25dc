"""A condition: a binary decision diagram from oxidd."""

from typing import Protocol, TypeVar

K = TypeVar("K")

MAX_CONDITION_NODES = 50_000
"""Each further term may double a diagram, so growth is stopped long before the nodes run out."""


class Cond(Protocol):
    """The part of oxidd's interface that is safe to use. Its `<=` compares addresses, so use `implies`."""

    def __and__(self, other: "Cond", /) -> "Cond": ...

    def __or__(self, other: "Cond", /) -> "Cond": ...

    def __invert__(self) -> "Cond": ...

    def __hash__(self) -> int: ...

    def satisfiable(self) -> bool: ...

    def exists(self, variables: "Cond", /) -> "Cond": ...

    def node_count(self) -> int: ...

    def sat_count(self, variables: int, /) -> int: ...


def implies(narrow: Cond, wide: Cond) -> bool:
    return narrow & wide == narrow


def unite(groups: dict[K, Cond], key: K, condition: Cond) -> None:
    groups[key] = groups[key] | condition if key in groups else condition
