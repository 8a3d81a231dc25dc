"""Read a report's boxes back into a condition."""

from collections.abc import Iterable, Mapping, Sequence

from everybuild.space.axes import Space, Value, spell
from everybuild.space.condition import Cond


def from_boxes(space: Space, union: Iterable[Mapping[str, Sequence[Value]]]) -> Cond:
    """Values are spelled as in the settings, or canonically. Axes and values that the space lacks are passed over."""

    def among(at: int, values: Sequence[Value]) -> Cond:
        axis, words = space.axes[at], set(map(spell, values))
        return space.among(at, [n for n, key in enumerate(axis.keys) if {key, spell(axis.values[n])} & words])

    return space.any(
        space.all(among(space.index[name], values) for name, values in box.items() if name in space.index)
        for box in union
    )
