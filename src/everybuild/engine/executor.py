"""Run tasks: feed the scheduler, and record what the tools say. `check`, `explain` and `fix` all build through this."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cache, partial

from everybuild.diagnose import Evidence
from everybuild.diagnose.findings import headline
from everybuild.engine.estimate import remember_time
from everybuild.engine.isolate import Isolator
from everybuild.engine.planning import PlannedWork
from everybuild.engine.rounds import RoundKeeper
from everybuild.errors import Unavailable
from everybuild.migrations import migration_for
from everybuild.model import Location, Outcome, Phase, Target, Work
from everybuild.model.report import Stages, Suspects
from everybuild.plan import InputClasses, Planner, Task
from everybuild.plan.order import guessed_seconds
from everybuild.run import Scheduler
from everybuild.run.scheduler import finished
from everybuild.toolchains.services import Services

_TICK = 0.5
_FAILED_BEFORE = Outcome(
    "unchecked", why="the change does not affect it, but it fails, so what needs it was not linked: run without --since"
)


def blames_a_database(file: str) -> bool:
    """Only a compile database's own flags put an error there. Whether that counts is known only after the run."""
    return file.endswith(".json")


class Executor:
    """Builds tasks of one project, and collects the `evidence`. Leaving it as a context ends the work that is left."""

    def __init__(
        self, services: Services, classes: InputClasses, scheduler: Scheduler, work: PlannedWork | None = None
    ) -> None:
        """With `work`, it can `carry_out` that plan."""
        self.services, self.classes, self.scheduler = services, classes, scheduler
        self.evidence = Evidence(classes, work.limits if work else ())
        self.planned = work.summary.compiles + work.summary.links if work else 0
        self.finished = self.checked = 0
        self._running: dict[Future[Outcome], list[Task]] = {}
        self._planner = work.planner if work else None
        self.rounds = RoundKeeper(work.planner, services.events) if work else None
        self._isolator: Isolator | None = None
        self._on_condition: Callable[[bool], None] | None = None
        self._has_known_start = False
        self._in_plan: set[Task] = set()
        self._collected: set[Task] = set()
        self._urgent: deque[Task] = deque()
        self._credit = 0.0
        """The seconds that urgent tasks may take: half of what the plan has had since they began to wait."""
        self._cost = cache(partial(guessed_seconds, classes))
        self._announced: set[object] = set()
        self._stages = Counter[str]()
        self._busy_since: tuple[float, int] | None = None

    def carry_out(self, on_condition: Callable[[bool], None] | None = None) -> None:
        """Run the whole plan, with the further tasks that find the condition of each failure.

        `on_condition` gets True when builds have settled one, and False when a known change suggests one.
        """
        planner, self._on_condition = self._planner, on_condition
        assert planner
        self._in_plan.update(planner.first_tasks)
        self._isolator = Isolator(planner, self.evidence, self._in_plan, self._urgent)
        self.run(planner.tasks(), self.planned)

    def run(self, tasks: Iterable[Task], count: int) -> Evidence:
        """`count` is how many tasks to expect. Raises `Stopped` if the work is stopped; the evidence so far stays."""
        waiting, turn, self.planned = iter(tasks), 0, self.finished + count
        while True:
            while len(self._running) < self.scheduler.width and (task := self._next(waiting, turn := turn + 1)):
                self._running.setdefault(self._start(task), []).append(task)
            if not self._running:
                return self.evidence
            for future in self.scheduler.wait(self._running, _TICK):
                self._collect(future)
            self.services.processes.raise_if_stopped()
            if self._isolator and self.rounds:
                self._tell_of_conditions(self._isolator)
                self.planned += self._isolator.advance()
                self._tell_of_conditions(self._isolator)  # a failure may need no further build
                self._add_to_plan(self.rounds.advance())
            self.services.events.progress(self.finished, self.planned, self._seconds_left())

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        """After a stop, the jobs that had ended still count."""
        self.scheduler.close()
        for future in list(self._running):
            if future.done() and not future.cancelled() and not future.exception():
                self._collect(future)

    def unfinished(self) -> set[Target]:
        """The targets that may still have planned tasks, if the work was stopped."""
        planner = self._planner
        assert planner
        left = {task.target for task in self._in_plan.union(planner.rounds) - self._collected}
        left.update(planner.instances.open_users())
        return left.union(planner.targets if planner.goes_on else ())

    def work(self, seconds: float) -> Work:
        steps, planned = self.scheduler.builder.steps, max(self.planned, self.finished)
        return Work(
            compiler_runs=steps.runs,
            cache_hits=steps.hits,
            planned_runs=planned,
            finished_runs=self.checked,
            seconds=seconds,
            stages=Stages(**self._stages),
            suspects=self._suspects(self._planner) if self._planner else Suspects(),
        )

    def _tell_of_conditions(self, isolator: Isolator) -> None:
        if ((settled := isolator.has_settled()) or self._has_known_start) and self._on_condition:
            self._has_known_start = False
            self._on_condition(settled)

    def _suspects(self, planner: Planner) -> Suspects:
        failed = {failed_stage.task for failed_stage in self.evidence.failed_stages}

        def is_in(task: Task, tasks: set[Task]) -> bool:
            return task in tasks or (task.partial_link is not None and Task(task.target, task.when) in tasks)

        refuted = [cause for cause, task in planner.witnesses.items() if is_in(task, self.evidence.passed)]
        return Suspects(
            raised=len(planner.predicted_causes),
            tried=len(refuted) + sum(is_in(task, failed) for task in planner.witnesses.values()),
            refuted=len(refuted),
            refuted_predictions=sum(cause.first.sure for cause in refuted),
        )

    def _next(self, waiting: Iterator[Task], turn: int) -> Task | None:
        """Isolating a failure and the plan take turns, so that one broken file does not use up the budget."""
        further = self._isolator.further if self._isolator else deque()
        if self._urgent and self._credit >= self._cost(self._urgent[0].target):
            self._credit -= self._cost(self._urgent[0].target)
            return self._urgent.popleft()
        if further and turn % 6 == 0:
            return further.popleft()
        if task := next(waiting, None):
            self._credit = self._credit + self._cost(task.target) / 2 if self._urgent else 0
            return task
        queue = self._urgent or further
        return queue.popleft() if queue else None

    def _start(self, task: Task) -> Future[Outcome]:
        try:
            job = self.classes.job(task)
        except Unavailable as error:
            return finished(Outcome("unchecked", why=str(error)))
        return self.scheduler.submit(job)

    def _collect(self, future: Future[Outcome]) -> None:
        for task in self._running.pop(future):
            outcome, gaps = future.result(), len(self.evidence.gaps)
            if outcome.status == "failed" and self._planner and not self._planner.is_in_scope(task):
                outcome = _FAILED_BEFORE
            if outcome.status == "failed" and task.screened_inputs:  # only real objects can fail a link
                self._collected.add(task)
                self.planned -= 1
                self._add_to_plan([real := Task(task.target, task.when)])
                if self.rounds:
                    self.rounds.substitute(task, real)
                continue
            failed_stages = self.evidence.record(self.services, task, outcome)
            self.finished += 1
            self._collected.add(task)
            if self.rounds:
                self.rounds.note(task, outcome, len(self.evidence.gaps) == gaps)
            if len(self.evidence.gaps) == gaps:
                self.checked += 1
                if task.target.source:
                    self._stages[task.stages if outcome.screened else "real"] += 1
            if self._isolator:
                self._isolator.note(task, failed_stages)
            if outcome.status == "blocked":  # if the failed input is not in the plan, nothing else would report it
                self._add_to_plan(self.classes.needs(task))
            elif task.partial_link:
                if outcome.status != "unchecked" and not failed_stages and task not in self.evidence.passed:
                    self._add_to_plan([Task(task.target, task.when)])
            elif outcome.status == "built" and task.until == Phase.LINK and not outcome.screened:
                remember_time(self.services, task.target, outcome.seconds)
            for error in (failed_stage.errors[0] for failed_stage in failed_stages):
                if error.key not in self._announced and not blames_a_database(error.at.file):
                    self._announced.add(error.key)
                    migration = migration_for(error.kind, error.subject, error.text)
                    self._has_known_start |= bool(migration and migration.starts)
                    self.services.events.confirmed(error.kind, headline(error), Location(error.at.file, error.at.line))

    def _add_to_plan(self, tasks: list[Task]) -> None:
        for task in tasks:
            if task not in self._in_plan and not (self._planner and self._planner.comes_to(task)):
                self._in_plan.add(task)
                self._urgent.append(task)
                self.planned += 1

    def _seconds_left(self) -> float | None:
        """From the pace since the first tool ran: cached work before that says nothing of what is left."""
        if self._busy_since is None:
            self._busy_since = (time.monotonic(), self.finished) if self.scheduler.builder.steps.runs else None
            return None
        started, done_before = self._busy_since
        done = self.finished - done_before
        return (time.monotonic() - started) / done * max(self.planned - self.finished, 0) if done else None
