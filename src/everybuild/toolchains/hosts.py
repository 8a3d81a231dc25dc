"""nvcc's host compiler: found on the machine, or else installed from conda-forge."""

import re
import shutil
from typing import NamedTuple

from everybuild.errors import Unavailable
from everybuild.store import Files, key_of
from everybuild.toolchains.installer import Installer
from everybuild.toolchains.records import Ask, Installation

_DEFAULT_GCC = 13
_GCC_UNDER_CLANG = 12
"""clang uses gcc's C++ library. Without a pin it would get the newest, which may be too new for it and for nvcc."""


class Host(NamedTuple):
    """A host compiler's family and major version, as in `gcc-12`."""

    family: str
    major: int

    @classmethod
    def named(cls, name: str) -> "Host | None":
        found = re.fullmatch(r"(gcc|clang)-(\d+)", name)
        return cls(found[1], int(found[2])) if found else None

    @property
    def driver(self) -> str:
        return "g++" if self.family == "gcc" else "clang++"

    @property
    def packages(self) -> list[str]:
        if self.family == "gcc":
            return [f"gxx={self.major}", f"gcc={self.major}"]
        return [f"clangxx={self.major}", f"clang={self.major}", f"gxx={_GCC_UNDER_CLANG}"]

    def suits(self, toolkit: Installation) -> bool:
        newest = toolkit.newest_gcc if self.family == "gcc" else toolkit.newest_clang
        return newest is None or self.major <= newest


class Hosts:
    """Finds or installs host compilers."""

    def __init__(self, files: Files, installer: Installer, path: str, ask: Ask) -> None:
        self.files, self.installer, self.path, self.ask = files, installer, path, ask

    def default(self, toolkit: Installation, chosen: str | None) -> tuple[str, bool]:
        """A host compiler that the toolkit accepts, and whether it differs from nvcc's default, `g++`."""
        if chosen is not None:
            if path := shutil.which(chosen, path=self.path):
                return path, True
            raise Unavailable(f"CXX in [build] env is {chosen}, which is not on PATH: install it")
        newest = toolkit.newest_gcc or _DEFAULT_GCC
        for name in ("g++", *(f"g++-{major}" for major in range(newest, 6, -1))):
            path = shutil.which(name, path=self.path)
            if path and (not toolkit.newest_gcc or self._major(path) <= newest):
                return path, name != "g++"
        return self.compiler(Host("gcc", newest)), True

    def compiler(self, host: Host) -> str:
        for name in (f"{host.driver}-{host.major}", host.driver):
            if (path := shutil.which(name, path=self.path)) and self._major(path) == host.major:
                return path
        return self.installer.executable(f"{host.family}-{host.major}", host.driver, host.packages)

    def _major(self, path: str) -> int:
        return max(program_version(self.files, self.ask, path, "-dumpversion", r"^(\d+)"), default=0)


def program_version(files: Files, ask: Ask, program: str, flag: str, pattern: str) -> tuple[int, ...]:
    """The numbers that `pattern` finds in the output of `program flag`, cached. Empty if it finds none."""

    def learn() -> tuple[list[int], list[str]]:
        found = re.search(pattern, ask([program, flag]).text)
        return list(map(int, found.groups())) if found else [], [program]

    return tuple(files.fact(key_of(version=program, flag=flag), list[int], learn))


def c_compiler(cxx: str) -> str:
    """The C compiler that goes with a C++ one."""
    plain = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
    return re.sub(r"(?:clang|\b[gc])\+\+(?=[^/]*$)", lambda driver: plain[driver[0]], cxx)
