"""Carry a baseline's configurations over to the space of this run, which may have grown, shrunk or been narrowed."""

from msgspec.structs import replace

from everybuild.baseline.file import Baseline, BaselineEntry, StoredBox
from everybuild.space import Axis, Cond, Space, boxes, spell
from everybuild.space.names import Rank
from everybuild.space.reading import from_boxes


def values_of(space: Space) -> StoredBox:
    return {
        axis.name: [axis.keys[value] for value in space.values_in(space.universe, at)]
        for at, axis in enumerate(space.axes)
    }


def boxes_of(space: Space, fails: Cond, axes: StoredBox) -> list[StoredBox]:
    """Where `axes` has values that this run did not try, a box claims only those that it did."""
    tried = {name: keys for name, keys in values_of(space).items() if set(axes[name]) - set(keys)}
    keys = {axis.name: dict(zip(map(spell, axis.values), axis.keys, strict=True)) for axis in space.axes}
    return [
        tried | {name: [keys[name][spell(value)] for value in values] for name, values in box.items()}
        for box in boxes(space, fails)
    ]


def excused(space: Space, baseline: Baseline, entry: BaselineEntry) -> Cond:
    """Where an entry says that its fault is known. An axis that has left the space is taken to be at its default."""
    gone = {name: keys for name, keys in baseline.axes.items() if name not in space.index}
    defaults = {name: "false" if "false" in keys else keys[0] for name, keys in gone.items()}
    left = (box for box in entry.fails_in if all(key in box.get(name, [key]) for name, key in defaults.items()))
    return from_boxes(space, left)


def grown(baseline: Baseline, space: Space) -> Baseline:
    """With the values of this run. One that is new to the baseline is held to fail where a neighbour did."""
    now = values_of(space)
    fresh = {name: [key for key in now[name] if key not in baseline.axes.get(name, ())] for name in now}

    def wider(name: str, keys: list[str]) -> list[str]:
        axis = space.axes[space.index[name]]
        return keys + [key for key in fresh[name] if _neighbours(axis, key, baseline.axes[name]) & set(keys)]

    def widened(box: StoredBox) -> StoredBox:
        return {name: wider(name, keys) if name in now else keys for name, keys in box.items()}

    axes = {name: baseline.axes.get(name, []) + fresh.get(name, []) for name in baseline.axes | now}
    entries = [replace(entry, fails_in=list(map(widened, entry.fails_in))) for entry in baseline.findings]
    return Baseline(axes=axes, findings=entries)


def _neighbours(axis: Axis, key: str, known: list[str]) -> set[str]:
    """The next known value below and above it; or all of them, where there is no order to go by."""
    ranked = sorted((ranks[0], other) for other in known if len(ranks := _ranks(axis, other)) == 1)
    near: set[str] = set()
    for family, place in _ranks(axis, key):
        near.update([other for rank, other in ranked if rank[0] == family and rank[1] <= place][-1:])
        near.update([other for rank, other in ranked if rank[0] == family and rank[1] >= place][:1])
    return near or set(known)


def _ranks(axis: Axis, key: str) -> list[Rank]:
    try:
        return axis.ranks(key)
    except ValueError:  # the file was edited, or a later version knows more names
        return []
