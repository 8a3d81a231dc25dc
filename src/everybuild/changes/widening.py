"""The configurations that changed settings add to the space."""

from everybuild.errors import EverybuildError
from everybuild.settings import Settings
from everybuild.space import ARCH, TOOLKIT, Axis, Cond, Space, parse_condition


def added_by(old: Settings, new: Settings, space: Space) -> Cond:
    """The configurations that `new` adds to `old`. Both are as their files have them, before anything is inferred."""
    if (old.is_open, old.build.env, old.build.python) != (new.is_open, new.build.env, new.build.python):
        return space.true
    added = []
    for at, before, after in ((TOOLKIT, old.toolkits, new.toolkits), (ARCH, old.archs, new.archs)):
        if before != after:
            added.append(space.among(at, [n for n, value in enumerate(space.axes[at].values) if value not in before]))
    earlier = {axis.name: axis for axis in old.axes}
    for axis in new.axes:
        at = space.index[axis.name]
        known = _known_values(earlier.pop(axis.name, None), axis, old, new)
        added.append(space.among(at, [n for n, key in enumerate(space.axes[at].keys) if key not in known]))
    # Without its axis a macro is undefined, which may have been checked. For other settings that is not known.
    added += [space.true for axis in earlier.values() if axis.role != "macro" or "false" not in axis.keys]
    try:
        added += [parse_condition(space, text) for text in old.exclude if text not in new.exclude]
    except EverybuildError:
        return space.true
    return space.any(added)


def _known_values(before: Axis | None, axis: Axis, old: Settings, new: Settings) -> list[str]:
    if before is None or before.role != axis.role:
        joins_a_list = axis.role == "member" and any(other.setting == axis.setting for other in old.axes)
        return ["false"] if axis.role == "macro" or joins_a_list else []
    if axis.role == "flags":
        return [key for key in before.keys if old.flag_sets[axis.name][key] == new.flag_sets[axis.name].get(key)]
    return list(before.keys)
