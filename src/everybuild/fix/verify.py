"""Check drafts of a project, in a copy of it and within one budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import convert
from msgspec.structs import replace

from everybuild.diagnose import findings_of
from everybuild.engine.cancellation import Cancellation
from everybuild.engine.check import execute, prepare
from everybuild.engine.executor import Executor
from everybuild.engine.options import Options
from everybuild.engine.results import Progress, report_of
from everybuild.engine.scope import Selection
from everybuild.engine.session import Session
from everybuild.errors import Stopped, Unavailable
from everybuild.fix.draft import Draft
from everybuild.fix.trials import TrialState, WitnessBuild
from everybuild.model import Events, Finding, Work
from everybuild.plan import Task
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
    """Runs the pipeline of a check on the project, and then on a copy for each draft of a patch."""

    def __init__(self, session: Session, options: Options, parts: Sequence[Path], cancellation: Cancellation) -> None:
        self.session, self.options, self.parts, self.cancellation = session, options, parts, cancellation
        self.root = session.services.root
        self.cleanup = ExitStack()
        self._copy: Copy | None = None
        self._laid: set[str] = set()
        self._comparable: dict[object, TrialState] = {}
        self._work = Counter(compiler_runs=0, cache_hits=0, planned_runs=0, finished_runs=0)

    def first(self) -> TrialState:
        """The project as it is. Raises `Stopped` if the work is stopped before it is read."""
        with self._prepared(self.session, Draft(self.root), self.parts) as trial:
            self.session = trial.session  # the copies get the space that the project's requirements have left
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
        return convert({**self._work, "seconds": round(seconds, 2)}, Work)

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
            store = self.session.services.store
            self._copy = Copy(self.session.services.checkout, self.cleanup.enter_context(store.scratch()))
        self._laid |= draft.changed.keys()
        for name in self._laid:
            self._copy.vacated(name).write_bytes(draft.data(name))
        parts = [self._copy.root / part for part in scope]
        with self._prepared(
            self.session.at(self._copy.root, _Trying(self.options.events, title)), draft, parts
        ) as trial:
            yield trial

    @contextmanager
    def _prepared(self, session: Session, draft: Draft, parts: Sequence[Path]) -> Iterator["_CopyTrial"]:
        with self.cancellation.noting():
            session.services.processes.raise_if_stopped()
            executor = prepare(
                progress := Progress(), session, Selection(parts, is_narrowed=bool(self.options.only)), self.options
            )
            try:
                with executor:
                    yield _CopyTrial(self, progress, executor, draft)
            finally:
                work = executor.work(0)
                self._work.update(compiler_runs=work.compiler_runs, cache_hits=work.cache_hits)
                if executor.finished or self.cancellation.stopped:  # a draft that was rejected early has no plan left
                    self._work.update(planned_runs=work.planned_runs, finished_runs=work.finished_runs)


class _CopyTrial:
    def __init__(self, verifier: CopyVerifier, progress: Progress, executor: Executor, draft: Draft) -> None:
        assert progress.session
        self.verifier, self.progress, self.session, self.draft = verifier, progress, progress.session, draft
        self.prediction, self.evidence, self.classes = progress.prediction, executor.evidence, executor.classes
        self._executor, self.builder = executor, executor.scheduler.builder
        self.builds = 0

    def screen(self, witnesses: Sequence[WitnessBuild]) -> list[Finding]:
        classes, services = self.classes, self.session.services
        tasks = {
            Task(target, classes.task_at(target, config).when, until): None
            for name, config, until in witnesses
            if (target := classes.project.targets.get(name))
            and (target.when & classes.space.point(config)).satisfiable()
        }
        executor = Executor(services, classes, self._executor.scheduler)
        try:
            with self.verifier.cancellation.noting():
                evidence = executor.run(sorted(tasks, key=lambda task: not task.target.source), len(tasks))
        finally:
            self.builds += executor.checked
        return _in_the_space(findings_of(services, evidence, self.prediction.sure))

    def finish(self) -> TrialState:
        cancellation = self.verifier.cancellation
        with suppress(Stopped), cancellation.noting():
            execute(self._executor)
        report = report_of(self.progress, self.verifier.options.depth, cancellation.stopped, 0)
        self.builds = max(self.builds, report.work.finished_runs)
        report = replace(report, findings=tuple(_in_the_space(report.findings)))
        return TrialState(self.draft, report, self.evidence, self.prediction)


def _in_the_space(findings: Sequence[Finding]) -> list[Finding]:
    """The copy's build files still refuse the configurations that were left out for that reason."""
    return [finding for finding in findings if finding.configurations]
