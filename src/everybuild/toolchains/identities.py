"""What stands for a tool in cache keys."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from glob import glob

from everybuild.store import Files, key_of
from everybuild.store.files import signature
from everybuild.toolchains.records import Ask, Toolchain


class Identities:
    """The hashes that stand for tools in cache keys, so that replacing a tool invalidates its results."""

    def __init__(self, files: Files, tool_env: Callable[[], Mapping[str, str]], ask: Ask) -> None:
        self._files, self._tool_env, self._ask = files, tool_env, ask
        self._tools: dict[tuple[str, str], str] = {}
        self._toolchains: dict[str, str] = {}
        self._stamps: dict[tuple[str, ...], str] = {}

    def of_tool(self, executable: str, env: Mapping[str, str]) -> str:
        """The hash of a tool, with the programs and libraries that do its work."""
        if (place := (executable, env["PATH"])) not in self._tools:
            path = shutil.which(executable, path=env["PATH"])
            self._tools[place] = self._files.identity(self._parts(path, env) if path else [])
        return self._tools[place]

    def of_toolchain(self, toolchain: Toolchain) -> str:
        if (compiler := toolchain.installation.compiler) not in self._toolchains:
            self._toolchains[compiler] = self._files.identity(toolchain.installation.parts)
        return self._toolchains[compiler]

    def stamp(self, executables: Sequence[str], env: Mapping[str, str]) -> str:
        """A key that changes when one of the tools is replaced. Cheaper than a hash: it reads no file."""
        if (place := (*executables, env["PATH"])) not in self._stamps:
            paths = [shutil.which(executable, path=env["PATH"]) or executable for executable in executables]
            self._stamps[place] = key_of(stamps=[(path, (signature(path) or ())[:3]) for path in paths])
        return self._stamps[place]

    def _parts(self, path: str, env: Mapping[str, str]) -> list[str]:
        real = os.path.realpath(path)

        def learn() -> tuple[list[str], list[str]]:
            helpers = [self._ask([path, f"-print-prog-name={name}"]).text.strip() for name in ("cc1", "cc1plus", "as")]
            return helpers, [real]

        if re.search(r"clang|lld", os.path.basename(real)):
            beside = f"{os.path.dirname(real)}/../lib"
            libraries = [*glob(f"{beside}/libclang-cpp.so*"), *glob(f"{beside}/libLLVM*.so*")]
            return [real, *sorted(set(map(os.path.realpath, libraries)))]
        if re.search(r"(?:^|-)(?:gcc|g\+\+|cc|c\+\+)(?:-[\d.]+)?$", os.path.basename(path)):
            helpers = self._files.fact(key_of(helpers=path, env=sorted(self._tool_env().items())), list[str], learn)
            return [real, *filter(None, (shutil.which(helper, path=env["PATH"]) for helper in helpers))]
        return [real]
