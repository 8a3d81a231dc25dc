"""Make the report from whatever stages of the pipeline have finished."""

import dataclasses
from dataclasses import dataclass, field

from msgspec.structs import replace

from everybuild.diagnose import findings_of
from everybuild.diagnose.order import ordered
from everybuild.engine.doubts import without_doubtful
from everybuild.engine.early import EarlyStart
from everybuild.engine.executor import Executor
from everybuild.engine.planning import PlannedWork
from everybuild.engine.scope import Scope, Selection
from everybuild.engine.session import Session
from everybuild.ledger import Asked, Ledger, Run, ledger_of
from everybuild.ledger.gaps import sorted_out, unchecked_of
from everybuild.model import Finding, Plan, Report, Work
from everybuild.model.report import Depth, Ending
from everybuild.rules.prediction import NO_PREDICTION, Prediction
from everybuild.space import Space, Value

_NO_PLAN = Plan(units=0, matrix_compiles=0, compiles=0, links=0, truncated=True, estimated_seconds=0, runs={})


@dataclass
class Progress:
    """The value of each stage of the pipeline that has finished."""

    session: Session | None = None
    scope: Scope = field(default_factory=Scope)
    prediction: Prediction = NO_PREDICTION
    work: PlannedWork | None = None
    executor: Executor | None = None
    early: EarlyStart | None = None
    selection: Selection | None = None
    """None if the run is not answerable for any part of the project, as in `explain`."""
    ledger: Ledger | None = None
    """That of the last report."""


def report_of(progress: Progress, depth: Depth, stopped: Ending, seconds: float) -> Report:
    session, scope, work, executor = progress.session, progress.scope, progress.work, progress.executor
    report = Report(
        depth=depth, configurations=0, axes={}, complete=False, stopped=stopped, findings=(), unchecked=(),
        notes=("the run ended while the space was being worked out",), plan=_NO_PLAN, work=Work.none(seconds),
    )  # fmt: skip
    if not session:
        return report
    space, gaps, notes, findings = session.matrix.space, session.matrix.gaps, session.notes, list[Finding]()
    if executor:
        project, report = executor.classes.project, replace(report, work=executor.work(report.work.seconds))
        report = replace(report, rounds=executor.rounds.counts() if executor.rounds else ())
        gaps = (*executor.evidence.gaps, *project.surprises)
        notes += (*project.notes, *scope.notes, *(work.notes if work else ()), *executor.scheduler.notes)
    if early := progress.early:  # what the plan found in the cache was made in this run
        runs, hits = report.work.compiler_runs + early.runs, max(report.work.cache_hits - early.runs, 0)
        report = replace(report, work=replace(report.work, compiler_runs=runs, cache_hits=hits))
    if executor and stopped != "dry-run":
        findings = findings_of(session.services, executor.evidence, progress.prediction.sure, depth != "predict")
        # The build files are read for the whole space, so their errors are met whatever the change is.
        findings = [finding for finding in findings if finding.units or finding.location not in scope.old_failures]
        findings, doubts = without_doubtful(findings, session, executor.classes.project)
        gaps = (*gaps, *doubts)
    if session.settings.is_open and "arch" not in session.settings.overridden:
        findings, gathered = ordered(findings, space, session.inference.own_archs)
        report = replace(report, gathered=tuple(gathered))
    if executor and (selection := progress.selection):
        unfinished = executor.unfinished() if stopped else ()
        run = Run(session.inference, _asked(session, scope, selection), depth, executor.evidence, findings, unfinished)
        if work and not stopped and not selection.is_shard:
            run = dataclasses.replace(run, uninstantiated=work.planner.instances.never_used())
        progress.ledger = ledger = ledger_of(run, gaps, session.unchecked)
        unchecked, notes, report = ledger.unchecked, notes + ledger.notes, replace(report, coverage=ledger.coverage)
    else:
        items = [*session.unchecked, *unchecked_of(space, gaps)]
        unchecked = tuple(sorted_out(space, items, session.settings.build.known_gaps)[0])
    return replace(
        report,
        configurations=space.count(space.universe),
        axes=axes_of(space),
        origins=session.origins,
        build_system=session.inference.system,
        complete=not stopped and not unchecked,
        findings=tuple(findings),
        hazards=tuple(progress.prediction.hazards),
        unchecked=unchecked,
        share=progress.selection.title if progress.selection else "",
        left_out=scope.left_out,
        notes=notes,
        plan=work.summary if work else _NO_PLAN,
    )


def _asked(session: Session, scope: Scope, selection: Selection) -> Asked:
    scopes = {target: scope.affected[target] if scope.affected else target.when for target in scope.targets}
    is_narrowed = selection.is_narrowed or bool(session.settings.exclude or session.restrictions)
    changed = selection.revision.files if selection.revision else None
    return Asked(scopes, selection.paths, changed, selection.is_shard, is_narrowed)


def axes_of(space: Space) -> dict[str, list[Value]]:
    return {
        axis.name: [axis.values[n] for n in space.values_in(space.universe, at)] for at, axis in enumerate(space.axes)
    }
