"""The input classes of each translation unit and link, and the job that represents each class."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from msgspec.structs import replace

from everybuild.model import Job, Phase, Project, Target
from everybuild.model.places import WORK
from everybuild.model.project import with_switches
from everybuild.preprocessor import Preprocessed
from everybuild.space import ARCH, Cond, Config, implies
from everybuild.space.sample import part_holding, partition

Shape = tuple[tuple[Cond, ...], tuple[Cond, ...]]
"""A target's contexts, which are disjoint, and the splitters that cut them further."""


@dataclass(frozen=True)
class PartialLink:
    """A link of only the units that concern one symbol. The linker's errors about other symbols then mean nothing."""

    symbol: str
    units: frozenset[str]


@dataclass(frozen=True)
class Task:
    """One build of a target, which represents all the configurations of one input class."""

    target: Target
    when: Cond
    until: Phase = Phase.LINK
    screen: bool = False
    partial_link: PartialLink | None = None
    screened_inputs: frozenset[str] = frozenset()
    """For a link: the units whose objects may have cheaper device code."""

    @property
    def stages(self) -> str:
        """The field of `Stages` that counts it."""
        return "real" if not self.screen else "front_ends" if self.until <= Phase.FRONT_END else "unoptimised"


class InputClasses:
    """For each unit and link, the sets of configurations that give the tools the same input."""

    def __init__(self, project: Project, preprocessed: Preprocessed) -> None:
        self.project, self.space, self.preprocessed = project, project.space, preprocessed
        self._links: dict[Target, Shape] = {}
        self._inputs: dict[Target, list[Target]] = {}
        self._in_flags: dict[tuple[Cond, ...], list[int]] = {}
        self._counts: dict[tuple[Shape, Cond | None, int], int] = {}
        self._classes: dict[Shape, dict[Config, Cond]] = {}
        self._known: dict[Target, dict[Config, Cond]] = {}
        """The class of each configuration that was asked about. Units with the same shape share these."""

    def shape(self, target: Target) -> Shape:
        if target.source:
            unit_source = self.preprocessed.unit_sources[target.name]
            return unit_source.contexts, unit_source.splitters
        if target not in self._links:
            contexts = tuple(case.when for case in target.cases)
            shapes = [self.shape(needed) for needed in self.inputs(target)]
            of_inputs = (splitter for shape in shapes for part in shape for splitter in part)
            splitters = [*target.splitters, *target.takes.values(), *of_inputs]
            self._links[target] = contexts, tuple(dict.fromkeys(splitters))
        return self._links[target]

    def axes_in_flags(self, unit: Target) -> list[int]:
        """The axes that change the unit's flags, other than the toolkit with its riders, and the architecture."""
        space, contexts = self.space, self.shape(unit)[0]
        if contexts not in self._in_flags:
            others = (at for at in range(ARCH + 1, len(space.axes)) if at not in space.riders)
            self._in_flags[contexts] = [
                at for at in others if any(space.forget(c, [at]) & unit.when != c for c in contexts)
            ]
        return self._in_flags[contexts]

    def inputs(self, link: Target) -> list[Target]:
        if link not in self._inputs:
            names = dict.fromkeys(chain.from_iterable(dict.fromkeys(case.inputs for case in link.cases)))
            self._inputs[link] = [self.project.targets[name] for name in names]
        return self._inputs[link]

    def units_of(self, link: Target) -> list[Target]:
        """The units that are its link inputs in any configuration, also through other links."""
        met = {link: None}
        pending = [link]
        while pending:
            fresh = [target for target in self.inputs(pending.pop()) if target not in met]
            met.update(dict.fromkeys(fresh))
            pending += fresh
        return [target for target in met if target.source]

    def of(self, target: Target, within: Cond | None = None) -> Iterator[Cond]:
        """The target's classes, or the part of each that lies `within`."""
        contexts, splitters = self.shape(target)
        wholes = contexts if within is None else (context & within for context in contexts)
        return (part for whole in wholes for part in partition(whole, splitters))

    def count(self, target: Target, limit: int, within: Cond | None = None) -> int:
        """How many classes it has, or `limit` if at least that many."""
        if (key := (self.shape(target), within, limit)) not in self._counts:
            self._counts[key] = sum(1 for _ in islice(self.of(target, within), limit))
        return self._counts[key]

    def task_at(self, target: Target, config: Config) -> Task:
        if target not in self._known:
            self._known[target] = self._classes.setdefault(self.shape(target), {})
        known = self._known[target]
        if config not in known:
            contexts, splitters = self.shape(target)
            point = self.space.point(config)
            known[config] = part_holding(point, next(part for part in contexts if implies(point, part)), splitters)
        return Task(target, known[config])

    def witness(self, task: Task) -> Config:
        return self.space.pick(task.when)

    def needs(self, task: Task) -> list[Task]:
        if task.target.source:
            return []
        config = self.witness(task)
        names = task.target.inputs_at(self.space.point(config))
        needs = [self.task_at(self.project.targets[name], config) for name in names]
        if cheap := task.screened_inputs:
            return [
                Task(n.target, n.when, screen=n.target.name in cheap)
                if n.target.source
                else Task(n.target, n.when, screened_inputs=cheap)
                for n in needs
            ]
        if not (kept := task.partial_link):
            return needs
        parts = ([n] if n.target.source else self.needs(Task(n.target, n.when, partial_link=kept)) for n in needs)
        return [unit for part in parts for unit in part if unit.target.name in kept.units]

    def job(self, task: Task) -> Job:
        if task.partial_link:
            whole = self.job(Task(task.target, task.when))
            return _without(whole, {unit.name for unit in self.project.units} - task.partial_link.units)
        if self.project.real_job:
            real = self.project.real_job(task.target.name, self.witness(task))
            real = _screening(real, task.screened_inputs) if task.screened_inputs else real
            return replace(real, until=task.until, screen=task.screen)
        point = self.space.point(self.witness(task))
        command = task.target.case_at(point).command
        command = replace(command, argv=with_switches(command.argv, self.project.switches, point))
        inputs = tuple(map(self.job, self.needs(task)))
        return Job(command, task.target.name, task.target.source, inputs, task.until, task.screen)


def _screening(job: Job, units: Container[str]) -> Job:
    return replace(job, screen=job.output in units, inputs=tuple(_screening(each, units) for each in job.inputs))


def _without(link: Job, units: Container[str]) -> Job:
    """Remove these objects from a link job, and any library that becomes empty."""
    inputs = [job if job.source else _without(job, units) for job in link.inputs if job.output not in units]
    inputs = [job for job in inputs if job.source or job.inputs]
    gone = {f"{WORK}/{job.output}" for job in link.inputs} - {f"{WORK}/{job.output}" for job in inputs}
    argv = tuple(word for word in link.command.argv if word not in gone)
    return replace(link, command=replace(link.command, argv=argv), inputs=tuple(inputs))
