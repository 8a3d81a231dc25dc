"""Find the commands of a CMake file, to edit them. What they mean is for CMake to say."""

import re
from dataclasses import dataclass

_TOKEN = re.compile(r'#\[(=*)\[.*?\]\1\]|#[^\n]*|"(?:[^"\\]|\\.)*"|[()]|[^\s()#"]+', re.S)


@dataclass(frozen=True)
class CMakeCommand:
    file: str
    lines: range
    indent: str
    name: str
    words: tuple[str, ...]
    is_conditional: bool

    def __str__(self) -> str:
        return f"{self.file}:{self.lines.start}"


def commands_of(file: str, text: str) -> list[CMakeCommand]:
    if not file.endswith(("CMakeLists.txt", ".cmake")):
        return []
    lines = text.split("\n")
    commands, words, depth, conditions, first, line, counted = [], list[str](), 0, 0, 1, 1, 0
    for token in _TOKEN.finditer(text):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token[0] in "()":
            depth += 1 if token[0] == "(" else -1
            if not depth and words:
                name, indent = words[0].lower(), lines[first - 1].removesuffix(lines[first - 1].lstrip())
                commands.append(
                    CMakeCommand(file, range(first, line + 1), indent, name, tuple(words[1:]), conditions > 0)
                )
                conditions += (name == "if") - (name == "endif")
        elif token[0][0] != "#":
            words, first = ([*words, token[0]], first) if depth else ([token[0]], line)
    return commands
