"""Conditions in a form that outlasts the process. It fits any space with the same axes."""

import hashlib
from collections.abc import Sequence

from everybuild.space.axes import Space
from everybuild.space.condition import Cond

Node = tuple[int, int, int]
"""A variable, and the numbers of the conditions that are left if it is true and if it is false."""


class Numbering:
    """Numbers conditions, and collects their nodes. 0 and 1 are false and true."""

    def __init__(self, space: Space) -> None:
        self.nodes: list[Node] = []
        self._numbers = {space.false: 0, space.true: 1}

    def __call__(self, condition: Cond) -> int:
        if condition not in self._numbers:
            high, low = condition.cofactors()
            self.nodes.append((condition.node_var(), self(high), self(low)))
            self._numbers[condition] = len(self.nodes) + 1
        return self._numbers[condition]


def conditions_of(space: Space, nodes: Sequence[Node]) -> list[Cond]:
    """The conditions of a `Numbering`, by their numbers."""
    conditions = [space.false, space.true]
    for variable, high, low in nodes:
        conditions.append(space.variable(variable).ite(conditions[high], conditions[low]))
    return conditions


class Fingerprints:
    """Hashes conditions, for cache keys. `of_space` must be in the key too."""

    def __init__(self, space: Space) -> None:
        self.of_space = [(axis.name, axis.keys) for axis in space.axes]
        self._known = {space.false: "0", space.true: "1"}

    def __call__(self, condition: Cond) -> str:
        if condition not in self._known:
            high, low = condition.cofactors()
            node = f"{condition.node_var()} {self(high)} {self(low)}"
            self._known[condition] = hashlib.blake2b(node.encode(), digest_size=16).hexdigest()
        return self._known[condition]
