"""Install the packages that a project depends on, and tell the tools where they are.

Each has a directory of its own with only its own files, so it hides nothing of the machine's. The tools find it through
their usual environment variables, which are part of every cache key and of every `reproduce` command.
"""

import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

from packaging.specifiers import SpecifierSet

from everybuild.settings.packages import Package, packages_in
from everybuild.space import names
from everybuild.store import digest_of
from everybuild.toolchains.conda import wait_for
from everybuild.toolchains.installer import Installer
from everybuild.toolchains.stubs import Stubs
from everybuild.toolchains.wheels import Wheel, releases_of

TORCH = "torch"
EXTENSION_SUPPORT = "utils/cpp_extension.py"
"""In torch's directory: the code that gives an extension its flags."""
_OF_A_WHEEL = re.compile(rf"(?:[\w.-]+/)*?(include(?:/\w[\w.+-]*)+|{EXTENSION_SUPPORT})")
_PROGRAMS = "programs"
_WRAPPER = """#!/bin/sh
home={home} compiler={compiler} libraries={libraries}
case $1 in
    *-showme:compile) echo "-I$home/include" ;;
    *-showme:link) echo "-L$home/lib $libraries" ;;
    *-showme:incdirs) echo "$home/include" ;;
    *-showme:libdirs) echo "$home/lib" ;;
    -show|*-showme) echo "$compiler -I$home/include -L$home/lib $libraries" ;;
    *) case " $* " in *" -"[cESM]" "*|*" -MM "*|" -v "|" --version ") libraries= ;; esac
       exec $compiler "$@" $libraries ;;
esac
"""


@cache
def known_packages() -> dict[str, Package]:
    return packages_in(tomllib.loads(files(__package__).joinpath("packages.toml").read_text()))


def releases(package: Package, installer: Installer) -> dict[str, str]:
    """Each release that can be fetched, oldest first, with the day of its first patch if that is known."""
    if package.wheel:
        versions = installer.releases(package.wheel, partial(releases_of, package.wheel))
    else:
        name = _name_in(package.conda[0])
        versions = installer.releases(f"conda-{name}", lambda: wait_for(installer.channel.releases(name)))
    latest_first = sorted(versions.items(), key=lambda item: item[1], reverse=True)
    days = {key: day for version, day in latest_first if (key := names.release_key(version))}
    if installer.offline:
        days = {key: day for key, day in days.items() if installer.prefix(_directory(package, key))}
    return dict(sorted(days.items(), key=lambda item: names.release_rank(item[0])))


def is_for(package: Package, release: str, major: int) -> bool:
    """Whether a release came out for a major version of CUDA. One after the table's last counts as that."""
    if not package.cuda:
        return True
    own = package.cuda.get(str(min(major, max(map(int, package.cuda)))))
    return own is not None and SpecifierSet(own).contains(release)


def _name_in(spec: str) -> str:
    return re.split(r"[=<>]", spec)[0]


def _at_release(specs: Sequence[str], release: str) -> list[str]:
    """The first package changes, and those for which the table gives the same version. Their builds stay."""
    first, *others = [(_name_in(spec), *spec.split("=")[1:]) for spec in specs]
    changing = [first, *(own for own in others if own[1:] and own[1:2] == first[1:2])]
    return ["=".join([own[0], f"{release}.*", *own[2:]] if own in changing else own) for own in (first, *others)]


def _directory(package: Package, release: str) -> str:
    """The name changes with the entry, so that a corrected entry takes effect."""
    return "-".join(filter(None, [package.name, release, digest_of(repr(package).encode())[:6]]))


def install(package: Package, installer: Installer, stubs: Stubs, release: str = "") -> Path:
    """The directory of this release, or of the one that the table gives. Raises `Unavailable`."""
    specs = _at_release(package.conda, release) if release and package.conda else package.conda

    def make(prefix: Path) -> None:
        if package.programs:
            installer.unpack(package.name, specs, prefix, with_dependencies=True)
            (prefix / _PROGRAMS).mkdir()
            for name in package.programs:  # its dependencies must not hide the machine's Perl or Python
                (prefix / _PROGRAMS / name).symlink_to(f"../bin/{name}")
            return
        if package.wheel:
            wheel = Wheel.newest(package.wheel, release and f"=={release}.*")
            title = f"the headers of {package.name} {wheel.version}"
            installer.announce(title, wheel.megabytes(_OF_A_WHEEL), "its maker's wheel", wheel.licence)
            wheel.unpack_by_ranges(_OF_A_WHEEL, prefix)
            for name in package.libraries:
                stubs.from_headers(prefix / f"lib/lib{name}.so", prefix / "include", name)
        else:
            installer.unpack(f"{package.name} {release}".strip(), specs, prefix, with_dependencies=False)
            shutil.rmtree(prefix / "bin", ignore_errors=True)  # those programs need the real libraries
            stubs.replace_all(prefix / "lib")
            _hide_variables(package, prefix)
        _add_wrappers(package, prefix)

    return installer.made(_directory(package, release), make, [package.name])


def _hide_variables(package: Package, prefix: Path) -> None:
    for path in prefix.rglob("*.cmake") if package.ignores else ():
        text = re.sub(rf"\b(?:{'|'.join(map(re.escape, package.ignores))})\b", "EVERYBUILD_UNSET", path.read_text())
        path.unlink()  # it may be a link to the download
        path.write_text(text)


def _add_wrappers(package: Package, prefix: Path) -> None:
    values = {"home": str(prefix), "libraries": " ".join(f"-l{name}" for name in package.libraries)}
    for name, compiler in package.wrappers.items():
        (path := prefix / "bin" / name).parent.mkdir(exist_ok=True)
        path.write_text(_WRAPPER.format_map({k: shlex.quote(v) for k, v in (values | {"compiler": compiler}).items()}))
        path.chmod(0o755)


def with_package(env: Mapping[str, str], package: Package, prefix: Path) -> dict[str, str]:
    """The variables that lead to a package. What the user has in them comes first."""
    added = {name: str(prefix) for name in package.homes if name not in env}
    for name, paths in () if package.programs else _searched(prefix, package.folders).items():
        if paths:
            added[name] = os.pathsep.join(filter(None, [env.get(name), *paths]))
    return added


@cache
def _searched(prefix: Path, folders: tuple[str, ...]) -> dict[str, list[str]]:
    headers = [prefix / "include", *(prefix / "include" / folder for folder in folders)]
    searched = {
        "C_INCLUDE_PATH": headers,
        "CPLUS_INCLUDE_PATH": headers,
        "LIBRARY_PATH": [prefix / "lib"],
        "CMAKE_PREFIX_PATH": [prefix],
        "PKG_CONFIG_PATH": [prefix / "lib/pkgconfig", prefix / "share/pkgconfig"],
    }
    return {name: [str(path) for path in paths if path.is_dir()] for name, paths in searched.items()}


def programs_of(package: Package, prefix: Path) -> list[str]:
    """The directories for PATH."""
    return [str(prefix / _PROGRAMS)] if package.programs else [str(prefix / "bin")] if package.wrappers else []
