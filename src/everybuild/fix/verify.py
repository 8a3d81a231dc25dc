"""Check drafts of a project, in a copy of it and within one budget."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from everybuild.diagnose import findings_of
from everybuild.engine.check import Run, stopping_after
from everybuild.engine.executor import Executor
from everybuild.engine.session import Session
from everybuild.errors import Stopped, Unavailable
from everybuild.fix.draft import Draft
from everybuild.fix.trials import TrialState, WitnessBuild
from everybuild.model import Events, Finding, Note, Work
from everybuild.model.report import Depth, Ending
from everybuild.plan import Planner
from everybuild.rules import Suspect
from everybuild.rules.prediction import PredictedCause
from everybuild.store import Processes
from everybuild.store.copy import Copy


class _Trying(Events):
    """A failure in the copy is no finding in the project, so it is not announced."""

    def __init__(self, events: Events, title: str) -> None:
        self.events, self.title = events, title

    def notice(self, text: str) -> None:
        self.events.notice(text)

    def may_download(self) -> bool:
        return self.events.may_download()

    def status(self, text: str) -> None:
        self.events.status(f"trying to {self.title}: {text}")

    def progress(self, finished: int, planned: int, seconds_left: float | None) -> None:
        self.events.progress(finished, planned, seconds_left)


class CopyVerifier:
    def __init__(
        self, session: Session, depth: Depth, parts: Sequence[Path], deadline: float | None, events: Events
    ) -> None:
        self.session, self.depth, self.parts, self.events = session, depth, parts, events
        self.root = session.services.root
        self.cleanup = ExitStack()
        self.stopped: Ending = None
        self._deadline = deadline
        self._copy: Copy | None = None
        self._laid: set[str] = set()
        self._comparable: dict[object, TrialState] = {}
        self._work = Counter[str]()

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Note why the work was stopped. An interrupt goes on as `Stopped`."""
        try:
            yield
        except (Stopped, KeyboardInterrupt) as stop:
            self.session.services.toolbox.processes.stop()
            self.stopped = self.stopped or ("budget" if isinstance(stop, Stopped) else "interrupt")
            raise Stopped from stop

    def first(self) -> TrialState:
        """The project as it is. Raises `Stopped` if the work is stopped before it is read."""
        with self._reading(self.session, Draft(self.root), self.parts, self.events) as trial:
            return trial.finish()

    @contextmanager
    def trial(self, draft: Draft, before: TrialState, title: str) -> Iterator["_CopyTrial"]:
        with self._in_copy(draft, self._scope(before, draft), title) as trial:
            library = trial.evidence.classes.preprocessed.library
            if bypassed := next((name for name in draft.changed if library.known(str(self.root / name))), None):
                raise Unavailable(f"the flags name {bypassed} by an absolute path, so no copy can stand in for it")
            yield trial

    def comparable(self, before: TrialState, draft: Draft) -> TrialState:
        if not self.parts:
            return before
        scope = self._scope(before, draft)
        if (key := (frozenset(before.draft.changed.items()), *scope)) not in self._comparable:
            with self._in_copy(before.draft, scope, "see what else fails") as trial:
                state = trial.finish()
            if state.report.stopped:
                raise Stopped
            self._comparable[key] = state
        return self._comparable[key]

    def work(self, seconds: float) -> Work:
        counts = self._work
        return Work(
            compiler_runs=counts["compiler_runs"],
            cache_hits=counts["cache_hits"],
            planned_runs=counts["planned_runs"],
            finished_runs=counts["finished_runs"],
            seconds=round(seconds, 2),
        )

    def _scope(self, before: TrialState, draft: Draft) -> list[Path]:
        """Whatever parts were asked for, an edit is verified on every unit that reads it and every link of those."""
        classes = before.evidence.classes
        if not self.parts or not draft.changed.keys().isdisjoint(classes.project.build_files):
            return []
        unit_sources = classes.preprocessed.unit_sources.values()
        touched = {r.unit for r in unit_sources if r.problem or any(file.name in draft.changed for file in r.own_files)}
        links = (classes.units_of(link) for link in classes.project.links)
        units = touched.union(*(units for units in links if touched.intersection(units)))
        sources = {Path(unit.label) for unit in units if unit.checked}
        if not all((self.root / source).is_file() for source in sources):  # a generated source has no path to go by
            return []
        return sorted(sources.union(part.relative_to(self.root) for part in self.parts))

    @contextmanager
    def _in_copy(self, draft: Draft, scope: Sequence[Path], title: str) -> Iterator["_CopyTrial"]:
        if self._copy is None:
            store = self.session.services.toolbox.files.store
            self._copy = Copy(self.session.services.checkout, self.cleanup.enter_context(store.scratch()))
        self._laid |= draft.changed.keys()
        for name in self._laid:
            self._copy.vacated(name).write_bytes(draft.data(name))
        parts = [self._copy.root / part for part in scope]
        with self._reading(self.session.at(self._copy.root), draft, parts, _Trying(self.events, title)) as trial:
            yield trial

    @contextmanager
    def _reading(self, session: Session, draft: Draft, parts: Sequence[Path], events: Events) -> Iterator["_CopyTrial"]:
        left = None if self._deadline is None else self._deadline - time.monotonic()
        toolbox = session.services.toolbox
        if session is not self.session:  # a run ends by stopping its processes for good, so each gets its own
            toolbox.processes = Processes(toolbox.processes.jobs, toolbox.processes.timeout, toolbox.processes.sandbox)
        run, trial = Run(session, self.depth, events), None
        try:
            with stopping_after(left, toolbox.processes), self.stoppable():
                if self.stopped or (left is not None and left <= 0):
                    raise Stopped
                run.plan(parts)
                yield (trial := _CopyTrial(self, run, draft))
        finally:
            if run.campaign:
                run.campaign.scheduler.close()
            self._work.update(compiler_runs=run.builder.steps.runs, cache_hits=run.builder.steps.hits)
            if trial:
                self._work.update(planned_runs=trial.planned, finished_runs=trial.finished)


class _CopyTrial:
    def __init__(self, bench: CopyVerifier, run: Run, draft: Draft) -> None:
        assert run.campaign
        self.bench, self.run, self.campaign, self.draft = bench, run, run.campaign, draft
        self.prediction, self.evidence = run.prediction, run.campaign.evidence
        self.classes, self.builder = run.campaign.classes, run.builder
        self.builds = self.planned = self.finished = 0

    def screen(self, witnesses: Sequence[WitnessBuild]) -> list[Finding]:
        classes, space = self.campaign.classes, self.campaign.classes.space
        points = [(classes.project.targets.get(name), space.point(config), until) for name, config, until in witnesses]
        suspects = [
            Suspect("other", "", Note("", 0, ""), point, target, phase=until)
            for target, point, until in points
            if target and (target.when & point).satisfiable()
        ]
        planner = Planner(classes, [], "quick", [PredictedCause([suspect], suspect.when) for suspect in suspects])
        campaign = Executor(planner, self.campaign.scheduler, self.run.events, len(planner.first_tasks))
        try:
            with self.bench.stoppable():
                campaign.run()
        except Stopped:
            self.planned = self.campaign.planned
            raise
        finally:
            self.builds += campaign.checked
        return _in_the_space(findings_of(campaign.evidence, self.prediction.sure))

    def finish(self) -> TrialState:
        with suppress(Stopped), self.bench.stoppable():
            self.run.build()
        report = self.run.report(self.bench.stopped, 0)
        self.planned, self.finished = report.work.planned_runs, report.work.finished_runs
        self.builds = max(self.builds, self.finished)
        report = replace(report, findings=tuple(_in_the_space(report.findings)))
        return TrialState(self.draft, report, self.evidence, self.prediction)


def _in_the_space(findings: Sequence[Finding]) -> list[Finding]:
    """The copy's build files still refuse the configurations that were left out for that reason."""
    return [finding for finding in findings if finding.configurations]
