"""The size of a plan, and roughly how long it will take."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from statistics import median_low

from everybuild.model import Plan, Target
from everybuild.model.report import Stages
from everybuild.plan import InputClasses, Planner
from everybuild.plan.order import foreign_size, seconds_for_own_code
from everybuild.plan.policy import COUNTED_UP_TO
from everybuild.store import key_of
from everybuild.toolchains.services import Services

# A cheaper compile takes these seconds or those of its headers, and this share of what the real one takes beyond them.
_SCREEN_SECONDS = {"front_ends": 3.0, "unoptimised": 5.0}
_SCREEN_SHARE = {"front_ends": 0.03, "unoptimised": 0.2}
_SECONDS_A_MEGABYTE = 1.2
"""The cost of other packages' headers in one pass, as measured on Thrust. The first megabyte is CUDA's own."""


def plan_of(services: Services, planner: Planner, sizes: Mapping[Target, int], cores: int) -> Plan:
    """The summary of a plan for the report. `sizes` gives the number of tasks of each target."""
    classes = planner.classes
    screens = Counter((task.target, task.stages) for task in planner.rounds if task.screen)
    guess = _Guess(services, classes)
    costs = {target: guess.seconds(target) for target in sizes}
    seconds = sum(count * costs[target] for target, count in sizes.items())
    stages = Counter(real=sum(count for target, count in sizes.items() if target.source))
    for (target, name), count in screens.items():
        least = max(_SCREEN_SECONDS[name], guess.for_headers(target))
        seconds -= count * max(costs[target] - least, 0) * (1 - _SCREEN_SHARE[name])
        stages.update({name: count, "real": -count})
    runs: dict[str, int] = {}
    for target, count in sizes.items():
        runs[target.label] = runs.get(target.label, 0) + count
    return Plan(
        units=sum(bool(target.source) for target in sizes),
        matrix_compiles=sum(classes.space.count(target.when) for target in {*sizes, *planner.units} if target.source),
        compiles=sum(count for target, count in sizes.items() if target.source),
        links=sum(count for target, count in sizes.items() if not target.source),
        truncated=planner.depth == "exact" and COUNTED_UP_TO in sizes.values(),
        estimated_seconds=round(seconds / cores, 1),
        runs=runs,
        stages=Stages(**stages),
    )


def remember_time(services: Services, target: Target, seconds: float) -> None:
    services.store.put("facts", _key(services, target), seconds)


def _key(services: Services, target: Target) -> str:
    return key_of(seconds=target.name, project=str(services.root))


class _Guess:
    def __init__(self, services: Services, classes: InputClasses) -> None:
        self.services, self.classes, self.space = services, classes, classes.space
        self.for_headers = cache(self._for_headers)
        self._pass_counts: dict[int, int] = {}

    def seconds(self, target: Target) -> float:
        timed = self.services.store.get("facts", _key(self.services, target), float)
        if timed is not None:
            return timed
        return seconds_for_own_code(self.classes, target) * max(self._passes(target) - 1, 1) + self.for_headers(target)

    def _passes(self, target: Target) -> int:
        """The number of passes of a typical compile: a build may add architectures of its own to every command."""
        passes = self.classes.preprocessed.unit_sources[target.name].passes if target.source else None
        if not passes or not passes.each:
            return 1
        if id(passes) not in self._pass_counts:
            by_context = Counter(self.space.in_any_pass(where) for _, where in passes.each)
            self._pass_counts[id(passes)] = median_low(by_context.values())
        return self._pass_counts[id(passes)]

    def _for_headers(self, target: Target) -> float:
        megabytes = foreign_size(self.classes, target) / 1e6
        return _SECONDS_A_MEGABYTE * max(megabytes - 1, 0) * self._passes(target)
