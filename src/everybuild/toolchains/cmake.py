"""A CMake that is new enough."""

import re
import shutil

from everybuild.store import Files, key_of
from everybuild.toolchains.conda import Installer
from everybuild.toolchains.records import Ask

USUAL_CMAKE = ["cmake=3.31"]
"""The last that still takes projects written for CMake before 3.5."""


def cmake_from(at_least: tuple[int, ...], files: Files, installer: Installer, path: str, ask: Ask) -> str:
    def version(program: str) -> tuple[int, ...]:
        def learn() -> tuple[list[int], list[str]]:
            said = re.search(r"version (\d+)\.(\d+)\.(\d+)", ask([program, "--version"]).text)
            return list(map(int, said.groups())) if said else [], [program]

        return tuple(files.fact(key_of(cmake_version=program), list[int], learn))

    at_least = at_least[:3]
    if (own := shutil.which("cmake", path=path)) and version(own) >= at_least:
        return own
    if at_least[:2] <= (3, 31):
        usual = str(installer.ensure("cmake", USUAL_CMAKE) / "bin" / "cmake")
        if version(usual) >= at_least:
            return usual
    newer = (f"{installer.home}/{name}/bin/cmake" for name in installer.installed() if name.startswith("cmake-"))
    if found := next((program for program in newer if version(program) >= at_least), None):
        return found
    wanted = ".".join(map(str, at_least))
    return str(installer.ensure(f"cmake-{wanted}", [f"cmake>={wanted}"]) / "bin" / "cmake")
