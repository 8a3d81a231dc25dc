"""From the settings and the toolchains to the space of configurations."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from everybuild.errors import EverybuildError, Unavailable
from everybuild.model import UncheckedRegion
from everybuild.project.tooling import (
    keep_accepted_hosts,
    keep_known_standards,
    keep_released_pairs,
    keep_working_compilers,
    newer_clang_for,
    single_archs,
)
from everybuild.settings import SYSTEM, Settings
from everybuild.space import ARCH, TOOLKIT, Axis, Cond, Config, Space, ToolchainId, Value, names, parse_condition
from everybuild.toolchains import Toolbox
from everybuild.toolchains.toolbox import FALLBACK_TOOLKIT, vendor_of

T = TypeVar("T")

_USUAL_AMD_ARCH = "gfx908"
"""The first with matrix cores. The highest numbers are small graphics chips, for which projects leave much out."""


@dataclass(frozen=True)
class Matrix:
    """The space of configurations, with the flags that its axes give and the parts that cannot be checked."""

    space: Space
    switches: tuple[tuple[Cond, tuple[str, ...]], ...]
    flag_axes: tuple[int, ...]
    """The axes of flag sets that do more than define macros."""
    gaps: tuple[UncheckedRegion, ...]
    notes: tuple[str, ...]

    @property
    def usable(self) -> Cond:
        """The configurations whose compilers are available."""
        return self.space.universe & ~self.space.any(gap.when for gap in self.gaps)

    def arch(self, config: Config) -> str:
        return self.space.axes[ARCH].keys[config[ARCH]]

    def flags(self, settings: Settings, config: Config) -> list[str]:
        axes = [(self.space.axes[at], config[at]) for at in self.flag_axes]
        chosen = (flag for axis, value in axes for flag in settings.flag_sets[axis.name][axis.keys[value]])
        return [*settings.build.flags, *chosen]


def matrix_of(settings: Settings, toolbox: Toolbox, only: str | None) -> Matrix:
    toolkits = toolkit_axis(settings, toolbox)
    space = Space([toolkits, _arch_axis(settings, toolbox, toolkits), *settings.axes])
    for text in settings.exclude:
        space = space.restricted(~_blamed(settings, "exclude", text, partial(parse_condition, space)))
    if not space.universe.satisfiable():
        settings.document.reject(("matrix", "exclude"), "this excludes every configuration")
    wanted = parse_condition(space, only) if only else space.true
    space, gaps = _keep_supported_pairs(space, settings, toolbox, wanted)
    for keep in (keep_accepted_hosts, keep_known_standards, keep_released_pairs, keep_working_compilers):
        space, more = keep(space, toolbox, wanted & ~space.any(gap.when for gap in gaps))
        gaps += more
    notes = _notes_on_unused_values(space, settings) if not only and not settings.exclude else []
    space = space.restricted(wanted)
    if not space.universe.satisfiable():
        narrowed = f", within --only `{only}`" if only else ""
        raise EverybuildError(
            f"no configuration is left: no toolkit of {', '.join(toolkits.keys)} supports an architecture of "
            f"{', '.join(space.axes[ARCH].keys)}{narrowed}. `everybuild toolchains` shows what each supports"
        )
    flag_axes = [at for at in space.with_role("flags") if not _only_defines(settings, space.axes[at])]
    return Matrix(space, _switches(space, settings, flag_axes), tuple(flag_axes), tuple(gaps), tuple(notes))


def by_vendor(space: Space, whole: Cond) -> list[Cond]:
    families = [key.platform for key in space.toolkits]
    cells = (space.among(TOOLKIT, [at for at, own in enumerate(families) if own == f]) for f in dict.fromkeys(families))
    return [whole & cell for cell in cells if (whole & cell).satisfiable()]


def likely_bases(space: Space, whole: Cond) -> Iterator[Config]:
    """For each of a vendor's toolkits, newest first, a configuration from which most others are one change away."""
    toolkits, archs = space.toolkits, space.axes[ARCH].keys

    def merit(at: int) -> tuple[object, ...]:
        members = names.arch_members(archs[at])
        support = len(space.values_in(whole & space.cells[ARCH][at], TOOLKIT))
        is_usual, is_portable = archs[at] == _USUAL_AMD_ARCH, not re.fullmatch(r"sm_\d+[af]", archs[at])
        return len(members) == 1, support, is_usual, is_portable, list(map(names.arch_rank, members))

    for toolkit in sorted(space.values_in(whole, TOOLKIT), key=lambda at: toolkits[at].version, reverse=True):
        own = whole & space.cells[TOOLKIT][toolkit]
        yield space.pick(own & space.cells[ARCH][max(space.values_in(own, ARCH), key=merit)])


def _blamed(settings: Settings, key: str, word: str, attempt: Callable[[str], T]) -> T:
    try:
        return attempt(word)
    except EverybuildError as error:
        if key in settings.overridden:
            raise EverybuildError(f"--{key}: {error}") from error
        settings.document.reject(("matrix", key), str(error), word)


def toolkit_axis(settings: Settings, toolbox: Toolbox) -> Axis:
    spelled: dict[ToolchainId, str] = {}
    for word in settings.toolkits or [SYSTEM]:
        if word.lower() != SYSTEM:
            identify = partial(toolbox.identify, folder=settings.folder, taken=list(spelled))
            key = _blamed(settings, "toolkit", word, identify)
            spelled.setdefault(key, word)
        elif found := _on_machine(settings, toolbox):
            found += newer_clang_for(toolbox, found, settings.archs)
            spelled |= {key: str(key) for key in found if key not in spelled}
        elif settings.toolkits:
            raise EverybuildError(f"this machine has no nvcc or hipcc: name a toolkit, such as {FALLBACK_TOOLKIT}")
    spelled = spelled or {FALLBACK_TOOLKIT: str(FALLBACK_TOOLKIT)}
    return Axis("toolkit", "toolkit", tuple(spelled.values()), tuple(map(str, spelled)))


def _on_machine(settings: Settings, toolbox: Toolbox) -> list[ToolchainId]:
    """The machine's toolkits for the project's vendor. If that is unknown, CUDA code must not go to hipcc."""
    found = sorted(toolbox.on_machine)
    families = {names.arch_rank(member)[0] for member in single_archs(settings.archs)}
    if not families and not settings.toolkits:
        only_hip = all(source.endswith(".hip") for source in settings.build.sources or [""])
        families = {"rocm"} if only_hip else {key.platform for key in found[:1]}
    return [key for key in found if not families or key.platform in families]


def _arch_axis(settings: Settings, toolbox: Toolbox, toolkits: Axis) -> Axis:
    words = list(settings.archs)
    if not words:
        archs: set[str] = set()
        for key in map(ToolchainId.named, toolkits.keys):
            try:
                archs.update(filter(vendor_of(key).is_current, toolbox.toolchain(key).installation.archs))
            except Unavailable:
                archs.add(names.DEFAULT_ARCH)
        words = [*sorted(archs - {names.DEFAULT_ARCH}, key=names.arch_rank), *archs & {names.DEFAULT_ARCH}]
    return Axis("arch", "arch", tuple(words), tuple(names.arch_key(word) or word for word in words))


def _keep_supported_pairs(
    space: Space, settings: Settings, toolbox: Toolbox, wanted: Cond
) -> tuple[Space, list[UncheckedRegion]]:
    """Restrict the space to what the toolkits support, installing only those that are still in it."""
    gaps, archs = [], space.axes[ARCH].keys
    for key, cell in zip(space.toolkits, space.cells[TOOLKIT], strict=True):
        family = key.platform
        own = [
            at for at, arch in enumerate(archs) if all(names.arch_rank(m)[0] == family for m in single_archs([arch]))
        ]
        space = space.restricted(~cell | space.among(ARCH, own))
        if not (space.universe & cell & wanted).satisfiable():
            continue
        try:
            toolchain = _blamed(settings, "toolkit", str(key), lambda name: toolbox.toolchain(ToolchainId.named(name)))
            space = space.restricted(~cell | space.among(ARCH, [at for at in own if toolchain.supports(archs[at])]))
        except Unavailable as error:
            gaps.append(UncheckedRegion(cell, str(key), str(error)))
    return space, gaps


def _notes_on_unused_values(space: Space, settings: Settings) -> list[str]:
    notes = []
    listed = [at for at in space.with_role("host", "package") if space.axes[at].name not in settings.origins]
    reasons = dict.fromkeys([ARCH, *listed], "none of the toolkits supports it")
    for at, reason in ({TOOLKIT: "it supports none of the architectures"} | reasons).items():
        used = space.values_in(space.universe, at)
        name = f"{space.axes[at].name} " * (space.axes[at].role == "package")
        notes += [f"{name}{key} is left out: {reason}" for n, key in enumerate(space.axes[at].keys) if n not in used]
    return notes


def _only_defines(settings: Settings, axis: Axis) -> bool:
    flags = (flag for flags in settings.flag_sets[axis.name].values() for flag in flags)
    return all(flag.startswith("-D") and flag != "-D" for flag in flags)


def _macro_flags(name: str, value: Value) -> tuple[str, ...]:
    return () if value is False else (f"-D{name}",) if value is True else (f"-D{name}={value}",)


def _switches(space: Space, settings: Settings, flag_axes: Sequence[int]) -> tuple[tuple[Cond, tuple[str, ...]], ...]:
    switches = []
    for at in space.with_role("macro", "flags"):
        axis = space.axes[at]
        for value, key, cell in zip(axis.values, axis.keys, space.cells[at], strict=True):
            flags = _macro_flags(axis.name, value) if axis.role == "macro" else settings.flag_sets[axis.name][key]
            if flags and at not in flag_axes:
                switches.append((cell, flags))
    return tuple(switches)


def linker_gaps(matrix: Matrix, toolbox: Toolbox) -> list[UncheckedRegion]:
    gaps = []
    for at in matrix.space.with_role("linker"):
        for value in matrix.space.values_in(matrix.usable, at):
            linker = matrix.space.axes[at].keys[value]
            try:
                toolbox.require_linker(linker)
            except Unavailable as error:
                gaps.append(UncheckedRegion(matrix.space.cells[at][value], f"the linker {linker}", str(error)))
    return gaps
