"""Findings, with all that the edit modules need to know about them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from everybuild.diagnose import Evidence
from everybuild.diagnose.causes import causes_of
from everybuild.diagnose.evidence import FailedStage
from everybuild.fix.draft import Draft
from everybuild.migrations import Migration, known_migrations
from everybuild.model import Finding, Location, Note, Phase
from everybuild.model.kinds import FAULT_KINDS
from everybuild.model.report import DeclaredHere, OtherDeclaration
from everybuild.outline import Declaration, UnitSymbols
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.rules import Context, Suspect
from everybuild.rules.prediction import Prediction
from everybuild.rules.rivals import Rivals, rivals
from everybuild.space import Cond, Space, ToolchainId, implies
from everybuild.space.reading import from_boxes
from everybuild.toolchains.kinds import base_name

CLASHES = tuple(name for name, kind in FAULT_KINDS.items() if kind.has_two_sides)
_MAX_SITES = 24
_MAX_VIEWS = 6


@dataclass(frozen=True)
class EditSite:
    """A line of the project's source, and the name that an error there is about."""

    file: SourceFile
    line: int
    subject: str = ""

    @property
    def name(self) -> str:
        return self.file.name or ""

    @property
    def block(self) -> Block:
        return self.file.body.inner(self.line)

    @property
    def code(self) -> str:
        return "".join(self.file.lines[self.line - 1 : self.line])

    @property
    def is_include(self) -> bool:
        return re.match(r"\s*#\s*include", self.code) is not None

    def __str__(self) -> str:
        return f"{self.name}:{self.line}"


class Arrival(NamedTuple):
    """The oldest toolkit that is known to define something, and the version of the newest that is known not to."""

    toolkit: ToolchainId
    last_without: tuple[int, ...]


@dataclass(eq=False)
class Fault:
    """A finding, with its places, the passes that fail, and the preprocessed source."""

    finding: Finding
    context: Context
    draft: Draft
    fails: Cond
    """The configurations that fail, whatever the pass."""
    failed_stages: list[FailedStage]
    suspects: list[Suspect]
    places: list[tuple[Location | Note, str]]
    """Each place and subject, also of other findings of this kind and condition, since one edit may fix them all."""
    own_places: int = 0
    """How many of them are this finding's."""
    arrival: Arrival | None = None
    """For a polyfill: what toolkits outside the space have shown."""

    @property
    def space(self) -> Space:
        return self.context.space

    @property
    def kind(self) -> str:
        return self.finding.kind

    @property
    def migration(self) -> Migration | None:
        name = self.finding.migration.name if self.finding.migration else ""
        return next((each for each in known_migrations() if each.name == name), None)

    def site(self, place: Location | Note, subject: str = "") -> EditSite | None:
        file = self.context.preprocessed.library.known(str(self.context.project.root / place.file))
        return EditSite(file, place.line, base_name(subject)) if file and file.name else None

    @cached_property
    def sites(self) -> list[EditSite]:
        """The places that can be edited, with the finding's own first."""
        sites: dict[tuple[SourceFile, int], EditSite] = {}
        for site in (self.site(*place) for place in self.places):
            if site and self.views(site.file):
                sites.setdefault((site.file, site.line), site)
        return list(sites.values())[:_MAX_SITES]

    @cached_property
    def surely(self) -> Cond:
        """The passes that fail, as far as that is known."""
        return self._passes[0]

    @cached_property
    def perhaps(self) -> Cond:
        """The passes that are not known to succeed."""
        return self._passes[1]

    @cached_property
    def _passes(self) -> tuple[Cond, Cond]:
        """`surely` and `perhaps`. A tool's error only tells host from device; a prediction gives the exact pass."""
        space, host = self.space, self.space.passes[0]
        if any(stage.failure.phase == Phase.LINK for stage in self.failed_stages):
            return self.fails, self.fails
        predicted = space.any(suspect.when for suspect in self.suspects) & self.fails
        seen = space.any(~host if stage.failure.device else host for stage in self.failed_stages)
        if implies(self.fails, space.in_any_pass(predicted)):
            return predicted, predicted | (self.fails & seen if not (predicted & seen).satisfiable() else space.false)
        return self.fails & seen, self.fails

    @cached_property
    def _all_views(self) -> list[UnitSymbols]:
        failing = {stage.task.target for stage in self.failed_stages} | {s.target for s in self.suspects}
        return sorted(self.context.symbol_index.views.values(), key=lambda view: view.unit not in failing)

    def views(self, file: SourceFile) -> list[UnitSymbols]:
        """A few units that read a file, each with other flags or in another way; first those that fail."""
        distinct: dict[object, UnitSymbols] = {}
        for view in self._all_views:
            if file in view.unit_source.own_files and len(distinct) < _MAX_VIEWS:
                distinct.setdefault((id(view.passes), tuple(view.blocks(file).items())), view)
        return list(distinct.values())

    def within(self, view: UnitSymbols, block: Block) -> Cond:
        """Where one unit compiles a block."""
        return view.unit_source.blocks.get(block, self.space.false) & self.space.universe

    def presence(self, block: Block) -> Cond:
        return self.space.any(self.within(view, block) for view in self.views(block.file))

    def view(self, site: EditSite) -> UnitSymbols:
        """A unit that has the site where it fails, if there is one."""
        views = self.views(site.file)
        return next((v for v in views if (self.within(v, site.block) & self.fails).satisfiable()), views[0])

    def declarations(self, name: str) -> list[tuple[EditSite, Declaration]]:
        """The project's declarations of a name, in all units that are checked."""
        outlines = (outline for view in self.context.views for outline in view.outlines)
        found = {
            (outline.file, declaration.line, declaration.template_arguments): declaration
            for outline in dict.fromkeys(outlines)
            for declaration in outline.by_name.get(name, ())
            if declaration.sort != "vague"
        }
        return [(EditSite(file, line, name), declaration) for (file, line, _), declaration in found.items()]

    def is_source(self, file: SourceFile) -> bool:
        return any(unit.label == file.name for unit in self.context.project.units)


def condition_of(space: Space, finding: Finding) -> Cond:
    return space.universe & from_boxes(space, finding.fails_in)


def faults_of(findings: Sequence[Finding], evidence: Evidence, prediction: Prediction, draft: Draft) -> list[Fault]:
    context = prediction.context
    assert context
    causes, faults = causes_of(evidence), []
    for finding in findings:
        at, fails = (finding.location.file, finding.location.line), condition_of(evidence.space, finding)
        own = [c for c in causes if any((e.at.file, e.at.line, e.kind) == (*at, finding.kind) for _, e in c.seen)]
        own = [cause for cause in own if implies(cause.when & evidence.space.universe, fails)]
        errors = [error for cause in own for error in (*(e for _, e in cause.seen), *cause.followers)]
        places: list[tuple[Location | Note, str]] = [(finding.location, finding.subject)]
        places += [(error.at, error.subject) for error in errors if error.placed and error.kind == finding.kind]
        lines = {(place.file, place.line) for place, _ in places}
        groups = [cause.members for cause in (*prediction.sure, *prediction.unsure) if cause.first.kind == finding.kind]
        suspects = [s for group in groups if any((s.at.file, s.at.line) in lines for s in group) for s in group]
        suspects = [suspect for suspect in suspects if (suspect.when & fails).satisfiable()]
        places += [(suspect.at, suspect.subject) for suspect in suspects if suspect.sure]
        failed_stages = list(dict.fromkeys(stage for cause in own for stage, _ in cause.seen))
        faults.append(Fault(finding, context, draft, fails, failed_stages, suspects, places, len(places)))
    shared = {fault: list(fault.places) for fault in faults}
    for fault in faults:
        alike = (other for other in faults if (other.kind, other.fails) == (fault.kind, fault.fails))
        fault.places += [place for other in alike if other is not fault for place in shared[other]]
    return faults


def clashes(fault: Fault, sites: Sequence[EditSite]) -> list[Rivals]:
    """The pairs of declarations that meet where the fault is, with one of them at one of the sites."""
    lines = {(site.file, site.line) for site in sites}
    pairs = [
        pair
        for pair in rivals(fault.context)
        if (pair.when & fault.fails).satisfiable()
        and any((side.outline.file, side.declaration.line) in lines for side in pair[:2])
    ]
    alike = [p for p in pairs if p.first.declaration.parameters == p.second.declaration.parameters]
    return alike or pairs


def other_sites(fault: Fault) -> list[EditSite]:
    """The project's declarations with which the fault's sites clash."""
    wanted = fault.kind == "redefinition"
    sides = (side for pair in clashes(fault, fault.sites) for side in (pair.first, pair.second))
    found = [
        EditSite(side.outline.file, side.declaration.line, side.declaration.name)
        for side in sides
        if side.outline.file.name and (side.declaration.defines or not wanted)
    ]
    told = (note for note in fault.finding.related if isinstance(note, OtherDeclaration | DeclaredHere))
    found = found or [site for note in told if (site := fault.site(note, fault.finding.subject))]
    own = {(site.file, site.line) for site in fault.sites}
    return [site for site in dict.fromkeys(found) if (site.file, site.line) not in own and fault.views(site.file)]
