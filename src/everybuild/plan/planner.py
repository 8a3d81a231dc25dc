"""The tasks of a depth, in the order in which to run them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby, islice, zip_longest

from everybuild.model import Phase, Target
from everybuild.model.report import Depth
from everybuild.plan.classes import Classes, Task
from everybuild.plan.cover import link_sample, unit_sample
from everybuild.rules.prediction import Forecast
from everybuild.space import Cond, Config
from everybuild.space.sample import partition

ALL_UP_TO = 12
"""`cover` builds every class of a target that has no more than these."""
COUNTED_UP_TO = 20_000
_NARROWED_IN_FULL = 512
_NARROWED_SPARINGLY = 48
"""For a link, which needs a whole build for each class, and in an inferred space, where every file has many."""


class Planner:
    def __init__(
        self,
        classes: Classes,
        targets: Sequence[Target],
        depth: Depth,
        forecasts: Sequence[Forecast] = (),
        scopes: Mapping[Target, Cond] | None = None,
    ) -> None:
        """`scopes` limits each target to some configurations. A class that reaches into them is still taken whole."""
        self.forecasts, self.scopes = forecasts, scopes or {}
        self.classes, self.space, self.targets, self.depth = classes, classes.space, targets, depth
        self.units = [target for target in targets if target.source]
        self.links = [target for target in targets if not target.source]
        self._samples: dict[object, list[Config]] = {}
        self._counts: dict[object, int] = {}
        self._goes_on = depth == "exact"
        """Whether there are more tasks than `first_tasks`."""

    def scope(self, target: Target) -> Cond:
        return self.scopes.get(target, target.when)

    def is_in_scope(self, task: Task) -> bool:
        return (task.when & self.scope(task.target)).satisfiable()

    def keep_only(self, tasks: list[Task]) -> None:
        self.first_tasks, self._goes_on = tasks, False

    def comes_to(self, task: Task) -> bool:
        """Whether it is sure to be in the plan, if not among `first_tasks` then later."""
        return self._goes_on and task.target in self.targets and self.is_in_scope(task)

    def is_small(self, target: Target) -> bool:
        return self._count(target, ALL_UP_TO + 1) <= ALL_UP_TO

    def _count(self, target: Target, limit: int) -> int:
        if self.scope(target) == target.when:
            return self.classes.count(target, limit)
        if (key := (self.classes.shape(target), self.scope(target), limit)) not in self._counts:
            self._counts[key] = sum(1 for _ in islice(self._parts(target), limit))
        return self._counts[key]

    def _parts(self, target: Target) -> Iterator[Cond]:
        """What lies in the scope of each class."""
        contexts, splitters = self.classes.shape(target)
        return (part for context in contexts for part in partition(context & self.scope(target), splitters))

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
            small = self.is_small(link)
            for task in self._all(link) if small else self._at(link, link_sample(self.classes, link, self.scope(link))):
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
        key = (reading.contexts, reading.splitters, reading.regions, self.scope(unit), already)
        if key not in self._samples:
            self._samples[key] = unit_sample(self.classes, unit, self.scope(unit), already)
        return self._samples[key]

    def _all(self, target: Target, until: Phase = Phase.LINK) -> Iterator[Task]:
        if self.scope(target) == target.when:
            return (Task(target, when, until) for when in self.classes.of(target))
        tasks = (self.classes.task_at(target, self.space.pick(part)) for part in self._parts(target))
        return (Task(target, task.when, until) for task in tasks)

    def _at(self, target: Target, configs: Iterable[Config]) -> list[Task]:
        return [self.classes.task_at(target, config) for config in configs]

    def tasks(self) -> Iterator[Task]:
        yield from self.first_tasks
        if self._goes_on:
            done = set(self.first_tasks)
            rest = chain(_in_turns(map(self._all, self.units)), _in_turns(map(self._all, self.links)))
            yield from (task for task in rest if task not in done)

    def sizes(self) -> Counter[Target]:
        """The number of tasks of each target, counted up to `COUNTED_UP_TO`."""
        if not self._goes_on:
            return Counter(task.target for task in self.first_tasks)
        sizes = Counter({target: self._count(target, COUNTED_UP_TO) for target in self.targets})
        if self.links:  # links may take units that are not checked themselves
            sizes.update(task.target for task in self.first_tasks if not self.comes_to(task))
        return +sizes

    def is_narrowed_in_full(self, target: Target) -> bool:
        limit = _NARROWED_IN_FULL if target.source and not self.classes.project.is_inferred else _NARROWED_SPARINGLY
        return self._count(target, limit + 1) <= limit

    def narrowing(self, failed: Task, until: Phase) -> list[Task]:
        """What tells the condition of a failure: all classes of its target, or if they are too many, its neighbours."""
        target = failed.target
        if self.is_narrowed_in_full(target):
            return list(self._all(target, until))
        witness = self.classes.witness(failed)
        parts = [self.scope(target) & cell for cells in self.space.cells for cell in cells]
        near = self._at(target, [self.space.pick(part, witness) for part in parts if part.satisfiable()])
        return [Task(target, task.when, until) for task in dict.fromkeys(near)]


def _in_turns(groups: Iterable[Iterable[Task]]) -> Iterator[Task]:
    return (task for turn in zip_longest(*groups) for task in turn if task)
