"""The classes of equal input of each unit and link, and the job that stands for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from everybuild.model import Job, Phase, Project, Target
from everybuild.model.project import with_switches
from everybuild.source import Survey
from everybuild.space import Cond, Config, implies
from everybuild.space.sample import part_holding, partition

Shape = tuple[tuple[Cond, ...], tuple[Cond, ...]]
"""A target's contexts, which are disjoint, and the splitters that cut them further."""


@dataclass(frozen=True)
class Task:
    """Build a target once, for all the configurations of one class."""

    target: Target
    when: Cond
    until: Phase = Phase.LINK


class Classes:
    def __init__(self, project: Project, survey: Survey) -> None:
        self.project, self.space, self.survey = project, project.space, survey
        self._links: dict[Target, Shape] = {}
        self._counts: dict[tuple[Shape, int], int] = {}

    def shape(self, target: Target) -> Shape:
        if target.source:
            reading = self.survey.readings[target.name]
            return reading.contexts, reading.splitters
        if target not in self._links:
            contexts = tuple(variant.when for variant in target.variants)
            shapes = [self.shape(needed) for needed in self.inputs(target)]
            splitters = [
                *target.splitters,
                *target.takes.values(),
                *(s for shape in shapes for part in shape for s in part),
            ]
            self._links[target] = contexts, tuple(dict.fromkeys(splitters))
        return self._links[target]

    def inputs(self, link: Target) -> list[Target]:
        names = dict.fromkeys(name for variant in link.variants for name in variant.inputs)
        return [self.project.targets[name] for name in names]

    def units_of(self, link: Target) -> list[Target]:
        """Those that it takes in any configuration, also through other links."""
        met = {link: None}
        pending = [link]
        while pending:
            fresh = [target for target in self.inputs(pending.pop()) if target not in met]
            met.update(dict.fromkeys(fresh))
            pending += fresh
        return [target for target in met if target.source]

    def of(self, target: Target) -> Iterator[Cond]:
        contexts, splitters = self.shape(target)
        return (part for context in contexts for part in partition(context, splitters))

    def count(self, target: Target, limit: int) -> int:
        """How many classes it has, or `limit` if at least that many."""
        key = (self.shape(target), limit)
        if key not in self._counts:
            self._counts[key] = sum(1 for _ in islice(self.of(target), limit))
        return self._counts[key]

    def task_at(self, target: Target, config: Config) -> Task:
        contexts, splitters = self.shape(target)
        point = self.space.point(config)
        return Task(
            target, part_holding(point, next(context for context in contexts if implies(point, context)), splitters)
        )

    def witness(self, task: Task) -> Config:
        return self.space.pick(task.when)

    def needs(self, task: Task) -> list[Task]:
        if task.target.source:
            return []
        config = self.witness(task)
        names = task.target.inputs_at(self.space.point(config))
        return [self.task_at(self.project.targets[name], config) for name in names]

    def job(self, task: Task) -> Job:
        if self.project.real_job:
            return replace(self.project.real_job(task.target.name, self.witness(task)), until=task.until)
        point = self.space.point(self.witness(task))
        command = task.target.variant_at(point).command
        command = replace(command, argv=with_switches(command.argv, self.project.switches, point))
        return Job(command, task.target.name, task.target.source, tuple(map(self.job, self.needs(task))), task.until)
