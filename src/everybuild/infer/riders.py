"""The axes of what users have beside the toolkit: the host compiler, the C++ standard, clang, and packages."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from everybuild.buildsystems.backend import Edge
from everybuild.buildsystems.texts import texts_of
from everybuild.errors import Unavailable
from everybuild.infer.releases import Mentions, chosen_releases
from everybuild.model.places import GPU_COMPILER
from everybuild.settings import Settings
from everybuild.settings.packages import Package
from everybuild.settings.reader import package_axis
from everybuild.space import Axis, ToolchainId, names
from everybuild.toolchains.records import Installation
from everybuild.toolchains.services import Services

_TESTS_FOR_CLANG = re.compile(rb'CUDA_COMPILER_ID\}?"?\s+(?:STREQUAL|MATCHES)\s+"?Clang|_LANG_AND_ID:CUDA,Clang')
_USUAL_STD = "c++17"

Inferred = tuple[Axis, str] | None
"""An axis, and where it came from."""


def _toolkits(services: Services, keys: Iterable[ToolchainId]) -> list[Installation]:
    found = []
    for key in (key for key in keys if key.platform == "cuda"):
        with suppress(Unavailable):
            found.append(services.toolbox.installation(key))
    return found


def host_axis(services: Services, settings: Settings, toolkits: Sequence[ToolchainId]) -> Inferred:
    hosts = services.toolbox.hosts
    if not (own := hosts.own) or "CXX" in settings.build.env:
        return None
    newest = {host for toolkit in _toolkits(services, toolkits) if (host := hosts.newest_for(toolkit))}
    if not any(host > own for host in newest):
        return None
    keys = tuple(map(str, sorted({own, *newest})))
    origin = "the machine's, and the newest gcc that each toolkit accepts"
    return Axis("host", "host", keys, keys, keys.index(str(own)), rides=True), origin


def sets_standard(words: Iterable[str]) -> bool:
    return any(re.search(r"(?:^|[=,])--?std\b", word) for word in words)


def std_axis(services: Services, toolkits: Sequence[ToolchainId]) -> Inferred:
    """The newest of each toolkit. Where one does not take effect, it leaves the space once the source is read."""
    # A build system may not know the very newest, so the one before it stays too.
    newest = {std for toolkit in _toolkits(services, toolkits) for std in toolkit.standards[-2:]}
    later = sorted((std for std in newest if names.std_rank(std) > names.std_rank(_USUAL_STD)), key=names.std_rank)
    keys = (names.DEFAULT_STD, *later)
    return (Axis("std", "std", keys, keys, rides=True), "the project sets no standard") if later else None


def compiler_axis(services: Services, edges: Iterable[Edge]) -> Inferred:
    """For CMake, which takes the compiler through a variable of its own."""
    texts = texts_of(services.checkout, vendored=False, only=lambda name: name.endswith(("CMakeLists.txt", ".cmake")))
    file = next((name for name, text in texts if _TESTS_FOR_CLANG.search(text)), None)
    if not file or not any(edge.argv[0] == GPU_COMPILER and (edge.source or "").endswith(".cu") for edge in edges):
        return None
    return Axis("compiler", "compiler", names.COMPILERS, names.COMPILERS), f"{file} provides for clang"


def release_axis(
    services: Services, package: Package, toolkits: Sequence[ToolchainId], own: tuple[str, str] | None = None
) -> Inferred:
    """`own` is the version and the directory of the machine's release.

    A library that is not for GPUs is varied only if the project tests its version: each release is a whole download.
    """
    mentions, dependencies = Mentions(services.checkout, package), services.toolbox.dependencies
    majors = {key.version[0] for key in toolkits if key.platform == "cuda"}
    if package.programs or not (majors if package.cuda else mentions.has_tests):
        return None
    releases, origin = chosen_releases(package, dependencies.releases(package.name), mentions, majors)
    usual = names.release_key(own[0] if own else "".join(package.conda[:1]).partition("=")[2].partition("=")[0]) or ""
    if own and usual:
        dependencies.on_machine[package.name, usual] = Path(own[1])
        origin += "; the machine's"
    elif not mentions.allows(usual or "0") or usual not in dependencies.releases(package.name):
        usual = ""
    axis = package_axis(package.name, [*releases, usual], usual) if releases else None
    return (axis, origin) if axis and axis.keys[1:] else None
