"""Carry out a plan: feed the scheduler, and record what comes back."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future

from everybuild.diagnose import Evidence
from everybuild.diagnose.findings import headline
from everybuild.engine.isolate import Isolator
from everybuild.engine.results import blames_a_database
from everybuild.errors import Unavailable
from everybuild.model import Events, Location, Outcome, Phase, Target
from everybuild.model.report import Suspects
from everybuild.plan import Planner, Task
from everybuild.run import Scheduler
from everybuild.run.scheduler import finished

_TICK = 0.5
_FAILED_BEFORE = Outcome(
    "unchecked", why="the change does not affect it, but it fails, so what takes it was not linked: run without --since"
)


class Executor:
    def __init__(self, planner: Planner, scheduler: Scheduler, events: Events, planned: int) -> None:
        self.planner, self.scheduler, self.events = planner, scheduler, events
        self.classes = planner.classes
        self.evidence = Evidence(self.classes)
        self.planned, self.finished, self.checked = planned, 0, 0
        self.seconds: dict[Target, float] = {}
        self._running: dict[Future[Outcome], list[Task]] = {}
        self._in_plan = set(planner.first_tasks)
        self._isolator = Isolator(planner, self.evidence, self._in_plan)
        self._announced: set[object] = set()
        self.stages = Counter[str]()
        self._busy_since: tuple[float, int] | None = None

    def run(self) -> None:
        """Raises `Stopped` if the processes are stopped meanwhile; what was recorded stays."""
        plan, turn = self.planner.tasks(), 0
        while True:
            while len(self._running) < self.scheduler.width and (task := self._next(plan, turn := turn + 1)):
                self._running.setdefault(self._start(task), []).append(task)
            if not self._running:
                return
            for future in self.scheduler.wait(self._running, _TICK):
                self._collect(future)
            self.scheduler.processes.raise_if_stopped()
            self.planned += self._isolator.advance()
            self.events.progress(self.finished, self.planned, self._seconds_left())

    def salvage(self) -> None:
        """After a stop, record the jobs that had ended."""
        for future in list(self._running):
            if future.done() and not future.cancelled() and not future.exception():
                self._collect(future)

    def suspects(self) -> Suspects:
        witnesses, evidence = self.planner.witnesses, self.evidence
        failed = {failed_stage.task for failed_stage in evidence.failed_stages}

        def is_in(task: Task, tasks: set[Task]) -> bool:
            return task in tasks or (task.partial_link is not None and Task(task.target, task.when) in tasks)

        refuted = [predicted for predicted, task in witnesses.items() if is_in(task, evidence.passed)]
        return Suspects(
            raised=len(self.planner.predicted_causes),
            tried=len(refuted) + sum(is_in(task, failed) for task in witnesses.values()),
            refuted=len(refuted),
            refuted_predictions=sum(predicted.first.sure for predicted in refuted),
        )

    def _next(self, plan: Iterator[Task], turn: int) -> Task | None:
        """Narrowing and the plan take turns, so that one broken file does not use up the budget."""
        near, further = self._isolator.near, self._isolator.further
        if near and turn % 3 == 0:
            return near.popleft()
        if further and turn % 6 == 0:
            return further.popleft()
        queue = near or further
        return next(plan, None) or (queue.popleft() if queue else None)

    def _start(self, task: Task) -> Future[Outcome]:
        try:
            job = self.classes.job(task)
        except Unavailable as error:
            return finished(Outcome("unchecked", why=str(error)))
        return self.scheduler.submit(job)

    def _collect(self, future: Future[Outcome]) -> None:
        result = future.result()
        for task in self._running.pop(future):
            outcome = result if result.status != "failed" or self.planner.is_in_scope(task) else _FAILED_BEFORE
            gaps = len(self.evidence.gaps)
            failed_stages = self.evidence.record(task, outcome)
            self.finished += 1
            self.checked += len(self.evidence.gaps) == gaps
            if task.target.source and len(self.evidence.gaps) == gaps:
                self.stages[task.stages if outcome.screened else "real"] += 1
            self._isolator.note(task, failed_stages)
            if outcome.status == "blocked":
                # Where the plan does not hold the input that failed, nothing else would report it.
                self._add_to_plan(self.classes.needs(task))
            elif (
                task.partial_link
                and outcome.status != "unchecked"
                and not failed_stages
                and task not in self.evidence.passed
            ):
                self._add_to_plan([Task(task.target, task.when)])
            if (
                outcome.status == "built"
                and task.until == Phase.LINK
                and not outcome.screened
                and not task.partial_link
            ):
                self.seconds[task.target] = outcome.seconds
            for failed_stage in failed_stages:
                error = failed_stage.errors[0]
                if error.key not in self._announced and not blames_a_database(error.at.file):
                    self._announced.add(error.key)
                    self.events.confirmed(error.kind, headline(error), Location(error.at.file, error.at.line))

    def _add_to_plan(self, tasks: list[Task]) -> None:
        for task in tasks:
            if task not in self._in_plan and not self.planner.comes_to(task):
                self._in_plan.add(task)
                self._isolator.near.append(task)
                self.planned += 1

    def _seconds_left(self) -> float | None:
        """From the pace since the first tool ran: cached work before that says nothing of what is left."""
        if self._busy_since is None:
            self._busy_since = (time.monotonic(), self.finished) if self.scheduler.builder.steps.runs else None
            return None
        started, done_before = self._busy_since
        done = self.finished - done_before
        return (time.monotonic() - started) / done * max(self.planned - self.finished, 0) if done else None
