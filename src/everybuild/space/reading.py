"""Convert a report's `fails_in` back into a condition. Each of its boxes gives the allowed values of some axes."""

from collections.abc import Iterable, Mapping, Sequence

from everybuild.space.axes import Space, Value, spell
from everybuild.space.condition import Cond


def from_boxes(space: Space, union: Iterable[Mapping[str, Sequence[Value]]]) -> Cond:
    """The union of the boxes. Values are spelled canonically or as in the settings; unknown ones are ignored."""

    def among(at: int, values: Sequence[Value]) -> Cond:
        axis, words = space.axes[at], set(map(spell, values))
        return space.among(at, [n for n, key in enumerate(axis.keys) if {key, spell(axis.values[n])} & words])

    return space.any(
        space.all(among(space.index[name], values) for name, values in box.items() if name in space.index)
        for box in union
    )
