"""A space of configurations, and conditions on it.

A condition is a binary decision diagram over the bits of each axis's value index, so a trillion configurations cost no
more than the few axes that a condition mentions. One more axis, hidden from users, numbers the preprocessor passes of a
compile: 0 is the host pass.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import and_, or_
from typing import cast

from oxidd.bcdd import BCDDManager

from everybuild.space import names
from everybuild.space.condition import Cond
from everybuild.space.roles import TOOLKIT, Role
from everybuild.space.toolchain import ToolchainId

Config = tuple[int, ...]
"""One value index for each axis. Indices, because `true` and `1` are different values and equal in Python."""
Value = bool | int | float | str

MAX_PASSES = 64
_MAX_NODES = 1 << 24
_COLLECTIONS = 5


def spell(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Axis:
    """One thing that can differ between builds, with its values."""

    name: str
    role: Role
    values: tuple[Value, ...]
    """As the settings spell them."""
    keys: tuple[str, ...]
    """The canonical spelling of each value."""
    default: int = 0
    rides: bool = False
    """Its ends go with those of the toolkit, so that it adds almost nothing to a plan."""
    is_of_users: bool = False
    """Only the files of a library's users get it, and the project's own build does not."""

    @classmethod
    def plain(cls, name: str, role: Role, values: Sequence[Value]) -> "Axis":
        return cls(name, role, tuple(values), tuple(map(spell, values)))

    @classmethod
    def member_of(cls, option: str, member: str) -> "Axis":
        """The axis for whether a list-valued option contains `member`. By default it does."""
        return cls.plain(f"{option}[{member}]", "member", (True, False))

    @property
    def setting(self) -> str:
        """The name in the settings, which all members of a subsets option share."""
        return self.name.partition("[")[0]

    @property
    def member(self) -> str:
        return self.name.partition("[")[2][:-1]

    def ranks(self, key: str) -> list[names.Rank]:
        """A value's positions in the axis's order: none if it is unordered, several for a list of architectures."""
        if self.role == "toolkit":
            return [rank] if (rank := names.toolkit_rank(key)) else []
        if self.role == "arch":
            return [names.arch_rank(member) for member in names.arch_members(key)]
        if self.role == "host":
            return [names.host_rank(key)]
        if self.role == "std":
            return [] if key == names.DEFAULT_STD else [names.std_rank(key)]
        if self.role == "package":
            return [names.release_rank(key)]
        return [("number", (float(key),))] if key.removeprefix("-").replace(".", "", 1).isdecimal() else []


class Space:
    """Axes, and the `universe` of those combinations of their values that exist.

    A space never changes. `restricted` and `with_default` return a new one that accepts the same conditions.
    """

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.index = {axis.name: position for position, axis in enumerate(self.axes)}
        self._default: Config = tuple(axis.default for axis in self.axes)
        self.riders = [at for at, axis in enumerate(self.axes) if axis.rides]
        self._manager = BCDDManager(_MAX_NODES, 1 << 18, 1)
        self.true, self.false = cast("Cond", self._manager.true()), cast("Cond", self._manager.false())
        self._pass_bits = self._new_bits(MAX_PASSES)
        self._pass_cube = self.all(self._pass_bits)
        self.passes = [self._code(self._pass_bits, number) for number in range(MAX_PASSES)]
        self._cubes: list[Cond] = []
        self._exact: list[list[Cond]] = []
        self.cells: list[list[Cond]] = []
        """`cells[axis][value]` is the condition that the axis has that value."""
        for axis in self.axes:
            bits = self._new_bits(len(axis.values))
            codes = [self._code(bits, number) for number in range(len(axis.values))]
            self._cubes.append(self.all(bits))
            self._exact.append(codes)
            # Spare codes mean the last value, so that the cells of an axis leave no gap.
            self.cells.append([*codes[:-1], ~self.any(codes[:-1])])
        self._counted = self.all(map(self.any, self._exact)) & self.passes[0]
        groups = {axis.setting for axis in self.axes if axis.role == "member"}
        self._universe = self.all(self.any(self.cells[at][0] for at in self.positions(group)) for group in groups)

    def _new_bits(self, size: int) -> list[Cond]:
        return list(map(self.variable, self._manager.add_vars((size - 1).bit_length())))

    def variable(self, number: int) -> Cond:
        return cast("Cond", self._manager.var(number))

    def _code(self, bits: list[Cond], number: int) -> Cond:
        return self.all(bit if number >> place & 1 else ~bit for place, bit in enumerate(bits))

    def all(self, conditions: Iterable[Cond]) -> Cond:
        return reduce(and_, conditions, self.true)

    def any(self, conditions: Iterable[Cond]) -> Cond:
        return reduce(or_, conditions, self.false)

    def make_room(self) -> None:
        """Free unused nodes. Once oxidd has run out of nodes it frees none itself, so all later work would fail."""
        # While its own collector runs, a call does nothing, and its count of nodes lags behind.
        for _ in range(_COLLECTIONS):
            if self._manager.num_inner_nodes() <= _MAX_NODES // 4:
                return
            if not self._manager.gc():
                time.sleep(0.01)

    @property
    def universe(self) -> Cond:
        return self._universe

    @property
    def default(self) -> Config:
        return self._default

    @cached_property
    def toolkits(self) -> list[ToolchainId]:
        """The values of the toolkit axis."""
        return list(map(ToolchainId.named, self.axes[TOOLKIT].keys))

    def toolchain(self, config: Config) -> ToolchainId:
        # The default of an inferred axis is the machine's own compiler, which needs no name.
        hosts = (at for at in self.with_role("host") if at not in self.riders or config[at] != self.axes[at].default)
        host = next((self.axes[at].keys[config[at]] for at in hosts), None)
        releases = {self.axes[at].name: self.axes[at].keys[config[at]] for at in self.with_role("package")}
        return self.toolkits[config[TOOLKIT]].with_host(host).with_releases(releases)

    def std(self, config: Config) -> str:
        """The C++ standard to ask for. Empty if the project or the compiler chooses."""
        return (self.key(config, "std") or "").replace(names.DEFAULT_STD, "")

    def compiler(self, config: Config) -> str:
        """The compiler of CUDA code to ask for. Empty if the project chooses."""
        return next((self.axes[at].keys[config[at]] for at in self.with_role("compiler")), "")

    def linker(self, config: Config) -> str:
        """The linker to ask the build for. Empty if the project chooses."""
        return next((self.axes[at].keys[config[at]] for at in self.with_role("linker")), "")

    def restricted(self, condition: Cond) -> "Space":
        (space := copy(self))._universe = self._universe & condition
        return space

    def with_default(self, config: Config) -> "Space":
        (space := copy(self))._default = config
        return space

    def positions(self, setting: str) -> list[int]:
        return [at for at, axis in enumerate(self.axes) if axis.setting == setting]

    def with_role(self, *roles: Role) -> list[int]:
        """The axes of the project's own build that have one of these roles."""
        return [at for at, axis in enumerate(self.axes) if axis.role in roles and not axis.is_of_users]

    def among(self, axis: int, values: Iterable[int]) -> Cond:
        return self.any(self.cells[axis][value] for value in values)

    def agreeing(self, config: Config, axes: Iterable[int]) -> Cond:
        """The configurations that have the values of `config` on `axes`."""
        return self.all(self.cells[at][config[at]] for at in axes)

    def point(self, config: Config) -> Cond:
        return self.agreeing(config, reversed(range(len(config))))

    def values_in(self, condition: Cond, axis: int) -> list[int]:
        return [value for value, cell in enumerate(self.cells[axis]) if (condition & cell).satisfiable()]

    def forget(self, condition: Cond, axes: Iterable[int]) -> Cond:
        """True where some values of `axes` make the condition true."""
        return condition.exists(self.all(self._cubes[at] for at in axes))

    def in_any_pass(self, condition: Cond) -> Cond:
        return condition.exists(self._pass_cube)

    def in_pass(self, condition: Cond, number: int) -> Cond:
        return self.in_any_pass(condition & self.passes[number])

    def sides(self, condition: Cond) -> tuple[Cond, Cond]:
        """Split a condition into where it holds in the host pass, and where it holds in some device pass."""
        return self.in_pass(condition, 0), self.in_any_pass(condition & ~self.passes[0])

    def count(self, condition: Cond) -> int:
        return (condition & self.universe & self._counted).sat_count(self._manager.num_vars())

    def pick(self, condition: Cond, near: Config | None = None) -> Config:
        """Choose a configuration that meets the condition, and is as close as possible to `near` or the default."""
        chosen = []
        for cells, wanted in zip(self.cells, near or self.default, strict=True):
            narrowed = condition & cells[wanted]
            if not narrowed.satisfiable():
                nearest = sorted((abs(value - wanted), value) for value in range(len(cells)))
                wanted = next(value for _, value in nearest if (condition & cells[value]).satisfiable())
                narrowed = condition & cells[wanted]
            chosen.append(wanted)
            condition = narrowed
        return tuple(chosen)

    def key(self, config: Config, name: str) -> str | None:
        """The canonical value of an axis, if the space has that axis."""
        at = self.index.get(name)
        return None if at is None else self.axes[at].keys[config[at]]

    def describe(self, config: Config) -> dict[str, Value]:
        """A configuration as the settings spell it."""
        described: dict[str, Value] = {}
        for axis, value in zip(self.axes, config, strict=True):
            if axis.role != "member":
                described[axis.name] = axis.values[value]
            elif axis.values[value]:
                described[axis.setting] = f"{described.get(axis.setting, '')};{axis.member}".lstrip(";")
        return described

    def changed(self, config: Config, values: Mapping[int, int]) -> Config:
        return tuple(values.get(at, value) for at, value in enumerate(config))
