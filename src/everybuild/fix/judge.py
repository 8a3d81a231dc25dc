"""Decide whether an edit holds: its finding is gone, nothing new fails or is unchecked, and the passes agree."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from everybuild.diagnose.locate import SYMBOL_KINDS
from everybuild.errors import Unavailable
from everybuild.fix.draft import Draft, is_inside
from everybuild.fix.faults import Fault
from everybuild.fix.trials import Trial, TrialState
from everybuild.model import Finding, Location, Note, Phase
from everybuild.model.places import in_project, resolved
from everybuild.model.repair import Attempt
from everybuild.outline import Outline
from everybuild.outline.agreement import PassComparison
from everybuild.outline.skim import Skimmer
from everybuild.outline.tokens import Origin, Tokens
from everybuild.outline.variants import respelled
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.macros import TOKEN, Macros
from everybuild.preprocessor.scan import SourceFile
from everybuild.preprocessor.units import deep_work
from everybuild.rules.prediction import Prediction
from everybuild.run.compiles import Compile
from everybuild.space import Cond, Config, format_condition, implies
from everybuild.store import Damaged

Identity = tuple[object, ...]
Aims = frozenset[Identity]
"""The findings that an edit must remove: its own, and those that hid it."""
_MARKER = re.compile(r'^# \d+ "(.*)".*', re.M)
_SPACE = re.compile(r"__attribute__\s*\(\s*\(\s*(global|device|host|constant|managed|shared)\s*\)\s*\)")

UnitConfig = tuple[str, Config]
"""A unit's name, and a configuration."""


class Rejected(Exception):
    """An edit does not hold. `why` is shown to the user."""

    def __init__(self, why: str, uncovers: bool = False) -> None:
        self.why = why
        self.uncovers = uncovers
        """The edit removes its finding, but another error appears, only where that one was."""


def identity(draft: Draft, finding: Finding) -> Identity:
    """A key for a finding that stays the same when other lines are edited."""
    if finding.kind == "unsupported-arch" and finding.subject:  # an edit keeps the old list for the old toolkits
        return finding.kind, finding.subject, finding.location.file
    return finding.kind, finding.subject if finding.kind in SYMBOL_KINDS else "", *_anchor(draft, finding.location)


def _anchor(draft: Draft, place: Location | Note) -> Identity:
    if not is_inside(draft.root, place.file):
        return place.file, place.line
    text = draft.line(place.file, place.line)
    return place.file, text, draft.lines(place.file)[: place.line].count(text)


def uncovered(finding: Finding, tried: Sequence[Attempt] = ()) -> Rejected:
    """`tried` are the edits for that finding in turn."""
    place = f"{finding.location.file}:{finding.location.line}"
    further = f". Also tried: {tried[-1].edit}; but {tried[-1].why_not}" if tried else ""
    return Rejected(f"then {place} fails (line number after the edit): {finding.message}{further}", uncovers=True)


@dataclass(frozen=True)
class Judge:
    """Compares the results of a draft with those from before, and raises `Rejected`."""

    start: TrialState
    """The state before this edit, and before the edits that uncovered its fault."""
    aims: Aims
    draft: Draft

    def require_no_predicted_error(self, fault: Fault, before: Prediction, after: Prediction) -> None:
        """Reject an edit without compiling it, if the rules predict that it fails."""
        expected = {_anchor(fault.draft, suspect.at) for suspect in fault.suspects if suspect.sure}
        known = {(predicted.first.kind, predicted.first.subject) for predicted in before.sure}
        own = _anchor(fault.draft, fault.finding.location)
        for predicted in after.sure:
            first, places = predicted.first, {_anchor(self.draft, suspect.at) for suspect in predicted.members}
            if first.kind == fault.kind and own in expected & places and (predicted.when & fault.fails).satisfiable():
                raise Rejected("the error is predicted to remain")
            broken = predicted.when & fault.space.universe & ~self.start.failing
            if (first.kind, first.subject) not in known and broken.satisfiable():
                when = format_condition(fault.space, broken)
                raise Rejected(f"it is predicted to break the build when {when}: {first.message}")

    def fresh(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings that are new. Rejects the edit if one of its aims remains."""
        if any(identity(self.draft, finding) in self.aims for finding in findings):
            raise Rejected("the error remains")
        known = {identity(self.start.draft, finding) for finding in self.start.report.findings}
        return [finding for finding in findings if identity(self.draft, finding) not in known]

    def require_no_harm(self, after: TrialState) -> None:
        space, start = after.evidence.space, self.start
        vague = {identity(start.draft, finding) for finding in start.report.findings if finding.extent != "proven"}
        for fault in after.faults:
            seen = space.any(stage.task.when for stage in fault.failed_stages) if fault.failed_stages else fault.fails
            broken = seen & space.universe & ~start.failing
            if broken.satisfiable() and identity(self.draft, fault.finding) not in vague:
                raise Rejected(f"it breaks the build when {format_condition(space, broken)}: {fault.finding.message}")
        for task in dict.fromkeys(stage.task for stage in after.evidence.failed_stages):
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


def disagreements(trial: Trial, samples: Iterable[UnitConfig]) -> dict[UnitConfig, set[str]]:
    """What the passes disagree on, for each sample that has several and gets through the preprocessor."""
    try:
        with deep_work():
            return {sample: found for sample in samples if (found := _of_unit(trial, *sample)) is not None}
    except (Unmodelled, Damaged, RecursionError, LookupError) as error:
        raise Unavailable(f"its host and device passes cannot be compared: {error}") from error


def _of_unit(trial: Trial, name: str, config: Config) -> set[str] | None:
    classes = trial.classes
    space, unit = classes.space, classes.project.targets.get(name)
    if not unit or not unit.source or not (unit.when & space.point(config)).satisfiable():
        return None
    if (passes := classes.preprocessed.unit_sources[name].passes) and passes.count == 1:
        return None
    job = classes.job(classes.task_at(unit, config))
    texts = Compile(job, trial.builder.services, trial.builder.steps).preprocessed()
    texts.sort(key=lambda made: made[0].device)
    if not texts or texts[0][0].device:
        return None
    outlines = [_outline(text, job.command.cwd, one) for (_, text), one in zip(texts, space.passes, strict=False)]
    whole = space.any(space.passes[: len(outlines)])
    return set(PassComparison(space, whole, lambda name: outlines).disagreements(outlines))


def _outline(preprocessed: bytes, cwd: str, when: Cond) -> Outline:
    """The outline of the project's own code. The toolkit's headers differ between the passes by design."""
    parts = _MARKER.split(preprocessed.decode("latin-1"))
    files = zip(parts[1::2], parts[2::2], strict=True)
    own = "".join(text for path, text in files if in_project(resolved(path, cwd)))
    words = TOKEN.findall(_SPACE.sub(r" __\1__ ", re.sub(r"(?m)^\s*#.*", "", own)))
    outline = Outline(SourceFile("", None, b"", Macros()))
    Skimmer(Tokens(*respelled(words, [Origin(at, when) for at in range(len(words))])), outline).skim()
    return outline
