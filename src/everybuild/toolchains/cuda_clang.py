"""clang as the compiler of CUDA code: the machine's if it knows the toolkit, or else conda-forge's."""

import os
import re
import shlex
import shutil
import threading
from pathlib import Path
from typing import NamedTuple

from everybuild.store import Files, digest_of, key_of
from everybuild.toolchains.home import lacks, merged
from everybuild.toolchains.installer import Installer
from everybuild.toolchains.records import Ask, Installation

_FETCHED = "clang-21"
OFFERED = re.compile(r"--cuda-(?:gpu-arch|path)\b|-x ?cuda\b|--offload-arch=sm_")
"""In a build file: flags that only clang takes for CUDA."""
_ALWAYS_INCLUDED = "libcurand-dev"


class CudaClang(NamedTuple):
    """What a clang can do with one toolkit."""

    version: str
    archs: frozenset[str]
    """Empty if it cannot compile even an empty file."""


class CudaClangs:
    """Writes, for each toolkit, a script that runs clang with it."""

    def __init__(self, files: Files, installer: Installer, path: str, ask: Ask) -> None:
        self._files, self._installer, self._path, self._ask = files, installer, path, ask
        self._made: dict[str, CudaClang] = {}
        self._guard = threading.Lock()

    def path(self, toolkit: Installation) -> str:
        """The script exists only after `provide`."""
        return f"{self._files.store.home}/homes/clang-{toolkit.key}-{digest_of(os.fsencode(toolkit.root))[:8]}/clang++"

    def provide(self, toolkit: Installation) -> CudaClang:
        """Raises `Unavailable`."""
        with self._guard:
            if (path := self.path(toolkit)) not in self._made:
                flags, own = self._flags(toolkit), shutil.which("clang++", path=self._path)
                clang = [own] if own and self._abilities([own, *flags], toolkit).archs else self._fetched()
                # The flags come last, since CMake names the directory of the real nvcc, which may have another layout.
                text = f'#!/bin/sh\nexec {shlex.join(clang)} "$@" {shlex.join(flags)}\n'
                self._files.store.layout.file(Path(path), os.fsencode(text), executable=True)
                self._made[path] = self._abilities([*clang, *flags], toolkit)
            return self._made[path]

    def _fetched(self) -> list[str]:
        """It takes the machine's C++ library. Its new offload driver would need tools of another large package."""
        clang = self._installer.executable(f"{_FETCHED}-for-cuda", _FETCHED, [_FETCHED])
        target = f"--target={os.uname().machine}-linux-gnu"
        return [
            clang,
            "--driver-mode=g++",
            "--no-default-config",
            target,
            "--sysroot=/",
            *_quiet("--no-offload-new-driver"),
        ]

    def _flags(self, toolkit: Installation) -> list[str]:
        """clang knows only NVIDIA's classic layout, and its own headers include one of cuRAND's."""
        if toolkit.libraries:
            missing = [_ALWAYS_INCLUDED] * lacks(toolkit, _ALWAYS_INCLUDED)
            prefixes = self._installer.libraries(str(toolkit.key), toolkit.key.version, missing)
            toolkit = merged(self._files.store, toolkit, list(prefixes.values()))
        # A warning on the pair of versions says nothing about the project, and -Werror would make it a finding.
        return _quiet(f"--cuda-path={toolkit.root}", "-Wno-unknown-cuda-version")

    def _abilities(self, words: list[str], toolkit: Installation) -> CudaClang:
        def learn() -> tuple[tuple[str, list[str]], list[str]]:
            def takes(arch: str, *action: str) -> bool:
                return not self._ask([*words, "-x", "cuda", f"--cuda-gpu-arch={arch}", *action, os.devnull]).code

            version = "".join(re.findall(r"clang version (\d+)", self._ask([*words, "--version"]).text))
            archs = [arch for arch in toolkit.archs if takes(arch, "-###", "-c")]
            return (version, archs if archs and takes(archs[0], "-c", "-o", "empty.o") else []), [words[0]]

        version, archs = self._files.fact(key_of(cuda_clang=words), tuple[str, list[str]], learn)
        return CudaClang(version, frozenset(archs))


def _quiet(*flags: str) -> list[str]:
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]
