"""What the CMake code lets a user choose: declared options, and variables that it tests and never sets."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from everybuild.buildsystems.backend import Option
from everybuild.buildsystems.cmake.syntax import CMakeCommand, parse
from everybuild.buildsystems.conventions import CMAKE_ARCH_VARIABLES, SET_BY_CMAKE
from everybuild.model import Note

BUILD_TYPE = "CMAKE_BUILD_TYPE"

_LONGEST_NAME = 200
_TRUE = re.compile(r"(?i)on|yes|true|y|[1-9]\d*")
_FALSE = re.compile(r"(?i)off|no|false|n|0")
_PLAIN = re.compile(r"[\w.+-]+")
_COMPARED = re.compile(r'(?:"?\$\{)?\b(\w+)(?:\}"?)?\s+(STREQUAL|MATCHES)\s+"?([\w.+-]+)"?(?![^\s)])')
_IN_LIST = re.compile(r'"([\w.+-]+)"\s+IN_LIST\s+(\w+)')
_FOUND_IN = re.compile(r'(?i)FIND (\w+) "?([\w.+-]+)"? ')
_ALONE = re.compile(r"(?:^|\(|\b(?:NOT|AND|OR)\s)\s*([A-Z][A-Z\d_]+)\s*(?=$|\)|\b(?:AND|OR)\b)")
_TAKES_A_SWITCH = ("if", "elseif", "else", "endif", "while", "message", "option", "cmake_dependent_option")
_ASSIGNS = re.compile(r"set|option|cmake_dependent_option|foreach|find_\w+")


class Declarations:
    """Collects a project's options: first from each command that ran, then from the text of its files."""

    def __init__(self, main_file: str) -> None:
        self._main_file = main_file
        self._declared: dict[str, tuple[str, str, Note]] = {}
        self._strings: dict[str, list[str]] = {}
        self._given: set[str] = set()
        self._prefixes: set[str] = set()

    def take(self, command: str, args: Sequence[str], at: Note | None) -> None:
        """Notes a command that ran. `at` is None for a command of CMake's own modules."""
        if command in ("set", "foreach"):
            self._given.add(args[0])
        elif command == "list" and args[0] in ("FIND", "GET", "JOIN", "LENGTH"):
            self._given.add(args[-1])
        elif command == "cmake_parse_arguments":
            self._prefixes.add(f"{args[2] if args[0] == 'PARSE_ARGV' and args[2:] else args[0]}_")
        elif command not in ("if", "elseif", "else", "endif", "while", "endforeach", "message"):
            self._given.update(arg for arg in args if len(arg) <= _LONGEST_NAME)
        if at is None:
            if command == "option" and args[0] == "BUILD_TESTING":
                self._declare(args[0], "BOOL", "ON", Note(self._main_file, 1, "CTest's option"))
            return
        if command in ("option", "cmake_dependent_option"):
            default = next(iter(args[2:]), "OFF")
            self._declare(args[0], "BOOL", default or "OFF", Note(at.file, at.line, f"{command}()"))
        elif command == "set" and "CACHE" in args[1:-1]:
            cache = args.index("CACHE", 1)
            if "FORCE" not in args or args[0] == BUILD_TYPE:
                place = Note(at.file, at.line, "a cache variable")
                self._declare(args[0], args[cache + 1], ";".join(args[1:cache]), place)
        elif command == "set" and args[0] == BUILD_TYPE and args[1:]:
            self._declare(BUILD_TYPE, "STRING", args[1], at)
        elif command == "set_property" and args[0] == "CACHE" and "STRINGS" in args:
            self._strings[args[1]] = ";".join(args[args.index("STRINGS") + 1 :]).split(";")

    def _declare(self, name: str, kind: str, default: str, at: Note) -> None:
        self._declared.setdefault(name, (kind, default, at))

    def options(self, texts: Mapping[str, str]) -> Iterator[Option]:
        """All options. Branches that did not run count too: `if(LIST)` hides the tests of the list's members."""
        uses = _variable_uses(tuple(texts.items()))
        return (replace(option, is_joint=option.name in uses.joint) for option in self._options(uses))

    def _options(self, uses: "_VariableUses") -> Iterator[Option]:
        _, default, at = self._declared.get(BUILD_TYPE, ("", "", Note(self._main_file, 1, "")))
        types = tuple(dict.fromkeys([default or "Debug", "Debug", "Release"]))
        yield Option(BUILD_TYPE, types, Note(at.file, at.line, "the build type"), must_be_set=not default)
        for name, (kind, default, at) in self._declared.items():
            if name in (BUILD_TYPE, *CMAKE_ARCH_VARIABLES) or kind == "INTERNAL" or not _PLAIN.fullmatch(name):
                continue
            if name in self._strings and not uses.is_list(name, default):
                values = tuple(dict.fromkeys([default, *self._strings[name]]))
                yield Option(name, values, Note(at.file, at.line, "its STRINGS property"))
            elif kind == "BOOL" or (name in uses.alone and re.fullmatch(r"(?i)on|off|true|false", default)):
                yield Option(name, ("ON", "OFF") if _TRUE.fullmatch(default) else ("OFF", "ON"), at)
            elif kind == "STRING":
                yield uses.option(name, default, at, self._strings.get(name, []))
            else:
                yield Option(name, (default,), at)
        for name, at in uses.first.items():
            is_set = name in self._given or name in uses.assigned or name.startswith(tuple(self._prefixes))
            is_found = name.startswith(tuple(uses.packages)) and not name.startswith(tuple(uses.projects))
            if not is_set and not is_found and not SET_BY_CMAKE.fullmatch(name) and name.isupper():
                is_switch = not uses.literals[name] and name not in uses.as_data
                yield Option(name, ("OFF", "ON"), at) if is_switch else uses.option(name, "", at, [])


class _VariableUses:
    """How the text tests each variable."""

    def __init__(self, texts: tuple[tuple[str, str], ...]) -> None:
        self.first: dict[str, Note] = {}
        self.literals: defaultdict[str, list[str]] = defaultdict(list)
        self.alone: set[str] = set()
        self.assigned: set[str] = set()
        self.as_data: set[str] = set()
        """Variables whose values are passed on: `if(NAME)` asks whether one was given, so ON makes no sense."""
        self.packages: set[str] = set()
        """The prefixes of the variables that a search for a package sets."""
        self.projects: set[str] = set()
        self.joint: set[str] = set()
        self._searched: defaultdict[str, set[str]] = defaultdict(set)
        self._lists: set[str] = set()
        for file, text in texts:
            for command in sorted(parse(file, text), key=lambda command: command.name != "list"):
                self._read(command)

    def _read(self, command: CMakeCommand) -> None:
        def met(name: str, *literals: str) -> None:
            self.first.setdefault(name, Note(command.file, command.lines.start, "tested and never set"))
            self.literals[name] += literals

        code = command.arguments
        if _ASSIGNS.fullmatch(command.name):
            self.assigned.update(re.findall(r"^\w+", code))
        if command.name in ("find_package", "pkg_check_modules", "project") and command.words:
            (self.projects if command.name == "project" else self.packages).add(f"{command.words[0].upper()}_")
        if {"AND", "OR"}.intersection(command.words) or re.search(r"\$<[^>]*\$<.*\$<", code):
            self.joint.update(re.findall(r"\w+", code))
        if command.name not in _TAKES_A_SWITCH:
            self.as_data.update(re.findall(r"(?<!\$<BOOL:)\$\{(\w+)\}", code))
        self._lists.update(re.findall(r"\bIN(?:_LIST| LISTS) (\w+)", code))
        if command.name == "list" and (found := _FOUND_IN.match(code)):
            self._lists.add(found[1])
            met(found[1], found[2])
        elif command.name in ("if", "elseif"):
            for name in _ALONE.findall(code):
                self.alone.add(name)
                met(name)
            for literal, name in _IN_LIST.findall(code):
                met(name, literal)
            for name, operator, literal in _COMPARED.findall(code):
                met(name, literal)
                if operator == "MATCHES" and command.name == "if":  # a chain of elseif() chooses one value
                    self._searched[name].add(literal)

    def is_list(self, name: str, default: str) -> bool:
        return ";" in default or name in self._lists or len(self._searched[name]) > 1

    def option(self, name: str, default: str, at: Note, listed: Sequence[str]) -> Option:
        literals = [word for word in (*listed, *self.literals[name]) if not _FALSE.fullmatch(word)]
        if not self.is_list(name, default):
            return Option(name, tuple(dict.fromkeys([default, *literals])), at)
        chosen = tuple(filter(None, default.split(";")))
        members = tuple(dict.fromkeys([*chosen, *literals]))
        if len(members) < 2 or not all(map(_PLAIN.fullmatch, members)):
            return Option(name, (default,), at)
        return Option(name, members, Note(at.file, at.line, "a list"), True, chosen or members, must_be_set=True)


_variable_uses = lru_cache(8)(_VariableUses)
