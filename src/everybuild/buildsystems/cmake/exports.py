"""The headers that a CMake project offers to others, from the commands that its configure ran."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise, takewhile
from pathlib import Path

from everybuild.buildsystems.backend import Public
from everybuild.buildsystems.public import is_header
from everybuild.toolchains.arguments import SOURCE_FILE

_COMMANDS = frozenset({
    "project", "add_library", "add_executable", "cuda_add_library", "cuda_add_executable", "install", "export",
    "target_include_directories", "target_sources", "set_target_properties", "set_property", "enable_language",
})  # fmt: skip
_KEYWORD = re.compile(r"[A-Z_]+")
_SCOPES = ("PUBLIC", "INTERFACE", "PRIVATE")


class Exports:
    """Headers are public if they are installed, or in a public file set.

    If none is, those in the public include directories of a library that is offered count.
    """

    def __init__(self, in_project: Callable[[str], str | None]) -> None:
        """`in_project` gives a path's name in the project."""
        self._in_project, self._directory, self._project = in_project, "", ""
        self._is_interface: dict[str, bool] = {}
        self._top, self._languages = "", set[str]()
        self._programs: set[str] = set()
        self._exported: set[str] = set()
        self._aliased: set[str] = set()
        self._folders: defaultdict[str, list[str]] = defaultdict(list)
        self._declared: defaultdict[str, list[str]] = defaultdict(list)
        self._headers: set[str] = set()

    def take(self, command: str, args: Sequence[str], file: str) -> None:
        if file.endswith("/CMakeLists.txt"):  # a relative path starts there, also in a function
            self._directory = os.path.dirname(file)
        if command not in _COMMANDS:
            return
        words = [re.sub(r"^\$<BUILD_INTERFACE:|>$", "", word) for arg in args for word in arg.split(";") if word]
        name, *rest = words or [""]
        if command in ("project", "enable_language"):
            self._project, self._top = self._project or name.lower(), self._top or self._directory
            if self._directory == self._top and self._in_project(file):
                self._languages.update(rest if command == "project" else words)
        elif "IMPORTED" in rest[:2]:
            return
        elif command.endswith("add_executable"):
            self._programs.add(name)
        elif command.endswith("add_library"):
            if "ALIAS" in rest[:1]:
                self._aliased.update(rest[1:])
            elif "MODULE" not in rest[:1]:
                self._is_interface[name] = "INTERFACE" in rest[:1]
        elif command == "target_include_directories":
            self._folders[name] += (self._path(word) for part in _for_users(rest) for word in part)
        elif command == "target_sources":
            for part in (part for part in _for_users(rest) if "FILE_SET" in part):
                self._folders[name] += map(self._path, _after("BASE_DIRS", part) or ["."])
                self._headers.update(map(self._path, _after("FILES", part)))
        elif command.startswith("set_"):
            for target in _after("TARGET", words) or _after("", ["", *words]):
                self._declared[target] += map(self._path, _after("PUBLIC_HEADER", words))
        else:
            self._install(words)

    def _install(self, words: Sequence[str]) -> None:
        self._exported.update(_after("TARGETS", words))
        is_include = "INCLUDE" in words or any("include" in path.split("/") for path in _after("DESTINATION", words))
        self._headers.update(map(self._path, _after("FILES", words) if is_include else ()))
        for directory in _after("DIRECTORY", words) if words[:1] == ["DIRECTORY"] else ():
            if is_include or os.path.basename(directory) == "include":
                self._headers.update(path for path in _below(self._path(directory)) if _is_installed(path, words))

    def _path(self, word: str) -> str:
        return os.path.normpath(os.path.join(self._directory, word))

    def public(self) -> Public:
        headers = self._headers.union(*(self._declared[name] for name in self._exported))
        libraries = {name: self._names(self._folders[name]) for name in self._is_interface}
        libraries = {name: folders for name, folders in libraries.items() if folders}
        offered = [name for name in libraries if self._is_offered(name)]
        if not any(map(self._in_project, headers)):
            headers = {path for name in offered for path in self._in_folders(name)}
        chosen = offered or list(libraries)
        return Public(
            tuple(sorted(filter(None, map(self._in_project, headers)))),
            {name: libraries[name] for name in chosen},
            all(self._is_interface[name] for name in chosen or self._is_interface),
            tuple(sorted(self._languages & {"CUDA", "HIP"})),
        )

    def _names(self, folders: Sequence[str]) -> tuple[str, ...]:
        """Each as the start of a file's name in the project."""
        inside = (self._in_project(f"{folder}/-") for folder in folders)
        return tuple(name.removesuffix("-") for name in inside if name)

    def _is_offered(self, library: str) -> bool:
        """An application has libraries too, but it installs a program, or is named as one."""
        if any(name in self._exported or name.lower() == self._project for name in self._programs):
            return False
        is_the_project = library.lower() == self._project
        if self._is_interface[library] and (is_the_project or not self._programs):
            return True
        return library in self._exported or (is_the_project and library in self._aliased)

    def _in_folders(self, library: str) -> Iterator[str]:
        """A header beside sources may be theirs alone."""
        for folder in filter(lambda folder: self._in_project(f"{folder}/-"), self._folders[library]):
            paths = list(_below(folder))
            mixed = {os.path.dirname(path) for path in paths if SOURCE_FILE.fullmatch(path)}
            mixed -= {folder} if self._is_interface[library] else set()
            private = tuple(f"{directory}/" for directory in mixed)
            yield from (path for path in paths if not path.startswith(private) and is_header(Path(path)))


def _for_users(words: Sequence[str]) -> Iterator[list[str]]:
    for at, word in enumerate(words):
        if word in _SCOPES[:2]:
            yield list(takewhile(lambda later: later not in _SCOPES, words[at + 1 :]))


def _after(keyword: str, words: Sequence[str]) -> list[str]:
    rest = words[words.index(keyword) + 1 :] if keyword in words else ()
    first = list(rest[:1]) if keyword in ("", "TARGET", "TARGETS") else []  # a name may be in capitals too
    return first + list(takewhile(lambda word: not _KEYWORD.fullmatch(word), rest[len(first) :]))


def _below(folder: str) -> Iterator[str]:
    for directory, directories, names in os.walk(folder):
        directories[:] = [name for name in directories if not name.startswith(".")]
        yield from (os.path.join(directory, name) for name in names)


def _is_installed(path: str, words: Sequence[str]) -> bool:
    """By the patterns of an `install(DIRECTORY)`. One that excludes a directory excludes all in it."""
    is_wanted = "FILES_MATCHING" not in words
    for at, (kind, pattern) in enumerate(pairwise(words)):
        if kind in ("PATTERN", "REGEX"):
            if "EXCLUDE" not in words[at + 2 : at + 3]:
                is_wanted |= _matches(kind, pattern, path)
            elif _matches(kind, pattern, path) or (kind == "PATTERN" and fnmatchcase(path, f"*/{pattern}/*")):
                return False
    return is_wanted


def _matches(kind: str, pattern: str, path: str) -> bool:
    with suppress(re.error):
        return fnmatchcase(path, f"*/{pattern}") if kind == "PATTERN" else re.search(pattern, path) is not None
    return False
