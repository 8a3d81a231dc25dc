"""Read every unit, and work out which configurations give it the same input.

A unit's splitters are the conditions on which its input depends: where each block of code is active, where a directive
is in error, and where a macro that the code expands gets each definition. Configurations that agree on all of them, and
get the same tools and flags, are one class. What the walk cannot model splits the classes on every flag.
"""

import gc
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

from everybuild.errors import Unavailable
from everybuild.model import Events, Project, Target
from everybuild.preprocessor.arithmetic import Unmodelled
from everybuild.preprocessor.oracle import Oracle
from everybuild.preprocessor.passes import Passes, passes_of
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.preprocessor.search import SourceFiles
from everybuild.preprocessor.summary import Inclusion, Summary
from everybuild.preprocessor.uses import MacroUses
from everybuild.preprocessor.walk import Walker
from everybuild.space import Cond, unite
from everybuild.store import Damaged
from everybuild.toolchains.services import Services

_HIDDEN_DIRECTIVES = ("push_macro", "pop_macro")
"""In code, these can only be the operand of a `_Pragma`, which changes macros where the walk does not look."""
_RECURSION_LIMIT = 5000


@dataclass(frozen=True)
class Needs:
    symbolic: bool = True
    """Without it, every distinct command line is a class: the reference for testing the classes."""
    classes: bool = True
    """False if nothing will be built."""
    sources: frozenset[str] = frozenset()
    """If some are given, and each is a unit's, no other unit is read."""


WHOLE = Needs()


@dataclass(eq=False)
class UnitSource:
    unit: Target
    contexts: tuple[Cond, ...]
    splitters: tuple[Cond, ...] = ()
    regions: tuple[Cond, ...] = ()
    """The conditions of the project's own blocks of code, in the host pass and in the device passes."""
    summaries: tuple[Summary, ...] = ()
    walker: Walker | None = None
    passes: Passes | None = None
    has_device_code: bool = True
    problem: str = ""
    """Why it could not be walked."""

    @property
    def refusal(self) -> str:
        return f"it was not read, since {self.problem}: change that, or leave the file out of the build"

    @cached_property
    def blocks(self) -> dict[Block, Cond]:
        """Each block that is ever entered, with its presence condition."""
        blocks: dict[Block, Cond] = {}
        for summary in self.summaries:
            for block, where in summary.blocks:
                unite(blocks, block, where)
        return blocks

    @cached_property
    def own_files(self) -> list[SourceFile]:
        return list(dict.fromkeys(file for summary in self.summaries for file in _digest(summary).own_files))

    @property
    def inclusions(self) -> Iterator[Inclusion]:
        return (inclusion for summary in self.summaries for inclusion in summary.inclusions)


class _Digest:
    """What the classes need of one summary, without its descendants."""

    def __init__(self, summary: Summary) -> None:
        self.code: defaultdict[Cond, list[Block]] = defaultdict(list)
        self.changes: defaultdict[Cond, list[Block]] = defaultdict(list)
        for block, where in summary.blocks:
            if block.texts:
                self.code[where].append(block)
            if block.changes:
                self.changes[where].append(block)
        own = self.own_blocks = [(block, where) for block, where in summary.blocks if block.file.name]
        self.own_inclusions = [inclusion for inclusion in summary.inclusions if inclusion.block.file.name]
        self.own_files = list(dict.fromkeys(block.file for block, _ in own))
        self.own_branches = list(dict.fromkeys(where for _, where in own))
        self.own_code = list(dict.fromkeys(where for block, where in own if block.texts))


def _digest(summary: Summary) -> _Digest:
    if not isinstance(summary.digest, _Digest):
        summary.digest = _Digest(summary)
    return summary.digest


def own_parts(unit_sources: Iterable[UnitSource]) -> Iterator[tuple[list[tuple[Block, Cond]], list[Inclusion]]]:
    """The blocks and the #includes of the project's own files. What several units share is given once."""
    summaries = dict.fromkeys(summary for unit_source in unit_sources for summary in unit_source.summaries)
    return ((digest.own_blocks, digest.own_inclusions) for digest in map(_digest, summaries))


@contextmanager
def deep_work() -> Iterator[None]:
    """Reading source makes millions of objects and no garbage, and recurses for each nested include, #if and block."""
    collecting, limit = gc.isenabled(), sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.freeze()  # with the next line: what the walk made counts as old, and is not searched for garbage
            gc.unfreeze()
            gc.enable()


class Preprocessed:
    def __init__(self, project: Project, services: Services, events: Events, needs: Needs = WHOLE) -> None:
        self.project, self.space, self.services = project, project.space, services
        self.symbolic, self._splits = needs.symbolic, needs.classes
        self.library = SourceFiles(project.root, services.toolbox.files.store)
        self.unit_sources: dict[str, UnitSource] = {}
        self.oracle = Oracle(services.toolbox.files.store)
        self._passes: dict[object, Passes] = {}
        self._walkers: dict[object, Walker] = {}
        self._in_passes = cache(self._in_each_pass)
        walked: dict[UnitSource, Passes] = {}
        is_partial = bool(needs.sources) and needs.sources <= {os.path.normpath(unit.label) for unit in project.units}
        with deep_work():
            for number, unit in enumerate(project.units):
                events.status(f"reading {unit.label} ({number + 1} of {len(project.units)})")
                services.toolbox.processes.raise_if_stopped()
                self.unit_sources[unit.name] = unit_source = UnitSource(unit, ())
                if is_partial and os.path.normpath(unit.label) not in needs.sources:
                    unit_source.problem = "it was not asked for"
                    continue
                try:
                    walked[unit_source] = self._walk(unit_source)
                except (Unmodelled, Unavailable, Damaged, OSError, RecursionError) as error:
                    unit_source.problem = str(error)
                self.space.make_room()
            self._split(walked)
        for unit_source in self.unit_sources.values():
            if unit_source.problem or not (needs.symbolic and needs.classes):
                self._distrust(unit_source)

    def _distrust(self, unit_source: UnitSource) -> None:
        unit_source.contexts = tuple(case.when for case in unit_source.unit.cases)
        switches = (*self.project.switches, *unit_source.unit.switches)
        unit_source.splitters = _distinct([*(when for when, _ in switches), *unit_source.unit.splitters])

    def _walk(self, unit_source: UnitSource) -> Passes:
        unit = unit_source.unit
        source = unit.source or ""
        key = (unit.cases, unit.switches, os.path.splitext(source)[1])
        if (passes := self._passes.get(key)) is None:
            passes = self._passes[key] = passes_of(*key, self.project, self.services, self.library.macros)
        shared = (passes.paths, tuple((preprocessor.answers_key, where) for preprocessor, where in passes.oracles))
        if (walker := self._walkers.get(shared)) is None:
            walker = self._walkers[shared] = Walker(self.space, passes, self.library, self.oracle)
        unit_source.summaries = tuple(walker.walk(source, passes).with_descendants())
        unit_source.walker, unit_source.passes, unit_source.contexts = walker, passes, passes.contexts
        unit_source.has_device_code = passes.count > 1 or not passes.whole.satisfiable()
        return passes

    def _split(self, walked: dict[UnitSource, Passes]) -> None:
        tells = {id(passes): _Distinguishes(self, passes) for passes in walked.values()}
        found = {
            unit_source: self._conditions(unit_source, passes, tells[id(passes)]) if self._splits else ([], [])
            for unit_source, passes in walked.items()
        }
        watched = {name for _, varying in found.values() for name, _ in varying}
        summaries = {summary for unit_source in walked for summary in unit_source.summaries}
        own = {
            change.text
            for summary in summaries
            for block, _ in summary.blocks
            if block.file.name
            for change in block.changes
        }
        uses = MacroUses(self.library.macros, [*watched, *_HIDDEN_DIRECTIVES], own)
        used_in = {summary: _uses_of(summary, uses, everywhere=bool(watched)) for summary in summaries}
        for unit_source, (conditions, varying) in found.items():
            passes = walked[unit_source]
            used: dict[str, Cond] = {}
            for summary in unit_source.summaries:
                for name, where in used_in[summary].items():
                    unite(used, name, where)
            if used.keys() & _HIDDEN_DIRECTIVES:
                unit_source.problem = "it changes a macro with _Pragma"
            conditions += [where & used[name] for name, where in varying if name in used]
            telling = filter(tells[id(passes)], conditions)
            in_passes = (part for where in telling for part in self._in_passes(where, passes.count))
            unit_source.splitters = _distinct([*in_passes, *unit_source.unit.splitters])
            own_code = _distinct(where for summary in unit_source.summaries for where in _digest(summary).own_code)
            unit_source.regions = _distinct(part for where in own_code for part in self.space.sides(where))

    def _conditions(
        self, unit_source: UnitSource, passes: Passes, tells: "_Distinguishes"
    ) -> tuple[list[Cond], list[tuple[str, Cond]]]:
        """The conditions that split in any case, and the definitions that do only if code expands their macro."""
        conditions = dict.fromkeys(passes.clashes)
        for summary in unit_source.summaries:
            conditions.update(dict.fromkeys([*_digest(summary).code, *summary.verdicts]))
            if passes.strict:
                conditions.update(dict.fromkeys([*_digest(summary).own_branches, *(u[2] for u in summary.undefined)]))
        varying = {(name, where): None for name, where in passes.defines if tells(where)}
        for summary in unit_source.summaries:
            for where, blocks in _digest(summary).changes.items():
                if where not in conditions and tells(where):
                    varying.update({(change.text, where): None for block in blocks for change in block.changes})
        return list(conditions), list(varying)

    def _in_each_pass(self, where: Cond, count: int) -> list[Cond]:
        return [self.space.in_pass(where, number) for number in range(count)]


class _Distinguishes:
    """Whether a condition may tell apart configurations that get the same tools and flags."""

    def __init__(self, preprocessed: Preprocessed, passes: Passes) -> None:
        space = self.space = preprocessed.space
        self.whole = passes.whole
        self.free = [
            at for at in range(len(space.axes)) if any(len(space.values_in(c, at)) > 1 for c in passes.contexts)
        ]
        self._known: dict[Cond, bool] = {}

    def __call__(self, where: Cond) -> bool:
        if where not in self._known:
            self._known[where] = self.space.forget(where, self.free) & self.whole != where
        return self._known[where]


def _uses_of(summary: Summary, uses: MacroUses, everywhere: bool) -> dict[str, Cond]:
    used: dict[str, Cond] = {}
    for where, blocks in _digest(summary).code.items():
        own = {name for block in blocks if block.file.name for name in uses.spelled_in(block)}
        others = {name for block in blocks if everywhere for name in uses.in_block(block)}
        for name in own | others.difference(_HIDDEN_DIRECTIVES):
            unite(used, name, where)
    return used


def _distinct(conditions: Iterable[Cond]) -> tuple[Cond, ...]:
    return tuple(condition for condition in dict.fromkeys(conditions) if condition.satisfiable())
