"""Say in which configurations a line is compiled, and which directives decide that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from everybuild.model import Note
from everybuild.preprocessor.scan import WORD, Block, Directive, SourceFile
from everybuild.preprocessor.summary import Inclusion
from everybuild.preprocessor.units import UnitSource, own_parts
from everybuild.space import Cond, Space, format_condition, unite

_MAX_DEFINITIONS = 3


class Guards:
    """The conditions of the project's blocks, over all the given translation units."""

    def __init__(self, space: Space, unit_sources: Sequence[UnitSource]) -> None:
        self.space = space
        self._present: dict[Block, Cond] = {}
        self._includers: defaultdict[SourceFile, list[Inclusion]] = defaultdict(list)
        for blocks, inclusions in own_parts(unit_sources):
            for block, where in blocks:
                unite(self._present, block, where)
            for inclusion in inclusions:
                self._includers[inclusion.file].append(inclusion)

    @cached_property
    def _changes(self) -> dict[str, list[tuple[Block, Directive]]]:
        changes: defaultdict[str, list[tuple[Block, Directive]]] = defaultdict(list)
        for file in dict.fromkeys(block.file for block in self._present):
            for block in filter(self._present.__contains__, file.blocks):
                for change in block.changes:
                    changes[change.text].append((block, change))
        return changes

    def presence(self, block: Block) -> Cond:
        """The condition under which a block of a project file is compiled."""
        return self._present.get(block, self.space.false)

    def innermost(self, file: SourceFile, line: int) -> Block | None:
        """The closest branch around a line that some configuration or pass does not take."""
        return next(self._deciding(file.body.inner(line)), None)

    def directives(self, file: SourceFile, line: int) -> list[Note]:
        """Innermost first: the conditionals around the line, what sets their macros, and conditional includes."""
        notes: list[Note] = []
        self._explain(file.body.inner(line), notes, set())
        return list({(note.file, note.line): note for note in reversed(notes)}.values())[::-1]

    def _deciding(self, block: Block) -> Iterator[Block]:
        while block.parent:
            if self.presence(block) != self.presence(block.parent):
                yield block
            block = block.parent

    def _explain(self, block: Block, notes: list[Note], met: set[Block], upwards: bool = True) -> None:
        if block in met or not (name := block.file.name):
            return
        met.add(block)
        for branch in self._deciding(block):
            tested = branch.siblings[: branch.siblings.index(branch) + 1]
            if not self.presence(branch.parent or branch).satisfiable():
                continue
            for sibling in reversed(tested):
                if sibling.guard:
                    verb = "taken" if sibling.guard.kind == "else" else "true"
                    notes.append(Note(name, sibling.guard.line, self._phrase(verb, sibling)))
            for word in dict.fromkeys(word for b in tested if b.guard for word in WORD.findall(b.guard.text)):
                self._definitions(word, notes, met)
        for inclusion in self._includers.get(block.file, ()):
            if upwards and inclusion.block not in met:
                if next(self._deciding(inclusion.block), None):
                    notes.append(Note(inclusion.block.file.name or "", inclusion.line, f"includes {name}"))
                self._explain(inclusion.block, notes, met)

    def _definitions(self, macro: str, notes: list[Note], met: set[Block]) -> None:
        for block, change in self._changes.get(macro, [])[:_MAX_DEFINITIONS]:
            verb = "defines" if change.kind == "define" else "changes"
            notes.append(Note(block.file.name or "", change.line, f"{verb} {macro}"))
            self._explain(block, notes, met, upwards=False)

    def _phrase(self, verb: str, branch: Block) -> str:
        host, device = self.space.sides(self.presence(branch))
        host_reached, device_reached = self.space.sides(self.presence(branch.parent or branch))
        if not (host | device).satisfiable():
            return f"never {verb}"
        both = host_reached & device_reached
        if host & both == device & both:
            return f"{verb} when {format_condition(self.space, host | device, host_reached | device_reached)}"
        parts = []
        for side, where, reached in (("the host pass", host, host_reached), ("device code", device, device_reached)):
            if where.satisfiable():
                when = "" if where == reached else f" when {format_condition(self.space, where, reached)}"
                parts.append(f"in {side}{when}")
        return f"{verb} {', and '.join(parts)}"
