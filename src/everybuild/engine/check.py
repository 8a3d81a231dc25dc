"""One run over a session: plan, build, and report on what is known."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from everybuild.diagnose import Evidence, findings_of
from everybuild.diagnose.order import ordered
from everybuild.engine.estimate import plan_of, remember_times
from everybuild.engine.executor import Executor
from everybuild.engine.paths import chosen_targets, notes_on_the_rest
from everybuild.engine.results import without_doubtful
from everybuild.engine.scope import Share
from everybuild.engine.session import Session, axes_of, unchecked_of
from everybuild.errors import Unavailable
from everybuild.fix.offers import with_offers
from everybuild.model import Events, Finding, Plan, Report, UncheckedRegion, Work
from everybuild.model.report import Depth, Ending, Gathered, Stages, Suspects
from everybuild.plan import InputClasses, Planner
from everybuild.plan.planner import FULL_COMPILES, CoverPolicy
from everybuild.preprocessor.units import WHOLE, Needs
from everybuild.rules.prediction import Prediction, clearest
from everybuild.run import Builder, Scheduler
from everybuild.run.cluster import ClusterScheduler, Connection
from everybuild.store import Processes

_NO_PLAN = Plan(units=0, matrix_compiles=0, compiles=0, links=0, truncated=True, estimated_seconds=0, runs={})


@contextmanager
def stopping_after(seconds: float | None, processes: Processes) -> Iterator[None]:
    timer = threading.Timer(min(seconds or 0, threading.TIMEOUT_MAX), processes.stop)
    if seconds is not None:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        processes.stop()


def report_of_nothing(depth: Depth, stopped: Ending, seconds: float) -> Report:
    """For a run that was stopped before its space was known."""
    return Report(
        depth=depth,
        configurations=0,
        axes={},
        complete=False,
        stopped=stopped,
        findings=(),
        unchecked=(),
        notes=("the run ended while the space was being worked out",),
        plan=_NO_PLAN,
        work=Work(compiler_runs=0, cache_hits=0, planned_runs=0, finished_runs=0, seconds=round(seconds, 2)),
    )


class Run:
    """Holds what is known so far, so that a report can be made wherever the work stops."""

    def __init__(
        self,
        session: Session,
        depth: Depth,
        events: Events,
        share: Share | None = None,
        connection: Connection | None = None,
    ) -> None:
        self.share, self.connection = share or Share(), connection
        self.session, self.depth, self.events = replace(session, exact=depth == "exact"), depth, events
        self.builder = Builder(session.services)
        self.summary = _NO_PLAN
        self.campaign: Executor | None = None
        self.notes = list(session.notes)
        self.prediction = Prediction([], [], [], [])

    def plan(
        self, parts: Sequence[Path], needs: Needs = WHOLE, predicting: bool = True, policy: CoverPolicy = FULL_COMPILES
    ) -> None:
        session = self.session
        preprocessed = session.read(self.events, needs)
        project = preprocessed.project
        self.notes = [*session.notes, *project.notes]
        classes = InputClasses(project, preprocessed)
        targets = chosen_targets(classes, parts)
        self.notes += (
            notes_on_the_rest(preprocessed, session.inference.tree) if session.settings.is_open and not parts else []
        )
        self.share.settle(session, classes, targets, self.depth, self.events)
        self.prediction = self.share.prediction(classes, targets, self.events) if predicting else self.prediction
        self.events.status("planning")
        predicted_causes = [*self.prediction.sure, *self.prediction.unsure]
        planner = self.share.planner(classes, targets, self.depth, predicted_causes, policy)
        line = self.connection
        scheduler = ClusterScheduler(self.builder, line, preprocessed, self.events) if line else Scheduler(self.builder)
        self.summary = plan_of(planner, scheduler.cores)
        self.campaign = Executor(planner, scheduler, self.events, self.summary.compiles + self.summary.links)
        self._admit_limits(planner, self.campaign.evidence)
        if self.depth == "predict" and project.real_job:  # a reproduce command comes from a real configure
            for suspect in (predicted.first for predicted in self.prediction.sure):
                with suppress(Unavailable):
                    project.real_job(suspect.target.name, project.space.pick(clearest(preprocessed, suspect)))

    def _admit_limits(self, planner: Planner, evidence: Evidence) -> None:
        project, space = planner.classes.project, planner.space
        if self.depth in ("predict", "quick"):
            evidence.gaps += self.prediction.gaps
        for unit in planner.targets:
            unit_source = planner.classes.preprocessed.unit_sources.get(unit.name)
            if unit_source and unit_source.problem and self.depth == "cover" and not planner.is_small(unit):
                why = f"its regions are not known, since {unit_source.problem}: use --depth exact"
                evidence.gaps.append(UncheckedRegion(unit.when, unit.label, why))
        accounted = [*(t.when for t in planner.targets), *(gap.when for gap in project.gaps)]
        accounted += [refusal.when for refusal in project.refusals]
        if not space.any(accounted).satisfiable():
            evidence.gaps.append(
                UncheckedRegion(space.universe, "the project", "it compiles nothing: see `ignore`, and its options")
            )
        elif project.units and not any(
            unit_source.has_device_code for unit_source in planner.classes.preprocessed.unit_sources.values()
        ):
            self.notes.append("no file is compiled as GPU code: is the option that turns the GPU back end on listed?")

    def build(self) -> None:
        assert self.campaign
        try:
            self.campaign.run()
        finally:
            self.campaign.scheduler.close()
            self.campaign.salvage()
            remember_times(self.campaign.classes, self.campaign.seconds)

    def _findings(self, evidence: Evidence) -> list[Finding]:
        return self.share.without_old(findings_of(evidence, self.prediction.sure, confirming=self.depth != "predict"))

    def report(self, stopped: Ending, seconds: float, offering: bool = False) -> Report:
        session, campaign = self.session, self.campaign
        space = session.matrix.space
        gaps = [*campaign.evidence.gaps, *campaign.classes.project.surprises] if campaign else session.matrix.gaps
        unchecked = (*session.unchecked, *unchecked_of(space, gaps))
        findings = self._findings(campaign.evidence) if campaign and stopped != "dry-run" else []
        findings, doubted = without_doubtful(findings, session)
        unchecked += tuple(doubted)
        gathered: list[Gathered] = []
        if session.settings.is_open and "arch" not in session.settings.overridden:
            findings, gathered = ordered(findings, space, session.inference.own_archs)
        findings = with_offers(findings, campaign.evidence, self.prediction) if campaign and offering else findings
        return Report(
            depth=self.depth,
            configurations=space.count(space.universe),
            axes=axes_of(space),
            origins=session.origins,
            build_system=session.inference.system,
            complete=not stopped and not unchecked,
            stopped=stopped,
            findings=tuple(findings),
            gathered=tuple(gathered),
            hazards=tuple(self.prediction.hazards),
            unchecked=unchecked,
            share=self.share.title,
            left_out=self.share.left_out,
            notes=(*self.notes, *self.share.notes, *(campaign.scheduler.notes if campaign else ())),
            plan=self.summary,
            work=Work(
                compiler_runs=self.builder.steps.runs,
                cache_hits=self.builder.steps.hits,
                planned_runs=max(campaign.planned, campaign.finished) if campaign else 0,
                finished_runs=campaign.checked if campaign else 0,
                seconds=round(seconds, 2),
                stages=Stages(**campaign.stages) if campaign else Stages(),
                suspects=campaign.suspects() if campaign else Suspects(),
            ),
        )
