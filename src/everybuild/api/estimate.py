"""The size of a plan, and roughly how long it will take."""

from collections.abc import Mapping

from everybuild.model import Plan, Target
from everybuild.plan import Classes, Planner
from everybuild.plan.planner import COUNTED_UP_TO
from everybuild.store import key_of

# For a unit that has never been timed. An empty CUDA file takes the first. The second is a rough guess from one
# template-heavy project: it only feeds a dry run's estimate, and a measured time replaces it.
_SECONDS_AT_LEAST = 1.5
_SECONDS_A_KILOBYTE = 0.1
_SECONDS_A_LINK = 0.5


def plan_of(planner: Planner) -> Plan:
    classes, sizes = planner.classes, planner.sizes()
    seconds = sum(count * _seconds(classes, target) for target, count in sizes.items())
    runs: dict[str, int] = {}
    for target, count in sizes.items():
        runs[target.label] = runs.get(target.label, 0) + count
    return Plan(
        units=sum(bool(target.source) for target in sizes),
        matrix_compiles=sum(classes.space.count(target.when) for target in sizes if target.source),
        compiles=sum(count for target, count in sizes.items() if target.source),
        links=sum(count for target, count in sizes.items() if not target.source),
        truncated=planner.depth == "exact" and COUNTED_UP_TO in sizes.values(),
        estimated_seconds=round(seconds / classes.survey.site.toolbox.processes.jobs, 1),
        runs=runs,
    )


def remember_times(classes: Classes, seconds: Mapping[Target, float]) -> None:
    for target, taken in seconds.items():
        classes.survey.site.toolbox.files.store.put("facts", _key(classes, target), taken)


def _key(classes: Classes, target: Target) -> str:
    return key_of(seconds=target.name, project=classes.project.root.name)


def _seconds(classes: Classes, target: Target) -> float:
    if (timed := classes.survey.site.toolbox.files.store.get("facts", _key(classes, target), float)) is not None:
        return timed
    if not target.source:
        return _SECONDS_A_LINK
    blocks = (block for file in classes.survey.readings[target.name].own_files for block in file.blocks)
    return _SECONDS_AT_LEAST + _SECONDS_A_KILOBYTE * sum(len(text) for block in blocks for text in block.texts) / 1000
