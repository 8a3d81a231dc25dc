"""Which compilers and packages go with which toolkit, and what the ways of building HIP mean for a project."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from everybuild.buildsystems.gpu import archs_in
from everybuild.errors import EverybuildError, Unavailable
from everybuild.model import Project, UncheckedRegion
from everybuild.model.places import CUDA_CLANG
from everybuild.space import ARCH, TOOLKIT, Cond, Space, ToolchainId, names
from everybuild.toolchains import Toolbox
from everybuild.toolchains.cuda_clang import CudaClang
from everybuild.toolchains.hosts import Host
from everybuild.toolchains.rocm_home import NEWER_CAVEAT, NEWER_CLANG
from everybuild.toolchains.services import Services
from everybuild.toolchains.supply import is_for


def keep_accepted_hosts(space: Space, toolbox: Toolbox, wanted: Cond) -> tuple[Space, list[UncheckedRegion]]:
    """Restrict the space to the hosts that each toolkit accepts, installing only those that are still in it."""
    gaps, had_some = [], (space.universe & wanted).satisfiable()
    for at in space.with_role("host"):
        for toolkit, of_toolkit in _toolkits(space, wanted):
            if toolkit.platform != "cuda":
                space = _with_one_value(space, at, of_toolkit, wanted)
                continue
            for name, of_host in zip(space.axes[at].keys, space.cells[at], strict=True):
                host, pair = Host.named(name), of_toolkit & of_host
                found, axis = toolbox.installation(toolkit), space.axes[at]
                is_spare = axis.rides and host not in (toolbox.hosts.own, toolbox.hosts.newest_for(found))
                if not host or not host.suits(found) or is_spare:
                    space = space.restricted(~pair)
                elif (space.universe & wanted & pair).satisfiable():
                    try:
                        toolbox.toolchain(toolkit.with_host(name))
                    except Unavailable as error:
                        gaps.append(UncheckedRegion(pair, name, str(error)))
    if had_some and not space.universe.satisfiable():
        raise EverybuildError("no configuration is left: the toolkits reject every host; list an older one")
    return space, gaps


def keep_known_standards(space: Space, toolbox: Toolbox, wanted: Cond) -> tuple[Space, list[UncheckedRegion]]:
    """Restrict an inferred standard to the toolkits that list it."""
    for at in (at for at in space.with_role("std") if at in space.riders):
        for toolkit, of_toolkit in _toolkits(space, wanted):
            known = (names.DEFAULT_STD, *toolbox.installation(toolkit).standards)
            able = [value for value, key in enumerate(space.axes[at].keys) if key in known]
            space = space.restricted(~of_toolkit | space.among(at, able))
    return space, []


def _with_one_value(space: Space, at: int, of_toolkit: Cond, wanted: Cond) -> Space:
    """For an axis that means nothing to a toolkit."""
    return space.restricted(~of_toolkit | space.cells[at][space.pick(space.universe & wanted & of_toolkit)[at]])


def keep_released_pairs(space: Space, toolbox: Toolbox, wanted: Cond) -> tuple[Space, list[UncheckedRegion]]:
    """Restrict each release of a package to the toolkits that it came out for, fetching only those that stay."""
    gaps, dependencies = [], toolbox.dependencies
    for at in space.with_role("package"):
        axis, had_some = space.axes[at], (space.universe & wanted).satisfiable()
        package = dependencies.table[axis.name]
        for toolkit, of_toolkit in _toolkits(space, wanted) if package.cuda else ():
            if toolkit.platform != "cuda":
                space = _with_one_value(space, at, of_toolkit, wanted)
                continue
            own = {release for name, release in dependencies.on_machine if name == axis.name}
            able = [n for n, key in enumerate(axis.keys) if key in own or is_for(package, key, toolkit.version[0])]
            space = space.restricted(~of_toolkit | space.among(at, able))
        if had_some and not (space.universe & wanted).satisfiable():
            raise EverybuildError(
                f"no configuration is left: {axis.name} {', '.join(axis.keys)} did not come out for these toolkits"
            )
        for value in space.values_in(space.universe & wanted, at):
            try:
                dependencies.release(axis.name, axis.keys[value])
            except Unavailable as error:
                gaps.append(UncheckedRegion(space.cells[at][value], f"{axis.name} {axis.keys[value]}", str(error)))
    return space, gaps


def keep_working_compilers(space: Space, toolbox: Toolbox, wanted: Cond) -> tuple[Space, list[UncheckedRegion]]:
    """Restrict clang to the toolkits and architectures that it knows. It is its own host compiler."""
    gaps = []
    for at in space.with_role("compiler"):
        clang = space.among(at, [n for n, key in enumerate(space.axes[at].keys) if key == "clang"])
        for host in space.with_role("host") if (space.universe & wanted & clang).satisfiable() else ():
            for _, of_toolkit in _toolkits(space, wanted & clang):
                space = _with_one_value(space, host, of_toolkit & clang, wanted)
        for toolkit, of_toolkit in _toolkits(space, wanted & clang):
            if toolkit.platform != "cuda":
                space = _with_one_value(space, at, of_toolkit, wanted)
                continue
            try:
                found = toolbox.cuda_clangs.provide(toolbox.toolchain(toolkit).installation)
            except Unavailable as error:
                gaps.append(UncheckedRegion(clang & of_toolkit, "clang", str(error)))
                continue
            for arch, cell in zip(space.axes[ARCH].keys, space.cells[ARCH], strict=True):
                if why := _why_not(found, toolkit, names.arch_members(arch)):
                    gaps.append(UncheckedRegion(clang & of_toolkit & cell, "clang", why, outside=True))
    return space, gaps


def beyond_clang(services: Services, project: Project) -> Iterator[UncheckedRegion]:
    """The same where the build itself chooses clang. An architecture that the toolkit lacks is the project's fault."""
    for case in {case for unit in project.units for case in unit.cases if case.command.argv[0] == CUDA_CLANG}:
        toolkit = case.command.toolkit
        archs = filter(services.toolbox.toolchain(toolkit).supports, archs_in(case.command.argv))
        if why := _why_not(services.cuda_clang(toolkit), toolkit, archs):
            yield UncheckedRegion(case.when, "clang", why, outside=True)


def _why_not(clang: CudaClang, toolkit: ToolchainId, archs: Iterable[str]) -> str:
    if not clang.archs:
        return f"clang {clang.version} cannot compile the headers of {toolkit}"
    return "" if clang.archs.issuperset(archs) else f"clang {clang.version} does not know that architecture"


def single_archs(words: Sequence[str]) -> list[str]:
    """The architectures that the user's words stand for: `sm_70+sm_80` is two."""
    return [member for word in words for member in names.arch_members(names.arch_key(word) or word)]


def newer_clang_for(toolbox: Toolbox, toolkits: Sequence[ToolchainId], archs: Sequence[str]) -> list[ToolchainId]:
    """A toolkit for the AMD architectures that are asked for and that the machine's own ROCm is too old for."""
    rocms = [key for key in toolkits if key.platform == "rocm"]
    asked = {member.partition(":")[0] for member in single_archs(archs)}
    missing = asked.difference(*(toolbox.installation(key).archs for key in rocms))
    return [replace(key, compiler=NEWER_CLANG) for key in rocms[-1:] if any(arch.startswith("gfx") for arch in missing)]


def caveats(space: Space, usable: Cond) -> tuple[UncheckedRegion, ...]:
    """What stays unchecked because of the limits of the toolkits that were used."""
    newer = [(key, when) for key, when in _toolkits(space, usable) if key.compiler]
    return tuple(UncheckedRegion(when, f"device links with {key}", NEWER_CAVEAT, whole=False) for key, when in newer)


def _toolkits(space: Space, within: Cond) -> list[tuple[ToolchainId, Cond]]:
    return [(space.toolkits[at], space.cells[TOOLKIT][at]) for at in space.values_in(space.universe & within, TOOLKIT)]
