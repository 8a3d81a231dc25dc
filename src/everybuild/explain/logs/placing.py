"""Add a log's configuration to a project's space, and locate it there.

This is the only path from a log to a tool. Tools, architectures and standards must be names that everybuild knows,
flags come from a short list, and values are single plain words. An option can name a program for the build system to
run, so it gets only a truth value, a number, or a word that the build files compare it with.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec.structs import replace as replace_in

from everybuild.errors import EverybuildError, Unavailable
from everybuild.model import Project, Target
from everybuild.model.explanation import FailedStep, Setup
from everybuild.preprocessor import Preprocessed
from everybuild.settings import Settings
from everybuild.space import (
    ARCH,
    BUILT_IN_AXES,
    TOOLKIT,
    Axis,
    Cond,
    Config,
    Role,
    Space,
    ToolchainId,
    Value,
    names,
    spell,
)
from everybuild.space.language import KEYWORDS, is_switch, values_that_are_on
from everybuild.space.names import LINKERS
from everybuild.toolchains import Toolbox
from everybuild.toolchains.toolbox import FALLBACK_TOOLKIT, VENDORS

LOGGED_FLAGS = "logged_flags"
"""The axis of the harmless flags that are in a log but missing from the project's own commands."""

_MOST_MACROS, _MOST_OPTIONS = 6, 4
_SEPARABLE = ("dc", "device-c", "relocatable-device-code")
_PLAIN = re.compile(r"-?[A-Za-z\d_.]{1,40}")
_ON, _OFF = ("on", "true", "yes", "y", "1"), ("off", "false", "no", "n", "0")
_BUILD_TYPES = ("Debug", "Release", "RelWithDebInfo", "MinSizeRel")


def stand_in(toolbox: Toolbox, setup: Setup, present: Sequence[ToolchainId]) -> ToolchainId | None:
    """The log's toolkit, or the nearest available one. None if a present one is enough, or none is available."""
    vendor, logged = setup.vendor, ToolchainId.named(setup.toolkit) if setup.toolkit else None
    if not vendor or (not logged and any(key.platform == vendor for key in present)):
        return None
    if logged in present:
        return logged
    keys = [key for key in (*toolbox.on_machine, FALLBACK_TOOLKIT) if key.platform == vendor]
    if logged:  # within a major version, toolkits differ least
        released = VENDORS[vendor].released()
        known = sorted({logged, *(key for key in (*released, *present, *keys) if key.platform == vendor)})
        at = known.index(logged)
        keys = sorted(known, key=lambda key: (key.version[0] != logged.version[0], abs(known.index(key) - at)))
    for key in keys:
        with suppress(Unavailable, EverybuildError):
            toolbox.toolchain(key)
            return key
    return None


def widened(settings: Settings, space: Space, toolbox: Toolbox, setup: Setup, fixed: Sequence[str]) -> Settings:
    """The settings with the log's values added to the existing axes. `fixed` names the axes that the user chose."""
    toolkits, archs = space.axes[TOOLKIT], space.axes[ARCH]
    if setup.toolkit and setup.toolkit not in toolkits.keys and "toolkit" not in fixed:
        settings = replace(settings, toolkits=(*map(str, toolkits.values), setup.toolkit))
    toolchains = []
    for key in [setup.toolkit] if setup.toolkit and "toolkit" not in fixed else toolkits.keys:
        with suppress(Unavailable):
            toolchains.append(toolbox.toolchain(ToolchainId.named(key)))
    new = [arch for arch in setup.archs if arch not in archs.keys and any(t.supports(arch) for t in toolchains)]
    if new and "arch" not in fixed:
        settings = replace(settings, archs=(*map(str, archs.values), *new))
    axes, own = [axis for axis in settings.axes if not axis.is_of_users], toolbox.hosts.own
    if own and setup.host not in ("", str(own)) and setup.vendor != "rocm" and "host" not in space.index:
        axes.append(Axis.plain("host", "host", [str(own)]))
    if setup.compiler and "compiler" not in space.index:
        axes.append(Axis.plain("compiler", "compiler", names.COMPILERS))
    return replace(settings, axes=tuple(_with_logged_value(axis, setup) for axis in axes))


def _with_logged_value(axis: Axis, setup: Setup) -> Axis:
    value = _logged_value(axis, setup)
    if value is None:
        return axis
    if _position(axis, value) is not None:  # an inferred host goes with only some toolkits
        return replace(axis, rides=False) if axis.role == "host" and value != axis.keys[axis.default] else axis
    allowed = {
        "std": True,
        "host": re.fullmatch(r"gcc-[0-9]{1,2}", spell(value)),
        "linker": value in LINKERS,
        "package": names.release_key(spell(value)),
        "macro": isinstance(value, bool) or _PLAIN.fullmatch(value),
        "option": spell(value).isdecimal() or value in ("ON", "OFF"),  # `yes` and `true` are programs too
    }
    if not allowed.get(axis.role):
        return axis
    if axis.role in ("host", "package"):
        keys = tuple(sorted((*axis.keys, spell(value)), key=axis.ranks))
        return Axis(axis.name, axis.role, keys, keys, keys.index(axis.keys[axis.default]), axis.role == "package")
    return replace(axis, values=(*axis.values, _typed(value)), keys=(*axis.keys, spell(value)), rides=False)


def _typed(value: str | bool) -> Value:
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9][0-9]*", value) else value


def _logged_value(axis: Axis, setup: Setup) -> str | bool | None:
    if axis.role == "macro":
        return None if setup.macros is None else setup.macros.get(axis.name, False)
    if axis.role == "member":
        listed = setup.options.get(axis.setting)
        return None if not listed else axis.member in re.split(r"[;\s,\\]+", listed)
    if axis.role == "option":
        return setup.options.get(axis.name)
    if axis.role == "package":
        return setup.packages.get(axis.name)
    named = {
        "compiler": setup.compiler,
        "std": setup.std,
        "linker": setup.linker,
        "host": setup.host,
        LOGGED_FLAGS: axis.keys[-1],
    }
    return named.get(axis.name) or None


def _position(axis: Axis, value: str | bool) -> int | None:
    key = spell(value)
    if axis.role == "std":
        return next((at for at, own in enumerate(axis.keys) if own[-2:] == key[-2:]), None)
    if key in axis.keys:
        return axis.keys.index(key)
    truths = ("1",) if axis.role == "macro" else _ON + _OFF
    if is_switch(axis) and key.lower() in truths:
        on = values_that_are_on(axis)
        return next((at for at in range(len(axis.keys)) if (at in on) == (key.lower() in _ON)), None)
    return None


def logged_condition(space: Space, setup: Setup) -> tuple[Cond, list[str]]:
    """The configurations that agree with the log, and the log's values that the space does not allow."""
    where, missed = space.universe, []
    toolkits, archs, listed = space.toolkits, space.axes[ARCH].keys, "+".join(setup.archs)
    logged = ToolchainId.named(setup.toolkit) if setup.toolkit else None
    demands: list[tuple[str, int, list[int]]] = [
        (setup.vendor, TOOLKIT, [at for at, key in enumerate(toolkits) if key.platform == setup.vendor]),
        (setup.toolkit, TOOLKIT, [at for at, key in enumerate(toolkits) if replace_in(key, copy=0) == logged]),
        (listed, ARCH, [at for at, key in enumerate(archs) if key in (listed, *setup.archs)]),
    ]
    for at, axis in enumerate(space.axes):
        if (value := _logged_value(axis, setup)) is not None:
            title = spell(value) if axis.name == axis.role else f"{axis.name}={spell(value)}"
            demands.append((title, at, [] if (position := _position(axis, value)) is None else [position]))
    for title, at, values in demands:
        if title and (part := where & space.among(at, values)).satisfiable():
            where = part
        elif title:
            missed.append(title)
    return where, missed


def differences(project: Project, target: Target, config: Config, setup: Setup) -> list[str]:
    """What the log has and the build of this target here has not."""
    space = project.space
    command = target.case_at(space.point(config)).command
    given, toolchain = _flag_names(command.argv), space.toolchain(config)
    differing = logged_condition(space.restricted(space.point(config)), setup)[1]
    differing += [setup.host] if setup.host and "host" not in space.index and not re.match("gcc-", setup.host) else []
    differing += [
        f"{name} {release}" for name, release in setup.packages.items() if name not in dict(toolchain.releases)
    ]
    wanted = [flag for flag in (*setup.flags, setup.mode) if flag] if target.source else []
    differing += [flag for flag in wanted if not _flag_names([flag]) <= given and flag[:2] != "-O"]
    return list(dict.fromkeys(differing))


def _flag_names(words: Iterable[str]) -> set[str]:
    """Without dashes and values, and with those that are passed on to another tool."""
    found = re.findall(r"(?<![\w-])--?([\w-]+)", " ".join(words))
    return {"rdc" if name in _SEPARABLE else name for name in found}


def most_alike(space: Space, target: Target, where: Cond, setup: Setup) -> Cond:
    """The configurations whose macros best match the logged command. They reveal options that the log omits."""
    if setup.macros is None or not target.source:
        return where & target.when
    for when, flags in target.switches:
        part = where & target.when & (when if _defined(flags) <= setup.macros.keys() else ~when)
        where = part if part.satisfiable() else where
    distances: dict[int, Cond] = {}
    for case in target.cases:
        if (part := where & case.when).satisfiable():
            distance = len(_defined(case.command.argv) ^ setup.macros.keys())
            distances[distance] = distances.get(distance, space.false) | part
    return distances[min(distances)] if distances else space.false


def _defined(argv: Sequence[str]) -> set[str]:
    return set(re.findall(r"(?:^| )-D ?(\w+)", " ".join(argv)))


def with_more_axes(
    settings: Settings, preprocessed: Preprocessed, step: FailedStep, targets: Sequence[Target]
) -> Settings:
    """The settings with an axis for each relevant thing that is in the log but not in the project's commands."""
    setup, space, project = step.configuration, preprocessed.space, preprocessed.project
    units = [target for target in targets if target.source] or project.units
    words = {word for unit in units for case in unit.cases for word in case.command.argv}
    words.update(flag for unit in units for _, flags in unit.switches for flag in flags)
    taken = {axis.setting for axis in space.axes} | _defined([*sorted(words), *settings.build.configure_args])
    axes = [*_macro_axes(preprocessed, units, setup, taken)][:_MOST_MACROS]
    if settings.build.sources is None:
        axes += [*_option_axes(project, setup, taken | {axis.name for axis in axes})][:_MOST_OPTIONS]
    standards = {names.std_key(word.partition("=")[2]) for word in words if re.match("--?std=", word)}
    closed: list[tuple[Role, str, list[str]]] = [
        ("std", setup.std, sorted(filter(None, standards))),
        ("linker", setup.linker if setup.linker in LINKERS and step.action == "link" else "", ["bfd"]),
    ]
    for role, value, usual in closed:
        if value and role not in taken and not any(value[-2:] == own[-2:] for own in usual):
            axes.append(Axis.plain(role, role, [*usual[:1], value]))
    flag_sets = dict(settings.flag_sets)
    given = _flag_names(words)
    missing = [flag for flag in setup.flags if not _flag_names([flag]) <= given]
    if missing and LOGGED_FLAGS not in taken:
        for_host = VENDORS[setup.vendor or "cuda"].for_host
        spelled = tuple(for_host(flag) if flag in ("-Wall", "-Wextra", "-Werror") else flag for flag in missing)
        flag_sets[LOGGED_FLAGS] = {"none": (), " ".join(missing): spelled}
        axes.append(Axis.plain(LOGGED_FLAGS, "flags", list(flag_sets[LOGGED_FLAGS])))
    archs = space.axes[ARCH]
    if len(setup.archs) > 1 and set(setup.archs) <= set(archs.keys) and "+".join(setup.archs) not in archs.keys:
        settings = replace(settings, archs=(*map(str, archs.values), "+".join(setup.archs)))
    return replace(settings, axes=(*settings.axes, *axes), flag_sets=flag_sets)


def _is_free(name: str, taken: set[str]) -> bool:
    """Whether a new axis may have this name. `toolkit` and `arch` are always in `taken`, and `ARCH` is allowed."""
    return name.isascii() and name not in taken and name.lower() not in (*KEYWORDS, *BUILT_IN_AXES[ARCH + 1 :])


def _macro_axes(preprocessed: Preprocessed, units: Sequence[Target], setup: Setup, taken: set[str]) -> Iterator[Axis]:
    """An axis for each logged macro that the source reads. Those read by the project's own files come first."""
    files = {block.file for unit in units[:8] for block in preprocessed.unit_sources[unit.name].blocks}
    macros = {name: value for name, value in (setup.macros or {}).items() if _is_free(name, taken)}
    if not macros:
        return
    for own in (True, False):
        blocks = [block for file in files if bool(file.name) == own for block in file.blocks]
        read = {word for block in blocks if block.guard for word in re.findall(r"\w+", block.guard.text)}
        read.update(*(block.words for block in blocks if own))
        for name in [name for name in macros if name in read]:
            if (value := macros.pop(name)) is True or _PLAIN.fullmatch(str(value)):
                yield Axis.plain(name, "macro", [False, _typed(value)])


def _option_axes(project: Project, setup: Setup, taken: set[str]) -> Iterator[Axis]:
    for name, value in setup.options.items():
        if not _is_free(name, taken):
            continue
        if name == "CMAKE_BUILD_TYPE" and value in _BUILD_TYPES:
            yield Axis.plain(name, "option", [value])
        elif name.startswith("CMAKE_") or not project.in_build_files(rf"\b{name}\b", ""):
            continue
        elif all(_is_safe_value(project, name, word) for word in value.split(";")):
            yield Axis.plain(name, "option", ["0", "1"] if value in ("0", "1") else [value])
        elif value.lower() in _ON + _OFF:
            yield Axis.plain(name, "option", ["OFF", "ON"])


def _is_safe_value(project: Project, name: str, word: str) -> bool:
    tested = rf"\b{name}\b.*\b(?:MATCHES|STREQUAL|STRINGS)\b.*\b{word}\b|\b{word}\b.*\bIN_LIST\s+{name}\b"
    tested += rf"|ifn?eq\b.*\b{name}\b.*\b{word}\b"
    plain = word.isascii() and re.fullmatch(r"\w+", word)
    return bool(plain and (word.isdecimal() or project.in_build_files(tested, "")))
