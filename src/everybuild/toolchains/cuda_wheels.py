"""CUDA from NVIDIA's wheels, which appear on the day of a release. conda-forge follows months later.

The project `cuda-toolkit` has no files. Each of its extras names the exact release of one part.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.version import Version

from everybuild.space import ToolchainId
from everybuild.toolchains.cuda import host_config, newest_gcc
from everybuild.toolchains.installer import NVIDIA_LICENCE, Installer, NotOffered, shell_path
from everybuild.toolchains.libraries import DRIVER
from everybuild.toolchains.stubs import Stubs
from everybuild.toolchains.wheels import HEADERS, Wheel, releases_of

_PROJECT, _SOURCE = "cuda-toolkit", "NVIDIA's wheels"
_COMPILER = ("nvcc", "nvvm", "crt", "cudart", "cccl")
_OLDEST = (13, 0)
"""Earlier wheels have no nvcc."""
_INSIDE = re.compile(r"nvidia/cu\d+/(\w+(?:/\w[\w.+-]*)+)")
_LIMITS = re.compile(r".*/(include/crt/host_config\.h)")
_LIBRARY = re.compile(r".*/(lib[\w-]+)\.so[.\d]*")
_PER_THREAD_STREAM = ("", "_ptds", "_ptsz")


def released(installer: Installer) -> set[ToolchainId]:
    versions = map(Version, installer.releases(_PROJECT, partial(releases_of, _PROJECT)))
    return {ToolchainId("cuda", (v.major, v.minor)) for v in versions if v.release >= _OLDEST}


def _parts(key: ToolchainId, extras: Iterable[str], with_needed: bool = True) -> list[Wheel]:
    whole = Wheel.newest(_PROJECT, f"=={key.release}.*")
    needed = list(map(Requirement, whole.about.get_all("Requires-Dist", [])))
    parts: dict[str, str] = {}
    for extra in extras:
        own = [each for each in needed if each.marker and each.marker.evaluate({"extra": extra})]
        if not (own := [each for each in own if with_needed or extra in each.name]):
            raise NotOffered(f"{_SOURCE} of {key} have no {extra}")
        parts |= {each.name: str(each.specifier) for each in own}
    return [Wheel.newest(*part) for part in parts.items()]


def preview(key: ToolchainId) -> tuple[float, int]:
    """The size of the download in MB, and the newest gcc that the toolkit accepts."""
    parts = _parts(key, _COMPILER)
    with TemporaryDirectory() as directory:
        for part in (part for part in parts if part.megabytes(_LIMITS)):
            part.unpack_by_ranges(_LIMITS, Path(directory, "toolkit"))
        return sum(part.megabytes(_INSIDE) for part in parts), newest_gcc(host_config(f"{directory}/toolkit")) or 0


def install(installer: Installer, key: ToolchainId) -> Path:
    def make(prefix: Path) -> None:
        parts = _parts(key, _COMPILER)
        installer.announce(str(key), sum(part.megabytes(_INSIDE) for part in parts), _SOURCE, NVIDIA_LICENCE, str(key))
        for part in parts:
            part.unpack(_INSIDE, prefix)
        (prefix / "lib/libcudart.so").symlink_to(f"libcudart.so.{key.version[0]}")  # CMake looks for this name
        (prefix / "lib64").symlink_to("lib")

    return installer.made(str(key), make, [_PROJECT])


def is_from_wheels(installer: Installer, key: ToolchainId) -> bool:
    return installer.packages_of(str(key)) == [_PROJECT]


def _extra(package: str) -> str:
    return re.sub(r"^(?:lib|cuda-)|-(?:dev|api)$", "", package)


def is_part(package: str) -> bool:
    """Whether a package of conda-forge is a part of the toolkit."""
    return package != "libcudnn-dev"


def library(installer: Installer, stubs: Stubs, key: ToolchainId, package: str) -> Path:
    """The headers of one of the toolkit's libraries, with stubs that have each name in those."""

    def make(prefix: Path) -> None:
        if package == DRIVER:
            stubs.from_headers(prefix / "lib/stubs/libcuda.so", headers, "cu", _PER_THREAD_STREAM)
            return
        part = _parts(key, [extra := _extra(package)], with_needed=False)[0]
        installer.announce(f"{extra} {part.version} for {key}", part.megabytes(HEADERS), _SOURCE, NVIDIA_LICENCE)
        part.unpack_by_ranges(HEADERS, prefix)
        names = {found[1] for member in part.members if (found := _LIBRARY.fullmatch(member.filename))}
        for name in names | ({"libnvidia-ml"} if extra == "nvml" else set()):
            stubs.from_headers(prefix / f"lib/stubs/{name}.so", prefix / "include", extra)

    headers = installer.home / str(key) / "include"
    return installer.made(f"{key}+{package}", make, [package])


def setup_command(prefix: str, key: ToolchainId, packages: Sequence[str]) -> str:
    extras = ",".join([*_COMPILER, *(_extra(each) for each in packages if each != DRIVER and is_part(each))])
    at, major = shell_path(prefix), key.version[0]
    steps = [f"pip install --target {at} {shlex.quote(f'{_PROJECT}[{extras}]=={key.release}.*')}"]
    steps += [f"mv {at}/nvidia/cu{major}/* {at}", f"ln -s lib {at}/lib64"]
    return " && ".join([*steps, f'for so in {at}/lib/*.so.*; do ln -sf "$so" "${{so%.so.*}}.so"; done'])
