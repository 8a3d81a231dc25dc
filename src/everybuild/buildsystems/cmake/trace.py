"""Read CMake's trace, to learn which variables and files a configure depended on."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path

import msgspec

from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.cmake.exports import Exports
from everybuild.buildsystems.cmake.options import Declarations
from everybuild.buildsystems.environment import named_in, text_of_script
from everybuild.model import Note
from everybuild.model.places import BUILD, PROJECT, Places, in_project

DISCONNECTED = "FETCHCONTENT_FULLY_DISCONNECTED"

_HOST = re.compile(r"(?:(?:https?|ftp|git|ssh)://(?:[^/@]*@)?|\w+@)([\w.-]+)[:/]")
_WORD = re.compile(r"[A-Za-z_]\w*")
_MODULE = re.compile(r'"file":"([^"]*/Modules/)CMake\w+\.cmake"')
_REFERENCE = re.compile(r"\$(?:CACHE)?\{(\w+)\}|@(\w+)@|cmakedefine(?:01)?\s+(\w+)")
_COMPOSED = re.compile(r"\$\{((?:\w*\$\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\})+\w*)\}")
_READS_FILES = frozenset({"file", "configure_file", "execute_process", "try_compile", "try_run"})
_PICKS_COMPILER = re.compile(r"CMAKE_\w*(?:COMPILER|TOOLCHAIN_FILE|SYSROOT|SYSTEM_NAME)$|ENV\{(?:CC|CXX|CUDA\w*)\}")
_AFFECTS_CHECKS = re.compile(r"CMAKE_REQUIRED_|CMAKE_\w+_(FLAGS|STANDARD)$")
_ARCHS = re.compile(r"CMAKE_(?:CUDA|HIP)_ARCHITECTURES")
_NO_SEARCH = re.compile(rf"/?|{re.escape(PROJECT)}(?:/\.\.)*|{re.escape(BUILD)}.*")
_DECLARES = ("option", "cmake_dependent_option", "mark_as_advanced")
_LONG = 1000
"""A longer argument is a list or a file's contents. Keeping each would take many times the trace's size in memory."""
_READ_BY_CMAKE_ITSELF = r"CMAKE_\w+|BUILD_SHARED_LIBS|\w+_(?:ROOT|DIR)"


class Trace(msgspec.Struct, frozen=True):
    """What the project's CMake code looked at, besides variables."""

    files: tuple[str, ...]
    environment: tuple[str, ...]
    looked: tuple[str, ...]
    """The paths outside the project that it searched or tested."""
    reads_anything: bool
    """It copies directories, compiles or runs programs, so any of the project's files may matter."""
    runs_git: bool
    picks_compilers: bool
    leaves_archs_open: bool
    """It enables a GPU language before it has chosen any architectures."""
    downloads: bool
    """It reached the point where FetchContent downloads a dependency."""
    hosts: tuple[str, ...]
    checks: tuple[tuple[str, ...], ...]
    """The arguments of each download and test of the compiler, whose result CMake keeps under one of them."""


class _TraceLine(msgspec.Struct):
    cmd: str = ""
    args: list[str] = []
    file: str = ""
    line: int = 0


def read_trace(
    path: Path, places: Places, watched: list[str], scratch: str, folder: str = ""
) -> tuple[Trace, Configured]:
    """What a configure read. A name counts if it is in a command that ran, or referenced in a file that ran."""
    modules = (_MODULE.search(line) for line in _lines(path) if "/Modules/" in line)
    reader = _TraceReader(places, next((found[1] for found in modules if found), "\0"), watched, folder)
    for line in map(msgspec.json.Decoder(_TraceLine).decode, _lines(path)):
        if line.args:
            reader.take(line)
    return reader.traced(scratch)


def _lines(path: Path) -> Iterator[str]:
    if path.exists():
        with open(path, errors="replace") as file:
            yield from file


class _TraceReader:
    def __init__(self, places: Places, modules: str, watched: list[str], folder: str) -> None:
        self.places, self.modules = places, modules
        self.not_own = (modules, os.path.join(places.paths[BUILD], folder, "CMakeFiles/"))
        self.words: dict[str, None] = {}
        self.words_of: dict[str, dict[str, None]] = {}
        self.tests: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
        self.listfiles: dict[str, str | None] = {}
        self.read = dict.fromkeys(watched)
        self.directories: dict[str, None] = {}
        self.looked: set[str] = set()
        self.programs: set[str] = set()
        self.hinted: set[str] = set()
        self.checks: dict[tuple[str, ...], None] = {}
        self.required: dict[str, str] = {}
        self.declarations = Declarations(os.path.join(folder, "CMakeLists.txt"))
        self.exports = Exports(lambda path: in_project(places.conceal_path(path)))
        self.reads_anything = self.picks_compilers = self.downloads = False
        self.hosts: list[str] = []
        self.has_archs = self.leaves_archs_open = False

    def take(self, line: _TraceLine) -> None:
        command, args, own = line.cmd.lower(), line.args, not line.file.startswith(self.not_own)
        if line.file not in self.listfiles:
            self.listfiles[line.file] = in_project(self.places.conceal_path(line.file))
            if line.file.endswith("/CMakeLists.txt"):
                self.directories[os.path.dirname(line.file)] = None
        name = self.listfiles[line.file]
        declares = command in _DECLARES or (command == "set" and "CACHE" in args and "FORCE" not in args)
        # CMake's own modules pass whole compiler logs around.
        said = args[declares:] if own else [arg for arg in args[declares:] if len(arg) < 200]
        words = list(map(self._note_words, said))
        self.declarations.take(command, args, Note(name, line.line, "") if name else None)
        if name and command in ("if", "elseif", "cmake_dependent_option"):
            self.tests[line.file, line.line].update(*words, args[:declares])
        if command in _READS_FILES:
            # A relative path starts from the current source directory, which the trace does not give.
            bases = list(self.directories) if own and not line.file.endswith("/CMakeLists.txt") else []
            named = [os.path.join(base, arg) for base in (os.path.dirname(line.file), *bases) for arg in args[:40]]
            self.read.update(dict.fromkeys(filter(os.path.isfile, named if own else filter(os.path.isabs, args))))
        if command.startswith("find_"):
            self.hinted.update(name for before, name in pairwise(args) if before == "ENV")
        if command.startswith(("try_", "check_")):
            self.reads_anything |= any(self.places.paths[PROJECT] in arg for arg in args)
        if command.startswith("check_"):
            self.checks[(*map(self.places.conceal, args), *sorted(self.required.values()))] = None
        if command == "fetchcontent_declare":
            self.checks[tuple(map(self.places.conceal, args))] = None
            self.hosts += [found[1] for found in map(_HOST.match, ";".join(args).split(";")) if found]
        self.downloads |= command in ("if", "elseif") and args == [DISCONNECTED] and not own
        if own:
            self.exports.take(command, args, line.file)
            self._take_own(command, args, os.path.dirname(line.file))

    def _note_words(self, arg: str) -> dict[str, None]:
        if (words := self.words_of.get(arg)) is None:
            words = dict.fromkeys(word for word in _WORD.findall(arg) if len(word) <= _LONG)
            self.words.update(words)
            if len(arg) <= _LONG:
                self.words_of[arg] = words
        return words

    def _take_own(self, command: str, args: list[str], directory: str) -> None:
        self.picks_compilers |= command == "set" and bool(_PICKS_COMPILER.match(args[0]))
        self.has_archs |= command in ("set", "list") and any(map(_ARCHS.fullmatch, args[:2]))
        if command in ("project", "enable_language") and {"CUDA", "HIP"}.intersection(args):
            self.leaves_archs_open |= not self.has_archs
        self.reads_anything |= command == "file" and args[0] in ("COPY", "INSTALL")
        if command.startswith(("find_", "file", "if", "elseif", "set", "list")):
            self.looked.update(_outside_paths(command, args, directory, self.places))
        if command == "execute_process":
            self.programs.update(os.path.basename(args[at + 1]) for at in range(len(args) - 1) if args[at] == "COMMAND")
        names = [arg for arg in args[:2] if _AFFECTS_CHECKS.match(arg)]
        if names and command in ("set", "unset", "string", "list"):
            self.required[names[0]] = self.places.conceal(" ".join(args))

    def traced(self, scratch: str) -> tuple[Trace, Configured]:
        files = [file for file in (*self.listfiles, *self.read) if not file.startswith(self.modules)]
        texts = {file: _text(file) for file in files if os.path.isfile(file)}
        text = "\n".join(texts.values())
        reads: dict[str, tuple[str, ...]] = dict.fromkeys([*self.words, *_referred(text)], ())
        lines = {file: texts.get(file, "").split("\n") for file in {file for file, _ in self.tests}}
        for (file, number), words in self.tests.items():
            for word in words.union(_referred("".join(lines[file][number - 1 : number]))):
                reads[word] = (*reads.get(word, ()), f"{self.listfiles[file]}:{number}")
        # A name that is one whole variable's value has stood in some command, so it is among the words.
        patterns = {re.sub(r"\$\{.*\}", r"\\w*", composed) for composed in _COMPOSED.findall(text)}
        if not re.search(r"\$\{\$\{\w+\}\w*\$\{", text):  # no name is made of two variables
            patterns.discard(r"\w*")
        own = {name: texts.get(file, "") for file, name in self.listfiles.items() if name}
        concealed = (self.places.conceal_path(os.path.normpath(file)) for file in texts)
        trace = Trace(
            files=tuple(file for file in dict.fromkeys(concealed) if not file.startswith((BUILD, scratch))),
            environment=tuple(sorted(self._environment(texts))),
            looked=tuple(sorted(path for path in self.looked if not path.startswith(scratch))),
            reads_anything=self.reads_anything or bool(self.programs - {"git"}),
            runs_git="git" in self.programs,
            picks_compilers=self.picks_compilers,
            leaves_archs_open=self.leaves_archs_open,
            downloads=self.downloads,
            hosts=tuple(dict.fromkeys(self.hosts)),
            checks=tuple(self.checks),
        )
        return trace, Configured(
            options=tuple(self.declarations.options(own)),
            reads=reads,
            read_patterns=(_READ_BY_CMAKE_ITSELF, *sorted(patterns)),
            build_files=tuple(own),
            public=self.exports.public(),
        )

    def _environment(self, texts: Mapping[str, str]) -> set[str]:
        """The variables that the code may have read, CMake's own modules included."""
        own = [text for file, text in texts.items() if file in self.listfiles]
        modules = (_named_by_module(file) for file in self.listfiles if file.startswith(self.modules))
        names = self.hinted.union(*modules, *(named_in("CMakeLists.txt", text) for text in own))
        for start in {start for text in own for start in re.findall(r"ENV\{(\w*)\$", text)}:
            # A computed name starts alike, or else it is the value of some variable.
            candidates = os.environ if start else self.words
            names.update(name for name in candidates if name.startswith(start) and name.isupper())
        return names


@cache
def _named_by_module(file: str) -> set[str]:
    return named_in(file, text_of_script(file))


def _referred(text: str) -> list[str]:
    return [name for found in _REFERENCE.findall(text) for name in found if name]


def _outside_paths(command: str, args: list[str], base: str, places: Places) -> list[str]:
    """Where a search or a glob looks, beyond the project and the build."""
    if command in ("set", "list") and not any(arg.endswith(("_PATH", "_ROOT", "_DIR")) for arg in args[:2]):
        return []
    parts = [part for part in ";".join(args).split(";") if part[:1] in ("/", ".")]
    fixed = [re.sub(r"/[^/]*[*?].*", "", os.path.normpath(os.path.join(base, part))) for part in parts]
    return [path for path in map(places.conceal_path, fixed) if not in_project(path) and not _NO_SEARCH.fullmatch(path)]


def _text(file: str) -> str:
    """A file's text. Empty for a program or a library."""
    with open(file, errors="replace") as opened:
        start = opened.read(1024)
        return "" if "\0" in start or os.path.getsize(file) >= 1 << 22 else start + opened.read()
