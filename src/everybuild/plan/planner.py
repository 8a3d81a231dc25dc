"""Plan the tasks of a depth, and the further tasks that isolate a failure."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain, filterfalse, zip_longest

from everybuild.model import Phase, Target
from everybuild.model.report import Depth
from everybuild.outline import SymbolIndex
from everybuild.plan.classes import InputClasses, Task
from everybuild.plan.combinations import combination_tasks, is_combination
from everybuild.plan.cover import Sample, is_single, unit_sample
from everybuild.plan.instances import Instances
from everybuild.plan.linked import link_sample, link_samples
from everybuild.plan.order import by_promise, guessed_seconds, uses_gpu
from everybuild.plan.policy import COUNTED_UP_TO, FULL_COMPILES, CoverPolicy
from everybuild.plan.rounds import Round, in_rounds
from everybuild.plan.together import Together
from everybuild.plan.witnesses import other_places, witness_of
from everybuild.project.matrix import by_vendor, likely_bases
from everybuild.rules import Suspect
from everybuild.rules.prediction import PredictedCause
from everybuild.space import ARCH, TOOLKIT, Cond, Config, implies
from everybuild.space.names import DEFAULT_ARCH


class Planner:
    """The tasks of one depth. `scopes` limits each target to the input classes that overlap some configurations."""

    def __init__(
        self,
        classes: InputClasses,
        targets: Sequence[Target],
        depth: Depth,
        predicted_causes: Sequence[PredictedCause] = (),
        scopes: Mapping[Target, Cond] | None = None,
        *,
        policy: CoverPolicy = FULL_COMPILES,
        symbols: SymbolIndex | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        """`symbols` are those that the rules have read. `checkpoint` is called now and then, and may raise to stop."""
        self._symbols, self._checkpoint = symbols, checkpoint
        self.policy, self.screens = policy, policy.screens and depth == "cover"
        self.predicted_causes = predicted_causes
        self._is_of_a_change = scopes is not None
        self._scopes = {target: scope for target, scope in (scopes or {}).items() if scope != target.when}
        self.classes, self.space, self.targets, self.depth = classes, classes.space, targets, depth
        self.units = [target for target in targets if target.source]
        self.links = [target for target in targets if not target.source]
        self._samples: dict[object, Sample] = {}
        self.goes_on = depth == "exact"
        """Whether there are more tasks than `first_tasks`."""

    def scope(self, target: Target) -> Cond:
        return self._scopes.get(target, target.when)

    def is_in_scope(self, task: Task) -> bool:
        return (task.when & self.scope(task.target)).satisfiable()

    def keep_only(self, tasks: list[Task]) -> None:
        self.rounds, self.goes_on = {task: self.rounds.get(task, Round.PAIRS) for task in tasks}, False

    def comes_to(self, task: Task) -> bool:
        """Whether the plan is sure to reach this task, among `first_tasks` or later."""
        return self.goes_on and task.target in self.targets and self.is_in_scope(task)

    def is_small(self, target: Target) -> bool:
        return self._has_at_most(target, self.policy.all_up_to)

    def _has_at_most(self, target: Target, count: int) -> bool:
        return self.classes.count(target, count + 1, self._scopes.get(target)) <= count

    @cached_property
    def witnesses(self) -> dict[PredictedCause, Task]:
        return {cause: self._witness(cause.first) for cause in self.predicted_causes if self.depth != "predict"}

    def _witness(self, suspect: Suspect) -> Task:
        task = witness_of(self.classes, suspect, self.predicted_causes, self.policy)
        if task.target.source and is_combination(task.target):
            return replace(task, until=suspect.phase)
        if self.depth == "quick" or self._is_screened(task.target):
            return replace(task, until=Phase.OBJECT if self.screens else suspect.phase, screen=self.screens)
        return task

    @cached_property
    def rounds(self) -> dict[Task, Round]:
        """A witness of each suspect, then the tasks of `cover`, in order."""
        # A whole link's compiles would keep the other witnesses waiting.
        tasks = sorted(self.witnesses.values(), key=lambda task: not task.target.source and not task.partial_link)
        if self.depth == "quick":
            others = (other_places(self.classes, c, self.policy) for c in self.predicted_causes if c.first.sure)
            tasks += [*map(self._witness, chain.from_iterable(others)), *self._one_for_each_command()]
        first = dict.fromkeys(tasks, Round.SUSPECTS)
        return first if self.depth in ("predict", "quick") else first | self._cover() | first

    @property
    def first_tasks(self) -> list[Task]:
        return list(self.rounds)

    @cached_property
    def instances(self) -> Instances:
        """A shard follows up what its own tasks were to show."""
        own: defaultdict[Target, list[Cond]] = defaultdict(list)
        for task in self.rounds:
            own[task.target] += [task.when] * (task.until >= Phase.ASSEMBLE)
        claims = self._together.claims if self.screens and self._together else []
        planned = cache(lambda unit: self.space.any(own[unit]))
        claims = [c for c in claims if (planned(c.first) & c.end & c.users[c.first]).satisfiable()]
        return Instances(self.classes, claims, self.policy.most_users)

    def _one_for_each_command(self) -> Iterator[Task]:
        """In the default configuration, the cheapest unit of each set that has the same flags."""
        space, chosen = self.space, dict[object, Task]()
        default_arch = space.among(ARCH, [at for at, key in enumerate(space.axes[ARCH].keys) if key == DEFAULT_ARCH])
        units = sorted(filterfalse(is_combination, self.units), key=lambda unit: guessed_seconds(self.classes, unit))
        for vendor in by_vendor(space, space.universe):
            near = next(likely_bases(space, vendor)) if self.classes.project.is_inferred else space.default
            near = space.pick(vendor & default_arch, near) if (vendor & default_arch).satisfiable() else near
            for unit in (unit for unit in units if (self.scope(unit) & vendor).satisfiable()):
                task = self.classes.task_at(unit, config := space.pick(self.scope(unit) & vendor, near))
                command = unit.case_at(space.point(config)).command
                chosen.setdefault((command.argv, command.cwd, os.path.splitext(unit.label)[1]), task)
        return iter(chosen.values())

    def _is_screened(self, target: Target) -> bool:
        return self.screens and bool(target.source) and not self.is_small(target)

    def _cover(self) -> dict[Task, Round]:
        links = [task for link in self.links for task in self._of_link(link)]
        needs: dict[Task, list[Task]] = {}
        pending = links.copy()
        while pending:
            if (task := pending.pop()) not in needs:
                needs[task] = self.classes.needs(task)
                pending += needs[task]
        linked, rounds = {task.target for task in needs}, dict[Task, Round]()
        for unit in self.units:
            self._checkpoint()
            rounds |= self._of_unit(unit, needs, unit in linked)
        rounds |= dict.fromkeys(links, Round.LINKS)
        ordered: dict[Task, Round] = {}

        def add(task: Task) -> None:
            if task not in ordered:
                for needed in needs.get(task, ()):
                    add(needed)
                ordered[task] = rounds.get(task, Round.LINKS)

        for task in by_promise(self.classes, rounds, self.policy.history, self.policy.failing, self.policy.hurried):
            add(task)
        return ordered

    def _of_link(self, link: Target) -> list[Task]:
        self._checkpoint()
        if is_combination(link):
            return combination_tasks(self.classes, link, self.scope(link))
        if self.is_small(link):
            return list(self._all(link))
        if not self._together or all(unit.user for unit in self._together.visits):
            return self._at(link, link_sample(self.classes, link, self.scope(link)))
        return [replace(task, screened_inputs=self._screened) for task in self._at(link, self._linked_together[link])]

    @cached_property
    def _linked_together(self) -> dict[Target, list[Config]]:
        assert self._together
        scopes = {link: self.scope(link) for link in self.links if not self.is_small(link) and not link.user}
        return link_samples(self.classes, scopes, self._together.corners, self._checkpoint)

    @cached_property
    def _together(self) -> Together | None:
        """The plan of the units that are not small, if they are many, users' files, or a change to plain host code."""
        sources = self.classes.preprocessed.unit_sources
        read = (unit for unit in self.units if sources[unit.name].passes and not sources[unit.name].problem)
        scopes = {unit: self.scope(unit) for unit in read if not self.is_small(unit) and not is_combination(unit)}
        own = [unit for unit in scopes if not unit.user]
        if len(own) <= self.policy.alone_up_to and (not self._is_of_a_change or self._needs_a_toolkit(own)):
            scopes = {unit: scope for unit, scope in scopes.items() if unit.user}
        if not scopes:
            return None
        symbols = self._symbols or SymbolIndex(self.classes.preprocessed)
        suspected = {each.target for cause in self.predicted_causes for each in cause.members if each.sure}
        policy = replace(self.policy, screens=self.screens)
        return Together(self.classes, scopes, symbols, suspected, policy, self._checkpoint)

    def _needs_a_toolkit(self, units: Collection[Target]) -> bool:
        return not units or any(uses_gpu(self.classes, unit) for unit in units)

    @cached_property
    def _screened(self) -> frozenset[str]:
        """The units that are covered together, and have a cheaper way to be compiled."""
        sources = self.classes.preprocessed.unit_sources
        units = self._together.visits if self._together and self.screens else ()
        return frozenset(unit.name for unit in units if sources[unit.name].has_device_code)

    def _sample(self, unit: Target) -> Sample:
        unit_source, scope = self.classes.preprocessed.unit_sources[unit.name], self.scope(unit)
        if (key := (self.classes.shape(unit), unit_source.region_conditions, scope)) not in self._samples:
            self._samples[key] = unit_sample(self.classes, unit, scope)
        return self._samples[key]

    def _of_unit(self, unit: Target, for_links: Container[Task], is_linked: bool) -> dict[Task, Round]:
        if is_combination(unit):
            return dict.fromkeys(combination_tasks(self.classes, unit, self.scope(unit)), Round.PAIRS)
        if not self._together or unit not in self._together.visits:
            tasks = self._all(unit) if self.is_small(unit) else self._alone(unit, for_links, is_linked)
            return in_rounds(self.classes, unit, self.scope(unit), tasks)
        rounds: dict[Task, Round] = {}
        for config, until, in_round in self._together.visits[unit]:
            task = self.classes.task_at(unit, config)
            if unit.name in self._screened:
                linked = replace(task, screen=True)
                task = linked if until > Phase.FRONT_END and linked in for_links else replace(linked, until=until)
            rounds[task] = min(in_round, rounds.get(task, in_round))
        return rounds

    def _alone(self, unit: Target, for_links: Container[Task], is_linked: bool) -> list[Task]:
        sample = self._sample(unit)
        firsts = [config for config, until in sample if until == Phase.OBJECT]
        firsts = [config for config in firsts if is_single(self.space, config[ARCH])]  # a list costs a pass for each
        looks = self._at(unit, firsts if self.screens and self.policy.hurried else [])
        tasks = [replace(task, until=Phase.FRONT_END, screen=True) for task in looks]
        for config, until in sample:
            real = self.classes.task_at(unit, config)
            tasks.append(Task(unit, real.when, until, True) if self.screens and real not in for_links else real)
        if self.screens and not is_linked:  # the optimisers see each unit once
            tasks += self._at(unit, [self.space.pick(self.scope(unit))])
        return tasks

    def _all(self, target: Target) -> Iterator[Task]:
        if (scope := self._scopes.get(target)) is None:
            return (Task(target, when) for when in self.classes.of(target))
        return (self.classes.task_at(target, self.space.pick(part)) for part in self.classes.of(target, scope))

    def _at(self, target: Target, configs: Iterable[Config]) -> list[Task]:
        return [self.classes.task_at(target, config) for config in configs]

    def tasks(self) -> Iterator[Task]:
        yield from self.first_tasks
        if self.goes_on:
            done = set(self.first_tasks)
            rest = chain(_in_turns(map(self._all, self.units)), _in_turns(map(self._all, self.links)))
            yield from (task for task in rest if task not in done)

    def sizes(self) -> Counter[Target]:
        """The number of tasks of each target, counted up to `COUNTED_UP_TO`."""
        if not self.goes_on:
            return Counter(task.target for task in self.first_tasks)
        sizes = Counter({t: self.classes.count(t, COUNTED_UP_TO, self._scopes.get(t)) for t in self.targets})
        if self.links:  # links may need units that are not checked themselves
            sizes.update(task.target for task in self.first_tasks if not self.comes_to(task))
        return +sizes

    def is_isolated_in_full(self, target: Target) -> bool:
        if self.depth == "quick" or is_combination(target):
            return False
        is_cheap = target.source and not self.classes.project.is_inferred and not self._is_among_many(target)
        return self._has_at_most(target, self.policy.isolated_in_full if is_cheap else self.policy.isolated_sparingly)

    def _is_among_many(self, unit: Target) -> bool:
        """All classes of one such unit may cost as much as the whole plan."""
        return self.depth == "cover" and unit.name in self._screened

    def cheap_retry(self, failed: Task, phase: Phase) -> Task | None:
        """The cheapest task that may show a failure again. If it does, such tasks are enough to isolate it."""
        if self.screens and failed.target.source and phase < Phase.LINK:
            is_large = not self._has_at_most(failed.target, self.policy.isolated_sparingly)
            return Task(failed.target, failed.when, max(phase, Phase.FRONT_END), True) if is_large else None
        return None

    def around_predicted(self, failed: Task) -> list[Task]:
        """The same options with a toolkit or architecture that has no predicted fault, since one fault hides others."""
        target, space, witness = failed.target, self.space, self.classes.witness(failed)
        own = (each for cause in self.predicted_causes for each in cause.members if each.sure and each.target is target)
        options = space.agreeing(witness, [at for at in range(len(space.axes)) if at not in (TOOLKIT, ARCH)])
        clear = self.scope(target) & options & space.universe & ~space.any(each.configurations(space) for each in own)
        if (
            self.depth != "cover"
            or not target.source
            or not clear.satisfiable()
            or implies(space.point(witness), clear)
        ):
            return []
        return [replace(failed, when=self.classes.task_at(target, space.pick(clear, witness)).when)]

    def isolating(self, failed: Task) -> tuple[list[Task], list[Task]]:
        """The tasks that find the condition of a failure, and those that would only refine it.

        These are all input classes of its target. If they are too many, they are those that differ on one axis.
        """
        target, space = failed.target, self.space
        if self.is_isolated_in_full(target):
            return [replace(failed, when=task.when) for task in self._all(target)], []
        witness, scope = self.classes.witness(failed), self.scope(target)
        first: dict[Task, None] = {}
        later: dict[Task, None] = {}
        for at in reversed(range(len(space.axes))):
            alone = scope & space.agreeing(witness, [other for other in range(len(space.axes)) if other != at])
            values = _ends_first(space.values_in(alone, at))
            early = min(len(values), self.policy.first_values)
            if self.depth == "quick":  # only the far ends
                values = _ends_first(space.values_in(scope, at))[: (early := 3)]
            for turn, value in enumerate([*values, *(v for v in space.values_in(scope, at) if v not in values)]):
                task = self.classes.task_at(target, space.pick(scope & space.cells[at][value], witness))
                (first if turn < early else later)[replace(failed, when=task.when)] = None
        return list(first), [task for task in later if task not in first and self.depth != "quick"]


def _ends_first(values: list[int]) -> list[int]:
    """The ends, the middle, the quarters, and so on. The last architecture is often `default`, so two count as last."""
    ordered, spans = [*values[:1], *values[-2:]], deque([values[1:-2]])
    while spans:
        if span := spans.popleft():
            middle = len(span) // 2
            ordered.append(span[middle])
            spans += [span[:middle], span[middle + 1 :]]
    return list(dict.fromkeys(ordered))


def _in_turns(groups: Iterable[Iterable[Task]]) -> Iterator[Task]:
    return (task for turn in zip_longest(*groups) for task in turn if task)
