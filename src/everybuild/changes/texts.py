"""What one visit to a file gives the compiler, as a sequence of items with their conditions."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from everybuild.changes.sequences import Item
from everybuild.preprocessor.macros import TOKEN
from everybuild.preprocessor.scan import Block, Directive, SourceFile
from everybuild.space import Cond

Visit = Mapping[Block, Cond]
"""The blocks of a file that one #include enters."""

_RAW_STRING = re.compile(r'R"([^\s()\\]{0,16})\(.*?\)\1"', re.S)


class _TextLine(NamedTuple):
    number: int
    block: Block
    words: tuple[str, ...]
    macro: str = ""


def by_block(visit: Visit) -> Iterator[Item]:
    """For a file that did not change, it is enough to say which blocks are entered."""
    for block, when in visit.items():
        included = any(not isinstance(item, list) and item not in block.changes for item in block.items)
        if block.texts or included or not block.parent:
            yield Item((f"block {block.first}",), when)
        yield from (Item((f"macro {change.line}",), when, change.text) for change in block.changes)


class Texts:
    def __init__(self, literal: bool) -> None:
        """If `literal`, comments, spacing and line numbers count too."""
        self.literal = literal
        self._lines = cache(self._lines_of)

    def by_line(self, file: SourceFile, visit: Visit, strict: bool) -> Iterator[Item]:
        """If `strict`, the compiler may warn about the wording of an #if."""
        lines = self._lines(file, strict)
        return (Item(line.words, visit[line.block], line.macro) for line in lines if line.block in visit)

    def _lines_of(self, file: SourceFile, strict: bool) -> list[_TextLine]:
        lines = [line for block in file.blocks for line in _own_lines(block, strict)]
        raw = re.sub(r"\r\n?", "\n", Path(file.path).read_bytes().decode("latin-1"))
        # The scanner empties raw strings, which may hold assembly.
        unseen = [(raw.count("\n", 0, found.start()) + 1, found[0]) for found in _RAW_STRING.finditer(raw)]
        if self.literal:
            unseen += [(number, f"{number} {text}") for number, text in enumerate(raw.split("\n"), 1) if text]
        lines += [_TextLine(number, file.body.inner(number), (text,)) for number, text in unseen]
        return sorted(lines, key=lambda line: line.number)


def _own_lines(block: Block, strict: bool) -> Iterator[_TextLine]:
    if not block.parent:
        yield _TextLine(-1, block, ("the file",))
    for start, text in zip(block.starts, block.texts, strict=True):
        for number, line in enumerate(text.replace("\x01", " ").split("\n"), start):
            if words := tuple(TOKEN.findall(line)):
                yield _TextLine(number, block, (" ".join(words),) if text.startswith("#") else words)
    for item in block.items:
        if not isinstance(item, list):
            yield _TextLine(item.line, block, (_spelled(item),), item.text if item in block.changes else "")
            continue
        for guard in (branch.guard for branch in item if branch.guard):
            if strict or (guard.kind == "else" and guard is not item[-1].guard):  # nothing may follow an #else
                yield _TextLine(guard.line, block, (_spelled(guard),))


def _spelled(directive: Directive) -> str:
    if not (macro := directive.macro):
        return f"#{directive.kind} {directive.text}"
    return f"#define {macro.name} {macro.takes_arguments and (macro.parameters, macro.variadic)} {macro.body}"
