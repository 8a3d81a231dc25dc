"""Placeholders for directories and tools, so that jobs and cache entries contain no path of one machine."""

import os
import re
from collections.abc import Mapping

PROJECT = "${project}"
BUILD = "${build}"
"""The files that configuring generated."""
WORK = "${work}"
"""The scratch directory of one process, with the inputs that other processes made for it."""
TOOLKIT = "${toolkit}"
GPU_COMPILER = "${gpu}"
CUDA_CLANG = "${cuda_clang}"
"""A clang++ that knows the toolkit, for builds that compile CUDA with it."""
GPU_COMPILERS = (GPU_COMPILER, CUDA_CLANG)
CXX = "${cxx}"
CC = "${cc}"
SOURCE = "${source}"
OUTPUT = "${output}"
ELSEWHERE = "elsewhere/"
"""In a work directory: for outputs that a project wants outside its build directory."""
SWITCHES = "-DEVERYBUILD_SWITCHES"
"""Where the -D flags of macro axes go. It is itself a harmless flag, so that it survives a build system."""

FRAGMENT = re.compile(r"\.(?:inl|inc|ipp|tpp|tcc|def)$")
"""The name of a file that is made to be included in the middle or at the end of another."""
HEADER = re.compile(rf"(?:\.(?:h|hh|hpp|hxx|h\+\+|cuh)|{FRAGMENT.pattern[:-1]})$")
C_LIKE = re.compile(rf"(?:\.(?:c|cc|cpp|cxx|cu|hip)|{HEADER.pattern[:-1]})$")
"""The name of a source file or a header."""

_NAME = re.compile(r"\$\{\w+\}")
_PATH_START = re.compile(r"(?<![\w./+}-])|(?<=-[ILB])|(?<=-isystem)|(?<=-iquote)|(?<=-include)|(?<=-idirafter)")


class Places:
    """The path that each placeholder stands for on this machine."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = dict(paths)
        self._names = {path: name for name, path in reversed(self.paths.items()) if path not in ("/", "/usr")}
        spelled = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._pattern = rf"(?:{spelled})(?![\w+-]|\.\w)"

    def also(self, paths: Mapping[str, str]) -> "Places":
        return Places(self.paths | dict(paths))

    def expand(self, text: str) -> str:
        return _NAME.sub(lambda name: self.paths.get(name[0], name[0]), text) if "${" in text else text

    def conceal(self, text: str) -> str:
        if not any(path in text for path in self._names):
            return text
        # What precedes a path is tested separately: in the pattern it would be tried at every character of a long log.
        return re.sub(self._pattern, lambda p: self._names[p[0]] if _PATH_START.match(text, p.start()) else p[0], text)

    def conceal_path(self, path: str) -> str:
        for known in sorted(self._names, key=len, reverse=True):
            if path.startswith(known) and path[len(known) : len(known) + 1] in ("", "/"):
                return self._names[known] + path[len(known) :]
        return path


def resolved(path: str, cwd: str) -> str:
    """Normalise a path that a tool printed while it ran in `cwd`, so that it starts with a placeholder or `/`."""
    if path.startswith("${") and "/" in path:
        name, _, rest = path.partition("/")
        return f"{name}/{os.path.normpath(rest.lstrip('/'))}"
    return os.path.normpath(path) if path.startswith(("/", "${")) else resolved(f"{cwd}/{path}", cwd)


def in_project(path: str) -> str | None:
    """The path relative to the project's root, or None if it is outside the project."""
    inside = path.removeprefix(f"{PROJECT}/")
    return None if inside == path or f"{inside}/".startswith("../") else inside


def project_at(root: str, prefix: str) -> dict[str, str]:
    """The placeholders for a copy of the project at `root`, and for its parent directories up to `prefix`."""
    places = {(name := PROJECT): root}
    while root.startswith(f"{prefix}/"):
        name, root = f"{name}/..", os.path.dirname(root)
        places[name] = root
    return places
