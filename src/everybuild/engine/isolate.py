"""The further builds that tell the condition of each failure."""

from collections import deque
from collections.abc import Container, Sequence

from everybuild.diagnose import Evidence
from everybuild.diagnose.evidence import FailedStage
from everybuild.model import Phase, Target
from everybuild.plan import Planner, Task
from everybuild.rules.prediction import PredictedCause
from everybuild.space import Cond, implies


class Isolator:
    """Chooses the tasks that tell in which configurations a failure occurs."""

    def __init__(self, planner: Planner, evidence: Evidence, in_plan: Container[Task], near: deque[Task]) -> None:
        self.planner, self.evidence, self._in_plan = planner, evidence, in_plan
        self.near = near
        self.further: deque[Task] = deque()
        """Tasks that only refine a good estimate, and so can wait."""
        self._isolated: dict[Target, Phase] = {}
        self._settled = 0
        self._with_other_riders: list[Task] = []
        self._planned_with_other_riders: set[Task] = set()
        self._open: set[Task] = set()
        self._retried: set[Task] = set()
        self._waiting: list[FailedStage] = []
        self._detours: list[Task] = []
        self._failing: dict[object, Cond] = {}

    def note(self, task: Task, failed_stages: Sequence[FailedStage]) -> None:
        self._open.discard(task)
        if (whole := Task(task.target, task.when)) in self._planned_with_other_riders:
            self._planned_with_other_riders.remove(whole)
            self._settled = 0
        for failed_stage in failed_stages:
            # The builds around an earlier stage's failure say little about a later one.
            is_isolated = self._isolated.get(task.target, -1) >= failed_stage.failure.phase
            for key in {error.key for error in failed_stage.errors}:
                self._failing.setdefault(key, self.planner.space.false)
                if is_isolated:
                    self._failing[key] |= task.when
        self._waiting += failed_stages
        if failed_stages and task in self.planner.rounds and self._predicted(failed_stages[0]):
            self._detours += self.planner.around_predicted(task)

    def has_settled(self) -> bool:
        """True when a failing target has met the other hosts and releases, and again when the plan adds one."""
        if not self._open.isdisjoint(self._with_other_riders) or self._settled == len(self._isolated):
            return False
        self._settled = len(self._isolated)
        return True

    def advance(self) -> int:
        """Queue new tasks, and return their number. It takes one target at a time, since that may explain others."""
        before = len(self.near) + len(self.further)
        self.near += (task for task in self._detours if task not in self._in_plan and task not in self.near)
        self._detours.clear()
        while self._waiting and not self._open and self.planner.depth in ("quick", "cover"):
            failed_stage = self._waiting.pop(0)
            task, phase = failed_stage.task, failed_stage.failure.phase
            explained = all(implies(task.when, self._failing[error.key]) for error in failed_stage.errors)
            is_too_dear = self.planner.depth == "quick" and not task.target.source  # each link is a whole build
            if explained or is_too_dear or self._isolated.get(task.target, -1) >= phase:
                continue
            cheap_retry = self.planner.cheap_retry(task, phase)
            if cheap_retry and cheap_retry != task and cheap_retry not in self._retried:
                self._retried.add(cheap_retry)
                self._waiting.insert(0, failed_stage)
                self._add([cheap_retry])
            else:
                self._isolate(failed_stage, cheap_retry)
        return len(self.near) + len(self.further) - before

    def _isolate(self, failed_stage: FailedStage, cheap_retry: Task | None) -> None:
        task, phase = failed_stage.task, failed_stage.failure.phase
        self._isolated[task.target] = phase
        own = [earlier for earlier in self.evidence.failed_stages if earlier.task.target is task.target]
        for earlier in own:
            for error in earlier.errors:
                self._failing[error.key] |= earlier.task.when
        shown = {error.key for earlier in own if earlier.task == cheap_retry for error in earlier.errors}
        model = (
            cheap_retry if cheap_retry and failed_stage.errors[0].key in shown else Task(task.target, task.when, phase)
        )
        around = self.planner.isolating(model)
        near, further = (
            [new for new in tasks if new != cheap_retry and Task(new.target, new.when) not in self._in_plan]
            for tasks in around
        )
        if predicted := self._predicted(failed_stage):  # it has a good estimate, and others may have none
            near, further = [], [*near, *further] if self.planner.depth == "cover" else []
            self._failing[failed_stage.errors[0].key] |= predicted.when
        space, witness = self.planner.space, self.planner.classes.witness(task)
        same_riders = space.agreeing(witness, space.riders)
        others = [new for new in around[0] if not (new.when & same_riders).satisfiable()]
        self._with_other_riders = [new for new in others if new in near]
        self._planned_with_other_riders.update(Task(new.target, new.when) for new in others if new not in near)
        self._add([*self._with_other_riders, *(new for new in near if new not in self._with_other_riders)])
        self.further += further

    def _predicted(self, failed_stage: FailedStage) -> PredictedCause | None:
        if self.planner.is_isolated_in_full(failed_stage.task.target):
            return None
        at = failed_stage.errors[0].at
        alike = (
            f
            for f in self.planner.predicted_causes
            if any(s.sure and (s.at.file, s.at.line) == (at.file, at.line) for s in f.members)
        )
        return next((predicted for predicted in alike if implies(failed_stage.task.when, predicted.when)), None)

    def _add(self, tasks: list[Task]) -> None:
        self.near += tasks
        self._open.update(tasks)
