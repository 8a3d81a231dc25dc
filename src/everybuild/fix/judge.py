"""Whether an edit holds: its finding is gone, and nothing new fails or goes unchecked."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from everybuild.diagnose.locate import SYMBOL_KINDS
from everybuild.fix.draft import Draft, is_inside
from everybuild.fix.faults import Fault
from everybuild.fix.trials import TrialState
from everybuild.model import Finding, Location, Note, Phase
from everybuild.rules.prediction import Prediction
from everybuild.space import Cond, format_condition, implies

Identity = tuple[object, ...]


class Rejected(Exception):
    def __init__(self, why: str, uncovers: bool = False) -> None:
        self.why = why
        self.uncovers = uncovers
        """It gets past its finding, and meets another only where that was."""


def identity(draft: Draft, finding: Finding) -> Identity:
    """The same for a finding before and after an edit to other lines."""
    return finding.kind, finding.subject * (finding.kind in SYMBOL_KINDS), *_anchor(draft, finding.location)


def _anchor(draft: Draft, place: Location | Note) -> Identity:
    if not is_inside(draft.root, place.file):
        return place.file, place.line
    text = draft.line(place.file, place.line)
    return place.file, text, draft.lines(place.file)[: place.line].count(text)


def uncovered(finding: Finding) -> Rejected:
    place = f"{finding.location.file}:{finding.location.line}"
    return Rejected(f"then {place} fails, as numbered after the edit: {finding.message}", uncovers=True)


@dataclass(frozen=True)
class Judge:
    start: TrialState
    """Before this edit, and before those whose hidden faults it mends."""
    mending: Set[Identity]
    draft: Draft

    def foresee(self, fault: Fault, before: Prediction, after: Prediction) -> None:
        """Spare the compiler an edit that the rules can already fault."""
        foreseen = {_anchor(fault.draft, suspect.at) for suspect in fault.suspects if suspect.sure}
        known = {(predicted.first.kind, predicted.first.subject) for predicted in before.sure}
        own = _anchor(fault.draft, fault.finding.location)
        for predicted in after.sure:
            first, places = predicted.first, {_anchor(self.draft, suspect.at) for suspect in predicted.members}
            if first.kind == fault.kind and own in foreseen & places and (predicted.when & fault.fails).satisfiable():
                raise Rejected("the error is predicted to stay")
            broken = predicted.when & fault.space.universe & ~self.start.failing
            if (first.kind, first.subject) not in known and broken.satisfiable():
                raise Rejected(f"it is predicted to break {format_condition(fault.space, broken)}: {first.message}")

    def fresh(self, findings: Sequence[Finding]) -> list[Finding]:
        """Those that were not there before."""
        if any(identity(self.draft, finding) in self.mending for finding in findings):
            raise Rejected("the error stays")
        known = {identity(self.start.draft, finding) for finding in self.start.report.findings}
        return [finding for finding in findings if identity(self.draft, finding) not in known]

    def require_no_harm(self, after: TrialState) -> None:
        space, start = after.evidence.space, self.start
        vague = {identity(start.draft, finding) for finding in start.report.findings if finding.extent != "proven"}
        for fault in after.faults:
            seen = (
                space.any(failed_stage.task.when for failed_stage in fault.failed_stages)
                if fault.failed_stages
                else fault.fails
            )
            broken = seen & space.universe & ~start.failing
            if broken.satisfiable() and identity(self.draft, fault.finding) not in vague:
                raise Rejected(f"it breaks {format_condition(space, broken)}: {fault.finding.message}")
        for task in dict.fromkeys(failed_stage.task for failed_stage in after.evidence.failed_stages):
            if (broken := task.when & space.universe & self._built(task.target.name)).satisfiable():
                raise Rejected(f"it breaks {task.target.label} when {format_condition(space, broken)}")
        for gap in after.evidence.gaps:
            before = space.any(old.when for old in start.evidence.gaps if old.what == gap.what)
            if not implies(gap.when & space.universe, before):
                raise Rejected(f"then {gap.what} cannot be checked: {gap.why}")

    def _built(self, name: str) -> Cond:
        """Where a target was seen to build. What fails there now was not hidden, even if something else failed."""
        evidence = self.start.evidence
        if not (target := evidence.classes.project.targets.get(name)):
            return evidence.space.false
        failed = evidence.space.any(seen.task.when for seen in evidence.failed_stages if seen.task.target is target)
        return evidence.reached(target, Phase.LINK) & ~failed
