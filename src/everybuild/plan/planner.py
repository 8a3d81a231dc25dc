"""The tasks of a depth, in the order in which to run them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, zip_longest

from everybuild.model import Phase, Target
from everybuild.model.report import Depth
from everybuild.plan.classes import Classes, Task
from everybuild.plan.cover import link_sample, unit_sample
from everybuild.rules.prediction import Forecast
from everybuild.space import Config

ALL_UP_TO = 12
"""`cover` builds every class of a target that has no more than these."""
COUNTED_UP_TO = 20_000
_NARROWED_IN_FULL = {True: 512, False: 48}
"""For a unit, and for a link, which needs a whole build for each class."""


class Planner:
    def __init__(
        self, classes: Classes, targets: Sequence[Target], depth: Depth, forecasts: Sequence[Forecast] = ()
    ) -> None:
        self.forecasts = forecasts
        self.classes, self.space, self.targets, self.depth = classes, classes.space, targets, depth
        self.units = [target for target in targets if target.source]
        self.links = [target for target in targets if not target.source]
        self._samples: dict[object, list[Config]] = {}

    def is_small(self, target: Target) -> bool:
        return self.classes.count(target, ALL_UP_TO + 1) <= ALL_UP_TO

    @cached_property
    def first_tasks(self) -> list[Task]:
        """A witness of each suspect, then those of `cover`."""
        if self.depth == "predict":
            return []
        tasks: list[Task] = []
        for suspect in (forecast.first for forecast in self.forecasts):
            task = self.classes.task_at(suspect.target, self.space.pick(suspect.configurations(self.space)))
            tasks.append(Task(task.target, task.when, suspect.phase) if self.depth == "quick" else task)
        return list(dict.fromkeys(tasks if self.depth == "quick" else [*tasks, *self._cover()]))

    def _cover(self) -> list[Task]:
        """Every file once before any file twice: GPU code, then the other units, then the links."""
        by_target: dict[Target, dict[Task, None]] = {target: {} for target in self.targets}

        def add(task: Task) -> None:
            if task not in by_target.setdefault(task.target, {}):
                by_target[task.target][task] = None
                for needed in self.classes.needs(task):
                    add(needed)

        for link in self.links:
            for task in self._all(link) if self.is_small(link) else self._at(link, link_sample(self.classes, link)):
                add(task)
        for unit in self.units:
            linked = list(by_target[unit])
            sample = list(self._all(unit) if self.is_small(unit) else self._at(unit, self._sample(unit, linked)))
            by_target[unit] = dict.fromkeys([*sample, *linked])
        rounds = groupby(sorted(by_target, key=self._round), self._round)
        return [task for _, targets in rounds for task in _in_turns(by_target[target] for target in targets)]

    def _round(self, target: Target) -> int:
        return int(not self.classes.survey.readings[target.name].has_device_code) if target.source else 2

    def _sample(self, unit: Target, linked: Sequence[Task]) -> list[Config]:
        reading = self.classes.survey.readings[unit.name]
        already = tuple(map(self.classes.witness, linked))
        key = (reading.contexts, reading.splitters, reading.regions, already)
        if key not in self._samples:
            self._samples[key] = unit_sample(self.classes, unit, already)
        return self._samples[key]

    def _all(self, target: Target, until: Phase = Phase.LINK) -> Iterator[Task]:
        return (Task(target, when, until) for when in self.classes.of(target))

    def _at(self, target: Target, configs: Iterable[Config]) -> list[Task]:
        return [self.classes.task_at(target, config) for config in configs]

    def tasks(self) -> Iterator[Task]:
        yield from self.first_tasks
        if self.depth == "exact":
            done = set(self.first_tasks)
            rest = chain(_in_turns(map(self._all, self.units)), _in_turns(map(self._all, self.links)))
            yield from (task for task in rest if task not in done)

    def sizes(self) -> Counter[Target]:
        """The number of tasks of each target, counted up to `COUNTED_UP_TO`."""
        if self.depth != "exact":
            return Counter(task.target for task in self.first_tasks)
        sizes = Counter({target: self.classes.count(target, COUNTED_UP_TO) for target in self.targets})
        if self.links:  # links may take units that are not checked themselves
            sizes.update(task.target for task in self.first_tasks if task.target not in self.targets)
        return sizes

    def is_narrowed_in_full(self, target: Target) -> bool:
        limit = _NARROWED_IN_FULL[bool(target.source)]
        return self.classes.count(target, limit + 1) <= limit

    def narrowing(self, failed: Task, until: Phase) -> list[Task]:
        """What tells the condition of a failure: all classes of its target, or if they are too many, its neighbours."""
        target = failed.target
        if self.is_narrowed_in_full(target):
            return list(self._all(target, until))
        witness = self.classes.witness(failed)
        parts = [target.when & cell for cells in self.space.cells for cell in cells]
        near = self._at(target, [self.space.pick(part, witness) for part in parts if part.satisfiable()])
        return [Task(target, task.when, until) for task in dict.fromkeys(near)]


def _in_turns(groups: Iterable[Iterable[Task]]) -> Iterator[Task]:
    return (task for turn in zip_longest(*groups) for task in turn if task)
