"""What the host compilers and the ways of building HIP mean for a project."""

from collections.abc import Sequence

from msgspec.structs import replace

from everybuild.errors import EverybuildError, Unavailable
from everybuild.model import UncheckedRegion
from everybuild.space import TOOLKIT, Cond, Space, ToolchainId, names
from everybuild.toolchains import Toolbox
from everybuild.toolchains.hosts import Host
from everybuild.toolchains.rocm_home import NEWER_CAVEAT, NEWER_CLANG


def keep_accepted_hosts(space: Space, toolbox: Toolbox, wanted: Cond) -> tuple[Space, list[UncheckedRegion]]:
    """Restrict the space to the hosts that each toolkit accepts, installing only those that are still in it."""
    gaps, had_some = [], (space.universe & wanted).satisfiable()
    for at in space.with_role("host"):
        for toolkit, of_toolkit in _toolkits(space, wanted):
            if toolkit.platform != "cuda":
                first = space.values_in(space.universe & wanted & of_toolkit, at)[0]
                space = space.restricted(~of_toolkit | space.cells[at][first])
                continue
            for name, of_host in zip(space.axes[at].keys, space.cells[at], strict=True):
                host, pair = Host.named(name), of_toolkit & of_host
                if not host or not host.suits(toolbox.installation(toolkit)):
                    space = space.restricted(~pair)
                elif (space.universe & wanted & pair).satisfiable():
                    try:
                        toolbox.toolchain(toolkit.with_host(name))
                    except Unavailable as error:
                        gaps.append(UncheckedRegion(pair, name, str(error)))
    if had_some and not space.universe.satisfiable():
        raise EverybuildError("no configuration is left: the toolkits reject every host; list an older one")
    return space, gaps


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
