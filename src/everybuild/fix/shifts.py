"""Which lines an edit removes from a unit and adds to it, in each pass. The edited files are read in memory."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from everybuild.changes.rereading import Rewalker
from everybuild.changes.tokens import is_code
from everybuild.errors import Unavailable
from everybuild.fix.directives import guard_site
from everybuild.fix.faults import Fault
from everybuild.fix.records import Edit
from everybuild.fix.statements import one_pass_of
from everybuild.outline import SymbolIndex, UnitSymbols
from everybuild.outline.symbols import SummaryIndex
from everybuild.preprocessor.scan import WORD, SourceFile
from everybuild.preprocessor.summary import Summary
from everybuild.space import Cond
from everybuild.space.sample import partition

_MAX_CASES = 256


@dataclass
class Stretch:
    """Neighbouring lines that one pass loses or gains, numbered as before the edit."""

    lost: list[int] = field(default_factory=list)
    gained: list[int] = field(default_factory=list)


@dataclass(eq=False)
class Shift:
    """One file in one unit, before and after the edits. `edits` are those of this file."""

    before: UnitSymbols
    after: UnitSymbols
    old: SourceFile
    new: SourceFile
    edits: Sequence[Edit]

    def moved(self, line: int) -> int | None:
        """Its number after the edit; None if the edit removes it."""
        if any(edit.start <= line < edit.end and len(edit.lines) != edit.end - edit.start for edit in self.edits):
            return None
        return self._shifted(line)

    def _shifted(self, line: int) -> int:
        return line + sum(len(edit.lines) - (edit.end - edit.start) for edit in self.edits if edit.end <= line)

    @cached_property
    def presence(self) -> dict[int, tuple[Cond, Cond]]:
        """Where each line of code or macro definition is compiled, before and after."""
        old, new = _by_line(self.before, self.old), _by_line(self.after, self.new)
        defining = {change.line for block in self.old.blocks for change in block.changes}
        lines = (n for n, text in enumerate(self.old.lines, 1) if n in defining or is_code(text))
        return {line: (old[line], new[moved]) for line in lines if (moved := self.moved(line))}

    @cached_property
    def macros(self) -> set[str]:
        """The macros that get another definition."""
        edited = {line for edit in self.edits for line in range(edit.start, edit.end)}
        changes = (change for block in self.old.blocks for change in block.changes)
        return {c.text for c in changes if c.line in edited or len(set(self.presence.get(c.line, ()))) > 1}

    def cases(self) -> Iterator[tuple[Cond, Cond, list[Stretch]]]:
        """Each part of the space that loses and gains the same lines, with one of its passes and those lines."""
        space = self.before.space
        pairs = {pair for pair in self.presence.values() if pair[0] != pair[1]}
        flips = [flip for old, new in pairs for flip in (old & ~new, new & ~old)]
        cases = list(islice(partition(space.any(flips), [*flips, space.passes[0]]), _MAX_CASES)) if flips else []
        if len(cases) == _MAX_CASES:
            raise Unavailable(f"it changes {self.old.name} in too many ways to compare")
        for case in cases:
            point = one_pass_of(space, case)
            yield case, point, list(self._stretches(point))

    def _stretches(self, point: Cond) -> Iterator[Stretch]:
        """One stretch for each conditional. `#if A` and then `#if !A` count as one."""
        runs: list[dict[int, Stretch]] = [{}]
        for line, pair in self.presence.items():
            was, stays = ((where & point).satisfiable() for where in pair)
            if was and not stays:
                opening = _opening(self.after, self.new, self._shifted(line), point)
                runs[-1].setdefault(opening, Stretch()).lost.append(line)
            elif stays and not was:
                opening = self._shifted(_opening(self.before, self.old, line, point))
                runs[-1].setdefault(opening, Stretch()).gained.append(line)
            elif was and runs[-1]:
                runs.append({})
        for pending in (list(run.values()) for run in runs):
            while pending:
                one = pending.pop(0)
                if pending and not (one.lost and pending[0].lost) and not (one.gained and pending[0].gained):
                    other = pending.pop(0)
                    one = Stretch(one.lost + other.lost, one.gained + other.gained)
                yield one


def _opening(view: UnitSymbols, file: SourceFile, line: int, point: Cond) -> int:
    """The line of the outermost conditional that keeps a pass from a line; 0 if it does not enter the file."""
    block, blocks = file.body.inner(line), view.blocks(file)
    while block.parent and not (blocks.get(block.parent, view.space.false) & point).satisfiable():
        block = block.parent
    return guard_site(block.siblings[0]).line if block.parent else 0


def _by_line(view: UnitSymbols, file: SourceFile) -> list[Cond]:
    space, blocks = view.space, view.blocks(file)
    found = [space.false] * (len(file.lines) + 2)
    for block in file.blocks:  # an inner block comes after the outer one
        last = block.last if block.parent else len(file.lines)
        found[block.first : last + 1] = [blocks.get(block, space.false) & space.universe] * (last + 1 - block.first)
    return found


def shifts_of(fault: Fault, edits: Sequence[Edit]) -> list[Shift]:
    """The effect of edits on a few units for each file that is edited, or that mentions a macro which they change."""
    preprocessed, draft = fault.context.preprocessed, fault.draft.edited(edits)
    own = list(dict.fromkeys(file for file in preprocessed.library.by_path.values() if file.name))
    names = {edit.file for edit in edits}
    library = copy(preprocessed.library)
    edited = {f: SourceFile(f.path, f.name, draft.data(f.name), library.macros) for f in own if f.name in names}
    library.by_path = {path: edited.get(file, file) for path, file in library.by_path.items()}

    def is_untouched(summary: Summary) -> bool:
        return not any(block.file in edited for part in summary.with_descendants() for block, _ in part.blocks[:1])

    rewalker = Rewalker(preprocessed, library, is_untouched)
    symbol_index = SymbolIndex(replace(preprocessed, library=library, unit_sources={}))

    def reread(view: UnitSymbols) -> UnitSymbols:
        source, known = rewalker.walk(view.unit, view.passes), {index.summary: index for index in view.indexes}
        return UnitSymbols(symbol_index, source, [known.get(part) or SummaryIndex(part) for part in source.summaries])

    shifts: list[Shift] = []
    files, met = list(edited), set[UnitSymbols]()
    while views := list(dict.fromkeys(view for file in files for view in fault.views(file) if view not in met)):
        met.update(views)
        for before, after in zip(views, map(reread, views), strict=True):
            gained = (file for file in after.unit_source.own_files if file not in edited.values())
            for old in dict.fromkeys([*before.unit_source.own_files, *gained]):
                if old in edited or before.blocks(old) != after.blocks(old):
                    here = [edit for edit in edits if edit.file == old.name]
                    shifts.append(Shift(before, after, old, edited.get(old, old), here))
        files = mentioning(own, {name for shift in shifts for name in shift.macros})
    stale, outlines = set(files), fault.context.symbol_index.outlines
    symbol_index.outlines = {key: outline for key, outline in outlines.items() if outline.file not in stale}
    return shifts


def mentioning(files: Sequence[SourceFile], macros: set[str]) -> list[SourceFile]:
    """The files that test or use one of the macros, or another that expands to one."""
    if not macros:
        return []
    blocks = [block for file in files for block in file.blocks]
    defined = [change.macro for block in blocks for change in block.changes if change.macro]
    while more := {macro.name for macro in defined if not macros.isdisjoint(macro.body)} - macros:
        macros = macros | more
    words = ((block, [*block.words, *WORD.findall(block.guard.text if block.guard else "")]) for block in blocks)
    return list(dict.fromkeys(block.file for block, held in words if not macros.isdisjoint(held)))
