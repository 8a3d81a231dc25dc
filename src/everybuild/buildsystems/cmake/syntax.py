"""Split CMake code into commands. Nothing is evaluated here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from everybuild.store.checkout import Checkout

_SUFFIXES = ("CMakeLists.txt", ".cmake")
_TOKEN = re.compile(r'#?\[(=*)\[.*?\]\1\]|#[^\n]*|"(?:[^"\\]|\\.)*"|[()]|(?:[^\s()#"\\]+|\\.)+', re.S)


@dataclass(frozen=True)
class CMakeCommand:
    """One command as it is written in a file, with its name in lower case."""

    file: str
    lines: range
    indent: str
    name: str
    words: tuple[str, ...]
    arguments: str
    """The words joined by spaces, with the inner parentheses."""
    is_conditional: bool

    def __str__(self) -> str:
        return f"{self.file}:{self.lines.start}"


def commands_of(file: str, text: str) -> list[CMakeCommand]:
    """The commands of a build file. Empty, unless its name shows that it is CMake code."""
    return list(parse(file, text)) if file.endswith(_SUFFIXES) else []


def project_commands(checkout: Checkout, hint: str) -> Iterator[CMakeCommand]:
    """The commands of the project's CMake files. To save time, only files that match the pattern `hint` are parsed."""
    for name, _ in checkout.listing:
        with suppress(OSError):
            if name.endswith(_SUFFIXES) and re.search(hint, text := (checkout.root / name).read_text("latin-1")):
                yield from parse(name, text)


def parse(file: str, text: str) -> Iterator[CMakeCommand]:
    tokens, depth, conditions, name, start, line, counted = list[str](), 0, 0, "", 0, 1, 0
    for token in _TOKEN.finditer(text):
        if (word := token[0])[0] == "#":
            continue
        depth += (word == "(") - (word == ")")
        if depth:
            tokens.append(word)
        elif word != ")":
            name, start, tokens = word.lower(), token.start(), []
        elif name:
            line, counted = line + text.count("\n", counted, start), start
            lines = range(line, line + text.count("\n", start, token.start()) + 1)
            before = text[text.rfind("\n", 0, start) + 1 : start]
            indent, words = before.removesuffix(before.lstrip()), tuple(each for each in tokens if each not in "()")
            yield CMakeCommand(file, lines, indent, name, words, " ".join(tokens[1:]), conditions > 0)
            conditions += (name == "if") - (name == "endif")
