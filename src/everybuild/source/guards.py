"""Say where a line is compiled, and which directives make it so."""

from collections.abc import Iterator, Sequence

from everybuild.model import Note
from everybuild.source.scan import WORD, Block, SourceFile
from everybuild.source.survey import Reading
from everybuild.space import Cond, Space, format_condition

_MAX_DEFINITIONS = 3


class Guards:
    def __init__(self, space: Space, readings: Sequence[Reading]) -> None:
        self.space, self.readings = space, readings

    def presence(self, block: Block) -> Cond:
        return self.space.any(reading.blocks[block] for reading in self.readings if block in reading.blocks)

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
        for reading in self.readings if upwards else ():
            for inclusion in reading.inclusions:
                if inclusion.file is block.file and inclusion.block.file.name and inclusion.block not in met:
                    if next(self._deciding(inclusion.block), None):
                        notes.append(Note(inclusion.block.file.name, inclusion.line, f"includes {name}"))
                    self._explain(inclusion.block, notes, met)

    def _definitions(self, macro: str, notes: list[Note], met: set[Block]) -> None:
        files = dict.fromkeys(file for reading in self.readings for file in reading.own_files)
        changes = [
            (block, change)
            for file in files
            for block in file.blocks
            for change in block.changes
            if change.text == macro
        ]
        reached = [(block, change) for block, change in changes if self.presence(block).satisfiable()]
        for block, change in reached[:_MAX_DEFINITIONS]:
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
                parts.append(
                    f"in {side}" + ("" if where == reached else f" when {format_condition(self.space, where, reached)}")
                )
        return f"{verb} {', and '.join(parts)}"
