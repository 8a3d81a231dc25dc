"""Search the project's code, as one configuration sees it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from everybuild.preprocessor import UnitSource
from everybuild.preprocessor.braces import lopsided, own_braces
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.space import Cond, Space
from everybuild.toolchains.kinds import base_name, spaced_pattern

_BEFORE_A_USE = re.compile(r"(?:^|\b(?:return|else|do|case|new|throw)|[^\w\s*&>]|[\s)][*&>]+\s|&&|->)\s*$")
_LOOKAHEAD = 12


@dataclass(frozen=True)
class Hit:
    """A match of a search, in one line of a file."""

    file: SourceFile
    line: int
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.lines[self.line - 1]

    @property
    def role(self) -> str:
        """`use`, `declaration` or `definition`, guessed from the code around the name."""
        before = re.sub(r"(?:\w+(?:<[^<>]*>)?::)+$", "", self.text[: self.start])
        after = " ".join([self.text[self.end :], *self.file.lines[self.line : self.line + _LOOKAHEAD]])
        ending = re.search(r"[{;]", after)
        is_variable = not after.lstrip().startswith(("(", "<"))
        opens_body = ending and ending[0] == "{" and not is_variable and "<<<" not in after[: ending.end()]
        if _BEFORE_A_USE.search(before) and not (opens_body and not before.strip()):
            return "use"
        return "definition" if opens_body or (is_variable and "extern" not in before) else "declaration"


def word_pattern(name: str) -> re.Pattern[str]:
    end = r"(?!\w)" if name[-1:].isalnum() or name[-1:] == "_" else r"(?![-+=<>&|*])"
    return re.compile(rf"(?<!\w){spaced_pattern(name)}{end}")


def search(unit_sources: Sequence[UnitSource], pattern: re.Pattern[str], point: Cond | None) -> Iterator[Hit]:
    """Matches on the lines that are active at `point`, or on all lines; in each unit's own source first."""
    remaining: dict[SourceFile, list[Hit]] = {}  # thousands of units may share a header
    for unit_source in unit_sources:
        source = unit_source.unit.source or ""
        for file in sorted(unit_source.own_files, key=lambda file: not source.endswith(file.name or "")):
            hits = remaining[file] if file in remaining else _matches(file, pattern)
            remaining[file] = []
            for hit in hits:
                where = unit_source.blocks.get(file.body.inner(hit.line))
                if point is None or (where is not None and (where & point).satisfiable()):
                    yield hit
                else:
                    remaining[file].append(hit)


def _matches(file: SourceFile, pattern: re.Pattern[str]) -> list[Hit]:
    lines = ((number, text, pattern.search(text)) for number, text in enumerate(file.lines, 1))
    return [Hit(file, number, *found.span()) for number, text, found in lines if found and "#include" not in text]


def parameter_words(signature: str) -> set[str]:
    return set(re.findall(r"\w+", signature.partition("(")[2])) - {"const"}


def header_that_declares(unit_source: UnitSource, signature: str, point: Cond) -> str | None:
    """The toolkit or system header with a function of this name and these parameter types."""
    if not (name := base_name(signature)):
        return None
    pattern = re.compile(word_pattern(name).pattern + r"\s*\(([^()]*)\)[^;{]*([;{])")
    found = [
        (match[2] == ";", os.path.basename(block.file.path))
        for block, where in unit_source.blocks.items()
        if not block.file.name and block.texts and (where & point).satisfiable()
        for match in pattern.finditer(" ".join(block.texts))
        if parameter_words(signature) <= set(re.findall(r"\w+", match[1]))
    ]
    return min(found, key=lambda item: item[0])[1] if found else None


def lopsided_conditionals(space: Space, unit: UnitSource, file: SourceFile, point: Cond) -> list[list[Block]] | None:
    """None if the file's braces balance at `point`; else the conditionals whose branches differ in their braces."""
    counts = [(unit.blocks[block] & point, own_braces(block)) for block in file.blocks if block in unit.blocks]
    if not any(sum(count for where, count in counts if (where & one).satisfiable()) for one in space.passes):
        return None
    return lopsided(file)


def statement_lines(lines: Sequence[str], line: int) -> range:
    """The whole lines of the statement or the head of a block at a line. `lines` have no comments."""

    def ends(number: int) -> bool:
        text = lines[number - 1].strip()
        return not text or text.startswith("#") or text.endswith((";", "{", "}", ":"))

    if not 0 < line <= len(lines) or lines[line - 1].lstrip().startswith("#"):
        return range(line, min(line, len(lines)) + 1)
    first = next((n + 1 for n in range(line - 1, 0, -1) if ends(n)), 1)
    return range(first, next((n for n in range(line, len(lines)) if ends(n)), len(lines)) + 1)
