"""Make the report from whatever stages of the pipeline have finished."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from everybuild.diagnose import findings_of
from everybuild.diagnose.order import ordered
from everybuild.engine.executor import Executor, blames_a_database
from everybuild.engine.planning import PlannedWork
from everybuild.engine.scope import Scope
from everybuild.engine.session import Session
from everybuild.model import Finding, Plan, Report, Unchecked, UncheckedRegion, Work
from everybuild.model.report import Depth, Ending
from everybuild.rules.prediction import NO_PREDICTION, Prediction
from everybuild.space import Cond, Space, Value, format_condition

_NO_PLAN = Plan(units=0, matrix_compiles=0, compiles=0, links=0, truncated=True, estimated_seconds=0, runs={})
_WITHOUT_FLAGS = "it fails in every configuration without the build system's flags"
_FROM_THE_DIRECTORY = "from the directory alone, without the build system's flags"
_OTHER_TOOLKIT = "its flags were written for another toolkit, so generate it again with this one"


@dataclass
class Progress:
    """The value of each stage of the pipeline that has finished."""

    session: Session | None = None
    scope: Scope = field(default_factory=Scope)
    prediction: Prediction = NO_PREDICTION
    work: PlannedWork | None = None
    executor: Executor | None = None


def report_of(progress: Progress, depth: Depth, stopped: Ending, seconds: float, title: str = "") -> Report:
    """`title` says which part of the project was asked for."""
    session, scope, work, executor = progress.session, progress.scope, progress.work, progress.executor
    done = Work(compiler_runs=0, cache_hits=0, planned_runs=0, finished_runs=0, seconds=round(seconds, 2))
    report = Report(
        depth=depth, configurations=0, axes={}, complete=False, stopped=stopped, findings=(), unchecked=(),
        notes=("the run ended while the space was being worked out",), plan=_NO_PLAN, work=done,
    )  # fmt: skip
    if not session:
        return report
    space, gaps, notes, findings = session.matrix.space, session.matrix.gaps, session.notes, list[Finding]()
    if executor:
        project, done = executor.classes.project, executor.work(done.seconds)
        gaps = (*executor.evidence.gaps, *project.surprises)
        notes += (*project.notes, *scope.notes, *(work.notes if work else ()), *executor.scheduler.notes)
    if executor and stopped != "dry-run":
        findings = findings_of(session.services, executor.evidence, progress.prediction.sure, depth != "predict")
        # The build files are read for the whole space, so their errors are met whatever the change is.
        findings = [finding for finding in findings if finding.units or finding.location not in scope.old_failures]
    findings, uncertain = _without_guessed_flags(findings, session)
    if session.settings.is_open and "arch" not in session.settings.overridden:
        findings, gathered = ordered(findings, space, session.inference.own_archs)
        report = replace(report, gathered=tuple(gathered))
    unchecked = (*session.unchecked, *unchecked_of(space, gaps), *uncertain)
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
        share=title,
        left_out=scope.left_out,
        notes=notes,
        plan=work.summary if work else _NO_PLAN,
        work=done,
    )


def _without_guessed_flags(findings: Sequence[Finding], session: Session) -> tuple[list[Finding], list[Unchecked]]:
    """A failure that may be due to flags which the project's real build would not give is unchecked, not a finding."""
    kept, unchecked, space = [], [], session.matrix.space
    is_database = session.inference.system == "compdb" and "toolkit" in session.settings.origins
    for finding in findings:
        file, always = finding.location.file, finding.configurations == space.count(space.universe)
        if session.inference.is_fallback and always:
            unchecked.append(Unchecked(file, f"{_WITHOUT_FLAGS}: {finding.message}"))
        elif session.inference.is_fallback:
            kept.append(replace(finding, label=f"{finding.label} ({_FROM_THE_DIRECTORY})".strip()))
        elif is_database and blames_a_database(file) and not always:
            unchecked.append(Unchecked(file, f"{finding.message}: {_OTHER_TOOLKIT}", finding.condition))
        else:
            kept.append(finding)
    return kept, unchecked


def axes_of(space: Space) -> dict[str, list[Value]]:
    return {
        axis.name: [axis.values[n] for n in space.values_in(space.universe, at)] for at, axis in enumerate(space.axes)
    }


def unchecked_of(space: Space, gaps: Iterable[UncheckedRegion]) -> tuple[Unchecked, ...]:
    """One item for each thing and reason."""
    merged: dict[tuple[str, str], Cond] = {}
    for gap in gaps:
        merged[gap.what, gap.why] = merged.get((gap.what, gap.why), space.false) | gap.when
    present = sorted(key for key, when in merged.items() if (when & space.universe).satisfiable())
    return tuple(Unchecked(what, why, format_condition(space, merged[what, why])) for what, why in present)
