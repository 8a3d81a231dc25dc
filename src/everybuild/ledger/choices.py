"""What became of each option and architecture."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from everybuild.buildsystems.conventions import SET_BY_OTHER_TOOLS
from everybuild.buildsystems.gpu import archs_in
from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.ledger.entries import IN_A_GAP, NO_TIME, NOT_ASKED, Entry, Run
from everybuild.ledger.units import Reach
from everybuild.model import OmittedOption, Target, Unchecked, UncheckedRegion
from everybuild.preprocessor.scan import WORD, Block
from everybuild.space import ARCH, Cond, implies, names, unite

_OUTSIDE = "the settings, the toolkits or a requirement of the project leave it out of the space"
_OPENS = re.compile(r"(?i)\s*(?:if\b|ifn?(?:eq|def)\b)")
_CLOSES = re.compile(r"(?i)\s*(?:endif|fi)\b")


def label_of(omitted: OmittedOption) -> str:
    return f"{omitted.name}={omitted.value}" if omitted.value else omitted.name


class OmittedOptions:
    """The options and values that are in no axis. One that needs a missing package matters only if GPU code uses it."""

    def __init__(self, run: Run, blocks: Mapping[Block, Reach]) -> None:
        self.run, self.blocks = run, blocks
        tried = {omitted.name for omitted in run.inference.omitted} | run.evidence.space.index.keys()
        self.omitted = [*run.inference.omitted, *(o for o in run.evidence.project.omitted if o.name not in tried)]

    def unchecked(self) -> Iterator[Unchecked]:
        for omitted in self.omitted:
            if omitted.is_unchecked or (omitted.lacks_package and self.needing(omitted)):
                yield Unchecked(f"the option {label_of(omitted)}", omitted.why, pending=omitted.pending)

    def needing(self, omitted: OmittedOption) -> list[Block]:
        """The GPU code that no configuration compiles, and that tests a macro which the option may define."""
        if not self._unentered:
            return []
        words = {omitted.name}.union(*(_guarded_by(omitted.name, text) for text in self._build_files))
        return [block for block, tested in self._unentered.items() if not words.isdisjoint(tested)]

    @cached_property
    def _build_files(self) -> list[str]:
        texts = texts_of(self.run.inference.tree.checkout)
        return [text.decode("latin-1") for name, text in texts if not SOURCE.search(name)]

    @cached_property
    def _unentered(self) -> dict[Block, set[str]]:
        sources = self.run.evidence.preprocessed.unit_sources.values()
        of_gpu = {file for source in sources if source.has_device_code for file in source.own_files}
        found = {}
        for block, reach in self.blocks.items():
            is_outermost = (
                block.parent and not reach.present.satisfiable() and self.blocks[block.parent].present.satisfiable()
            )
            if is_outermost and block.file in of_gpu:
                words = {word for branch in block.siblings if branch.guard for word in WORD.findall(branch.guard.text)}
                found[block] = {
                    w for w in words if not (w.isdigit() or w == "NDEBUG" or SET_BY_OTHER_TOOLS.fullmatch(w))
                }
        return found


def _guarded_by(option: str, text: str) -> Iterator[str]:
    """The words of the lines of a build file that name an option, and of the blocks that those lines open."""
    named = re.compile(rf"(?<![\w-]){re.escape(option)}\b|\b{re.escape(option.replace('-', '_'))}\b")
    lines = [line.partition("#")[0] for line in text.split("\n")] if named.search(text) else []
    for start in (at for at, line in enumerate(lines) if named.search(line)):
        indent, depth = len(lines[start]) - len(lines[start].lstrip()), 0
        is_python = lines[start].rstrip().endswith(":")
        for at, line in enumerate(lines[start:]):
            if is_python and at and line[: indent + 1].strip():
                break
            yield from re.findall(r"(?:-D)?(\w+)", line)
            depth += bool(_OPENS.match(line) or (not at and re.match(r"\s*else", line))) - bool(_CLOSES.match(line))
            if depth <= 0 and not is_python:
                break


class Values:
    """The values of the axes, by how far the run got in their configurations."""

    def __init__(self, run: Run, units: Mapping[Target, Reach], gaps: Sequence[UncheckedRegion]) -> None:
        """`gaps` are those that the settings do not accept."""
        self.run, self.space, self.gaps = run, run.evidence.space, gaps
        self.asked, self.seen, self.pending = (
            self.space.any({getattr(reach, part) for reach in units.values()}) for part in ("asked", "seen", "pending")
        )
        self.present = self.space.any({reach.present for reach in units.values()})
        self._is_open = self.space.any(gap.when for gap in gaps)

    def _entry(self, cells: Sequence[Cond]) -> Entry:
        """For values that are all in the space."""
        cells = [cell & self.space.universe for cell in cells]
        is_seen = all((cell & self.seen).satisfiable() for cell in cells)
        for cell in cells:
            if gap := next(
                (gap for gap in self.gaps if implies(cell, gap.when) and gap.when != self.space.universe), None
            ):
                return Entry("unchecked", gap.why, is_seen)
        where = self.space.any(cells)
        if not (where & self.present).satisfiable():
            return Entry("unchecked", IN_A_GAP) if implies(where, self._is_open) else Entry("excluded", _OUTSIDE)
        if not (where & self.asked).satisfiable():
            return Entry("excluded", NOT_ASKED)
        return (
            Entry("unchecked", NO_TIME, is_seen)
            if (where & self.pending).satisfiable()
            else Entry("checked", "", is_seen)
        )

    def options(self) -> Iterator[tuple[str, Entry]]:
        space = self.space
        for at in range(ARCH + 1, len(space.axes)):
            axis, values = space.axes[at], space.values_in(space.universe, at)
            named = (gap for gap in self.gaps if gap.what == f"the option {axis.setting}")
            if gap := next(named, None):
                yield axis.name, Entry("unchecked", gap.why)
            else:
                yield axis.name, self._entry([space.cells[at][value] for value in values])
            if len(values) < len(axis.keys):
                left_out = (key for value, key in enumerate(axis.keys) if value not in values)
                yield from ((f"{axis.name}={key}", Entry("excluded", _OUTSIDE)) for key in left_out)

    def archs(self) -> Iterator[tuple[str, Entry]]:
        space, given = self.space, dict[frozenset[str], Cond]()
        for case in {case for unit in self.run.evidence.project.units if unit.checked for case in unit.cases}:
            unite(given, archs_in(case.command.argv), case.when)
        for key, cell in zip(space.axes[ARCH].keys, space.cells[ARCH], strict=True):
            if not (cell & space.universe).satisfiable():
                yield key, Entry("excluded", _OUTSIDE)
                continue
            entry, wanted = (
                self._entry([cell]),
                {member.rstrip("af").partition(":")[0] for member in names.arch_members(key)},
            )
            found = {
                arch.rstrip("af") for archs, when in given.items() if (when & cell).satisfiable() for arch in archs
            }
            is_unused = entry.state == "checked" and not wanted <= found
            yield key, Entry("excluded", "the build gives this architecture to no file") if is_unused else entry
