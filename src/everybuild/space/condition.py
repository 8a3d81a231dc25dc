"""A condition: a binary decision diagram from oxidd."""

from typing import Protocol, TypeVar

K = TypeVar("K")

MAX_CONDITION_NODES = 50_000
"""The limit for one condition. Each new term may double a diagram, so stop long before the nodes run out."""


class Cond(Protocol):
    """A set of configurations, with the safe part of oxidd's interface. Its `<=` compares addresses: use `implies`."""

    def __and__(self, other: "Cond", /) -> "Cond": ...

    def __or__(self, other: "Cond", /) -> "Cond": ...

    def __invert__(self) -> "Cond": ...

    def __hash__(self) -> int: ...

    def satisfiable(self) -> bool: ...

    def exists(self, variables: "Cond", /) -> "Cond": ...

    def ite(self, then: "Cond", otherwise: "Cond", /) -> "Cond": ...

    def node_var(self) -> int: ...

    def cofactors(self) -> tuple["Cond", "Cond"]: ...

    def node_count(self) -> int: ...

    def sat_count(self, variables: int, /) -> int: ...


def implies(narrow: Cond, wide: Cond) -> bool:
    return narrow & wide == narrow


def unite(groups: dict[K, Cond], key: K, condition: Cond) -> None:
    groups[key] = groups[key] | condition if key in groups else condition
