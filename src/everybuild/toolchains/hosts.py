"""nvcc's host compiler: on the machine, else from conda-forge."""

import re
import shutil
from typing import NamedTuple

from everybuild.errors import Unavailable
from everybuild.store import Files, key_of
from everybuild.toolchains.conda import Installer
from everybuild.toolchains.records import Ask, Installation

_DEFAULT_GCC = 13
_GCC_UNDER_CLANG = 12
"""clang has no C++ library of its own, and would be given the newest, which it and nvcc may be too old for."""


class Host(NamedTuple):
    family: str
    major: int

    @classmethod
    def named(cls, name: str) -> "Host | None":
        found = re.fullmatch(r"(gcc|clang)-(\d+)", name)
        return cls(found[1], int(found[2])) if found else None

    @property
    def name(self) -> str:
        return f"{self.family}-{self.major}"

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
    def __init__(self, files: Files, installer: Installer, path: str, ask: Ask) -> None:
        self.files, self.installer, self.path, self.ask = files, installer, path, ask

    def default(self, toolkit: Installation, chosen: str | None) -> tuple[str, bool]:
        """One that the toolkit accepts, and whether that is another than the `g++` which it would take by itself."""
        if chosen is not None:
            if path := shutil.which(chosen, path=self.path):
                return path, True
            raise Unavailable(f"CXX in [build] env is {chosen}, which is not on PATH: install it")
        newest = toolkit.newest_gcc or _DEFAULT_GCC
        for name in ("g++", *(f"g++-{major}" for major in range(newest, 6, -1))):
            path = shutil.which(name, path=self.path)
            if path and (not toolkit.newest_gcc or self._major(path) <= newest):
                return path, name != "g++"
        return self._installed(Host("gcc", newest)), True

    def compiler(self, host: Host) -> str:
        for name in (f"{host.driver}-{host.major}", host.driver):
            if (path := shutil.which(name, path=self.path)) and self._major(path) == host.major:
                return path
        return self._installed(host)

    def _installed(self, host: Host) -> str:
        return str(self.installer.ensure(host.name, host.packages) / "bin" / host.driver)

    def _major(self, path: str) -> int:
        def learn() -> tuple[int, list[str]]:
            major = re.match(r"\d+", self.ask([path, "-dumpversion"]).text)
            return int(major[0]) if major else 0, [path]

        return self.files.fact(key_of(compiler_major=path), int, learn)


def c_compiler(cxx: str) -> str:
    """The C compiler that goes with a C++ one."""
    plain = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
    return re.sub(r"(?:clang|\b[gc])\+\+(?=[^/]*$)", lambda driver: plain[driver[0]], cxx)
