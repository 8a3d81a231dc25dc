"""Find the smallest changes that make a failing configuration build, and describe them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from everybuild.explain.logs.placing import LOGGED_FLAGS
from everybuild.space import ARCH, TOOLKIT, Axis, Cond, Config, Space, Value, implies, names, spell

_MOST_REMEDIES, _MOST_TRIES, _MOST_FAR_TRIES = 3, 48, 6
_BUILT_IN_VERBS = {"arch": "build for", "std": "compile as", "linker": "link with"}


class ConfigChange(NamedTuple):
    """A change to a failing configuration, with the advice that describes it."""

    advice: str
    values: dict[str, Value]
    configs: list[Config]
    """What must build: one configuration for each architecture that is left."""


def changes(
    space: Space, base: Config, archs: Sequence[str], fails: Callable[[], Cond], works: Callable[[ConfigChange], bool]
) -> list[ConfigChange]:
    """For each axis, the nearest value that `works`. If there is none, the nearest configuration that does.

    `archs` are those that the log builds together: a change on another axis must hold for each of them. `fails` says
    what is not worth trying, and may grow with each try.
    """
    keys = space.axes[ARCH].keys
    together = [space.changed(base, {ARCH: keys.index(arch)}) for arch in archs if arch in keys]
    together = [config for config in together if implies(space.point(config), space.universe)]
    bases = together if base in together else [base]

    def may_build(change: ConfigChange) -> bool:
        return implies(space.any(map(space.point, change.configs)), space.universe & ~fails())

    found: list[ConfigChange] = []
    tries = 0
    for at in [ARCH, *range(ARCH + 1, len(space.axes)), TOOLKIT]:
        options = _on_arch(space, base, bases, fails) if at == ARCH else _on_axis(space, base, bases, at)
        for change in filter(may_build, options):
            if len(found) == _MOST_REMEDIES or (tries := tries + 1) > _MOST_TRIES:
                return found
            if works(change):
                found.append(change)
                break
    if found:
        return found
    left = space.universe
    for _ in range(_MOST_FAR_TRIES):
        if not (left := left & ~fails()).satisfiable():
            break
        config = space.pick(left, base)
        if works(change := _change(space, base, [config])):
            return [change]
        left &= ~space.point(config)
    return []


def _on_arch(space: Space, base: Config, bases: list[Config], fails: Callable[[], Cond]) -> Iterator[ConfigChange]:
    keys = space.axes[ARCH].keys
    kept = bases
    # Trying the rest may show that more of them fail.
    while (fewer := [config for config in bases if not implies(space.point(config), fails())]) and fewer != kept:
        kept = fewer
        dropped = [keys[config[ARCH]] for config in bases if config not in kept]
        yield ConfigChange(f"drop {' and '.join(dropped)}", {"arch": "+".join(keys[c[ARCH]] for c in kept)}, kept)
    for change in _on_axis(space, base, [base], ARCH):
        if len(names.arch_members(keys[change.configs[0][ARCH]])) == 1:
            yield change


def _on_axis(space: Space, base: Config, bases: list[Config], at: int) -> Iterator[ConfigChange]:
    axis = space.axes[at]
    order = sorted(range(len(axis.keys)), key=lambda value: axis.ranks(axis.keys[value]))
    here = order.index(base[at])
    for position in sorted(range(len(order)), key=lambda position: (abs(position - here), position < here))[1:]:
        yield _change(space, base, [space.changed(config, {at: order[position]}) for config in (base, *bases)])


def _change(space: Space, base: Config, configs: list[Config]) -> ConfigChange:
    changed = [at for at, value in enumerate(configs[0]) if value != base[at]]
    advice = " and ".join(_advice(space.axes[at], base[at], configs[0][at]) for at in changed)
    described = space.describe(configs[0])
    values = {space.axes[at].setting: described.get(space.axes[at].setting, "") for at in changed}
    return ConfigChange(advice, values, list(dict.fromkeys(configs)))


def _advice(axis: Axis, old: int, new: int) -> str:
    value, word = axis.values[new], spell(axis.values[new])
    if axis.role == "member":
        return f"add {axis.member} to {axis.setting}" if value else f"remove {axis.member} from {axis.setting}"
    if axis.role == "macro" and isinstance(value, bool):
        return f"define {axis.name}" if value else f"leave {axis.name} undefined"
    if axis.role == "option" and not word:
        return f"leave {axis.name} empty"
    if axis.name == LOGGED_FLAGS:
        return f"add {word}" if new else f"drop {axis.keys[old]}"
    verbs = {"macro": f"define {axis.name} as", "option": f"set {axis.name} to", "flags": f"use {axis.name}"}
    return f"{(_BUILT_IN_VERBS | verbs).get(axis.role, 'use')} {word}"
