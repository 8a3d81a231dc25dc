"""The size of a plan, and roughly how long it will take."""

from collections import Counter
from collections.abc import Mapping

from everybuild.model import Plan, Target
from everybuild.model.report import Stages
from everybuild.plan import Classes, Planner
from everybuild.plan.costs import guessed_seconds
from everybuild.plan.planner import COUNTED_UP_TO
from everybuild.store import key_of

# A cheaper compile takes these seconds, and this share of what the real one takes beyond them.
_SCREEN_SECONDS = {"front_ends": 3.0, "unoptimised": 5.0}
_SCREEN_SHARE = {"front_ends": 0.03, "unoptimised": 0.2}


def plan_of(planner: Planner, cores: int = 0) -> Plan:
    """Without `cores`, for as many as this machine is given."""
    classes, sizes = planner.classes, planner.sizes()
    screens = Counter((task.target, task.stages) for task in planner.first_tasks if task.screen)
    costs = {target: _seconds(classes, target) for target in sizes}
    seconds = sum(count * costs[target] for target, count in sizes.items())
    stages = Counter(real=sum(count for target, count in sizes.items() if target.source))
    for (target, name), count in screens.items():
        seconds -= count * max(costs[target] - _SCREEN_SECONDS[name], 0) * (1 - _SCREEN_SHARE[name])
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
        estimated_seconds=round(seconds / (cores or classes.survey.site.toolbox.processes.jobs), 1),
        runs=runs,
        stages=Stages(**stages),
    )


def remember_times(classes: Classes, seconds: Mapping[Target, float]) -> None:
    for target, taken in seconds.items():
        classes.survey.site.toolbox.files.store.put("facts", _key(classes, target), taken)


def _key(classes: Classes, target: Target) -> str:
    return key_of(seconds=target.name, project=classes.project.root.name)


def _seconds(classes: Classes, target: Target) -> float:
    timed = classes.survey.site.toolbox.files.store.get("facts", _key(classes, target), float)
    return guessed_seconds(classes, target) if timed is None else timed
