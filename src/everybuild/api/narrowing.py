"""The further builds that tell the condition of each failure."""

from collections import deque
from collections.abc import Container, Sequence

from everybuild.diagnose import Evidence
from everybuild.diagnose.evidence import Sighting
from everybuild.model import Phase, Target
from everybuild.plan import Planner, Task
from everybuild.rules.prediction import Forecast
from everybuild.space import Cond, implies


class Narrower:
    def __init__(self, planner: Planner, evidence: Evidence, in_plan: Container[Task]) -> None:
        self.planner, self.evidence, self._in_plan = planner, evidence, in_plan
        self.near: deque[Task] = deque()
        self.further: deque[Task] = deque()
        """These only refine a fair estimate."""
        self._narrowed: dict[Target, Phase] = {}
        self._open: set[Task] = set()
        self._glanced: set[Task] = set()
        self._waiting: list[Sighting] = []
        self._failing: dict[object, Cond] = {}

    def note(self, task: Task, sightings: Sequence[Sighting]) -> None:
        self._open.discard(task)
        for key in {error.key for sighting in sightings for error in sighting.errors}:
            self._failing.setdefault(key, self.planner.space.false)
            if task.target in self._narrowed:
                self._failing[key] |= task.when
        self._waiting += sightings

    def advance(self) -> int:
        """Gives the number of new tasks. One target at a time: narrowing it may explain others that a header breaks."""
        before = len(self.near) + len(self.further)
        while self._waiting and not self._open and self.planner.depth == "cover":
            sighting = self._waiting.pop(0)
            task, phase = sighting.task, sighting.failure.phase
            explained = all(implies(task.when, self._failing[error.key]) for error in sighting.errors)
            if explained or self._narrowed.get(task.target, -1) >= phase:
                continue
            glance = self.planner.glance(task, phase)
            if glance and glance != task and glance not in self._glanced:
                self._glanced.add(glance)
                self._waiting.insert(0, sighting)
                self._add([glance])
            else:
                self._narrow(sighting, glance)
        return len(self.near) + len(self.further) - before

    def _narrow(self, sighting: Sighting, glance: Task | None) -> None:
        task, phase = sighting.task, sighting.failure.phase
        self._narrowed[task.target] = phase
        own = [earlier for earlier in self.evidence.sightings if earlier.task.target is task.target]
        for earlier in own:
            for error in earlier.errors:
                self._failing[error.key] |= earlier.task.when
        shown = {error.key for earlier in own if earlier.task == glance for error in earlier.errors}
        model = glance if glance and sighting.errors[0].key in shown else Task(task.target, task.when, phase)
        near, further = (
            [new for new in tasks if new != glance and Task(new.target, new.when) not in self._in_plan]
            for tasks in self.planner.narrowing(model)
        )
        if foreseen := self._foreseen(sighting):  # it has a fair estimate, and others may have none
            near, further = [], [*near, *further]
            self._failing[sighting.errors[0].key] |= foreseen.when
        self._add(near)
        self.further += further

    def _foreseen(self, sighting: Sighting) -> Forecast | None:
        if self.planner.is_narrowed_in_full(sighting.task.target):
            return None
        at = sighting.errors[0].at
        alike = (
            f for f in self.planner.forecasts if any((s.at.file, s.at.line) == (at.file, at.line) for s in f.members)
        )
        return next((forecast for forecast in alike if implies(sighting.task.when, forecast.when)), None)

    def _add(self, tasks: list[Task]) -> None:
        self.near += tasks
        self._open.update(tasks)
