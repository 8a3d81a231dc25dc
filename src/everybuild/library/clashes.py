"""Find the names by which a library may clash with a neighbour. Only those are worth a compile."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from everybuild.model import Note
from everybuild.outline import Declaration, Outline, Placed, UnitSymbols, note_at
from everybuild.outline.records import UNNAMED
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.rules.rivals import MAX_FOREIGN_FILES, declarator, same_parameters, search_words
from everybuild.space import ARCH, TOOLKIT, Cond

First = Literal["library", "neighbour"]
_SORTS = ("function", "variable", "type", "alias", "enumerator", "namespace")


class Clash(NamedTuple):
    """A place in the library that may not agree with a file of a neighbour."""

    at: Note
    line: int
    """The line of the probe whose #include reaches that file."""
    first: First
    file: str
    """The name of that file, without its directory."""


class Clashes:
    """Compares a public header, read `alone`, with a `probe`: a file that includes the headers of a neighbour."""

    def __init__(self, alone: UnitSymbols, probe: UnitSymbols) -> None:
        self.alone, self.probe, space = alone, probe, alone.space
        # A probe is read only with the oldest and the newest tools, and stands for those between.
        tools = [TOOLKIT, ARCH, *space.riders]
        self._loose = cache(lambda when: space.in_any_pass(space.forget(when, tools)))

    def of(self, outline: Outline) -> Iterator[Clash]:
        yield from self._of_declarations(outline)
        yield from self._of_own_macros(outline)
        yield from self._of_their_macros(outline)

    def _is_new(self, block: Block, when: Cond, where: Cond) -> bool:
        """What the header includes itself has been checked with it."""
        known = self.alone.unit_source.blocks.get(block, self.alone.space.false)
        return (self._loose(when) & self._loose(where) & ~self._loose(known)).satisfiable()

    def _blocks(self, word: str, where: Cond) -> list[Block]:
        return [block for block, when in self.probe.foreign_blocks(word) if self._is_new(block, when, where)]

    def _clash(self, outline: Outline, line: int, name: str, file: SourceFile, first: First) -> Clash:
        entry, base = self.probe.position(file, 1, self.probe.space.true)[1], os.path.basename(file.path)
        return Clash(note_at(outline.file, line, f"{base} has {name} too"), entry, first, base)

    def _of_declarations(self, outline: Outline) -> Iterator[Clash]:
        exposed = [d for d in outline.declarations if d.sort in _SORTS and not d.scope.in_class]
        for own in self.alone.placed(outline, exposed):
            declaration, words = own.declaration, search_words(own.declaration)
            if not all(map(self.probe.foreign_blocks, (*words, *_scope(own)))):
                continue
            blocks = [block for block in self._blocks(min(words), declaration.when) if words <= block.words]
            files = dict.fromkeys(block.file for block in blocks)
            if len(files) > MAX_FOREIGN_FILES or declaration.sort == "function":
                pattern = declarator(declaration)
                files = dict.fromkeys(block.file for block in blocks if any(map(pattern.search, block.texts)))
            for other in self.probe.foreign(declaration.name, list(files)[:MAX_FOREIGN_FILES]):
                if _scope(own) == _scope(other) and self._may_clash(own, other):
                    for first in ("library", "neighbour"):
                        yield self._clash(outline, declaration.line, declaration.name, other.outline.file, first)

    def _may_clash(self, own: Placed, other: Placed) -> bool:
        a, b = own.declaration, other.declaration
        if b.sort not in _SORTS or b.scope.in_class or not (self._loose(a.when) & self._loose(b.when)).satisfiable():
            return False
        if a.sort != b.sort:
            return True
        if a.sort == "namespace" or a.template_arguments != b.template_arguments:
            return False
        if a.sort == "type":
            return a.defines and b.defines
        return a.sort != "function" or (own.c_linkage and other.c_linkage) or self._take_the_same(a, b)

    def _take_the_same(self, a: Declaration, b: Declaration) -> bool:
        """The parameters of two templates may differ in their names alone."""
        if a.is_template and b.is_template:
            return len(a.parameters) == len(b.parameters)
        return same_parameters(self.alone, a, b).satisfiable()

    def _of_own_macros(self, outline: Outline) -> Iterator[Clash]:
        """A macro that the library leaves defined rewrites the code after it, or meets another definition."""
        for block, when in self.alone.blocks(outline.file).items():
            for change in (change for change in block.changes if change.macro and _stays(self.alone, change.text)):
                for user in self._blocks(change.text, when)[:1]:
                    yield self._clash(outline, change.line, change.text, user.file, "library")
                for other in self.probe.changes(change.text):
                    is_other = other.file and other.macro and other.macro is not change.macro
                    if is_other and other.file and self._is_new(other.file.body.inner(other.line), other.when, when):
                        yield self._clash(outline, change.line, change.text, other.file, "neighbour")

    def _of_their_macros(self, outline: Outline) -> Iterator[Clash]:
        """A neighbour's macro rewrites a name of the library."""
        for name in sorted(outline.file.words & self.probe.symbol_index.macro_names):
            if self.alone.changes(name) or not _stays(self.probe, name):
                continue
            theirs = self.probe.changes(name)[-1]
            pattern = re.compile(
                rf"\b{re.escape(name)}\b" + (r"\s*\(" * bool(theirs.macro and theirs.macro.takes_arguments))
            )
            line = next((number for number, text in enumerate(outline.file.lines, 1) if pattern.search(text)), 0)
            if line and theirs.file:
                yield self._clash(outline, line, name, theirs.file, "neighbour")


def _scope(placed: Placed) -> tuple[str, ...]:
    """A name in an unnamed namespace is seen around it too."""
    return tuple(name for name in placed.names if name != UNNAMED)


def _stays(view: UnitSymbols, macro: str) -> bool:
    return any(change.macro for change in view.changes(macro)[-1:])
