"""Conditions in a form that a page can count with: one decision diagram that branches on whole axes."""

from everybuild.space import Cond, Space


class Diagram:
    """Node 0 is false and node 1 is true. Any other is an axis, then the node for each of its values."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.nodes: list[list[int]] = [[], []]
        self._numbers = {space.false: 0, space.true: 1}

    def add(self, condition: Cond) -> int:
        """The node for those configurations of the space in which a condition holds."""
        return self._node(self.space.in_any_pass(condition) & self.space.universe, 0)

    def _node(self, condition: Cond, first_axis: int) -> int:
        if condition not in self._numbers:
            space = self.space
            at = next(at for at in range(first_axis, len(space.axes)) if space.forget(condition, [at]) != condition)
            self.nodes.append([at, *(self._node(space.forget(condition & c, [at]), at + 1) for c in space.cells[at])])
            self._numbers[condition] = len(self.nodes) - 1
        return self._numbers[condition]
