"""nvcc's host compiler: found on the machine, or else installed from conda-forge."""

import os
import re
import shlex
import shutil
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from everybuild.errors import Unavailable
from everybuild.store import Files, digest_of, key_of
from everybuild.toolchains.installer import Installer, shell_path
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

    def __str__(self) -> str:
        return f"{self.family}-{self.major}"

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
        if own := self._on_machine(host):
            return own
        prefix = self.installer.ensure(str(host), host.packages)
        for name in (c_compiler(host.driver), host.driver):
            text = f'#!/bin/sh\nexec {shlex.join([f"{prefix}/bin/{name}", *_for_the_machine(host)])} "$@"\n'
            self.files.store.layout.file(path := self._wrappers(host) / name, os.fsencode(text), executable=True)
        return str(path)

    def _wrappers(self, host: Host) -> Path:
        return (
            self.files.store.home
            / "homes"
            / f"{host}-{digest_of(os.fsencode(shell_path(str(self.installer.home))))[:8]}"
        )

    def setup_command(self, cxx: str) -> str | None:
        host = Host.named(Path(cxx).parent.name.rpartition("-")[0])
        return f"everybuild toolchains install {host}" if host and Path(cxx).parent == self._wrappers(host) else None

    @cached_property
    def own(self) -> Host | None:
        """The machine's `g++`."""
        return Host("gcc", self._major(path)) if (path := shutil.which("g++", path=self.path)) else None

    def newest_for(self, toolkit: Installation) -> Host | None:
        """The newest gcc that the toolkit accepts and that can be had."""
        newest = toolkit.newest_gcc or 0
        return next(
            filter(self.can_have, (Host("gcc", major) for major in range(newest, newest - 4, -1) if newest)), None
        )

    def can_have(self, host: Host) -> bool:
        return bool(self._on_machine(host) or self.installer.offers({str(host): host.packages}))

    def needs_download(self, host: Host) -> bool:
        return not self._on_machine(host) and not self.installer.prefix(str(host))

    def _on_machine(self, host: Host) -> str | None:
        paths = (shutil.which(name, path=self.path) for name in (f"{host.driver}-{host.major}", host.driver))
        return next((path for path in paths if path and self._major(path) == host.major), None)

    def _major(self, path: str) -> int:
        return max(program_version(self.files, self.ask, path, "-dumpversion", r"^(\d+)"), default=0)


def _for_the_machine(host: Host) -> list[str]:
    """conda-forge's compilers bring a C library of their own, and would see none of the machine's libraries."""
    multiarch = f"{os.uname().machine}-linux-gnu"
    flags = ["--sysroot=/", *(f"-idirafter/usr/{name}" for name in ("local/include", f"include/{multiarch}"))]
    flags += [f"-B/usr/{name}" for name in (f"lib/{multiarch}", "local/lib") if os.path.isdir(f"/usr/{name}")]
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if host.family == "clang" else flags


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
