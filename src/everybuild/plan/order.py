"""The order of the work: first what was changed recently, then each round, with what is cheap or least tried first."""

import os
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from functools import cache

from everybuild.model import Target
from everybuild.plan.classes import InputClasses, Task

RecentChanges = Sequence[frozenset[str]]
"""The files of each change to the project, the latest first."""

_RUNTIME_HEADER = re.compile(r"cuda\w*\.h|hip_runtime\w*\.h")
_MOST_FRESH, _LEAST_SHARE = 8, 0.04
"""In a hurry, so many units with the largest shares of the recent changes do not wait for the rounds."""
_WITHOUT_GPU_CODE = 0.02
"""The weight of a unit that includes no toolkit header: few axes can affect it."""
# An empty CUDA file takes the first. The second is a rough guess from one template-heavy project.
_SECONDS_AT_LEAST = 1.5
_SECONDS_A_KILOBYTE = 0.1
_HEAVY_HEADERS, _SECONDS_FOR_HEAVY_HEADERS = 4_000_000, 20
"""PyTorch's headers have about twice as many characters, and cost far more than the code of most extensions."""
_SECONDS_A_LINK = 0.5


def by_promise(
    classes: InputClasses, rounds: Mapping[Task, int], history: RecentChanges, failing: Container[str], hurried: bool
) -> list[Task]:
    """Sort by round, then by cost for each expected fault. A target's further tasks are far less likely to show one."""
    targets = list(dict.fromkeys(task.target for task in rounds))
    units = [target for target in targets if target.source]
    recent = _recently_changed(classes, units, history)
    cost = cache(lambda target: guessed_seconds(classes, target))
    changed = (unit for unit in units if hurried and recent[unit] >= _LEAST_SHARE and uses_gpu(classes, unit))
    fresh = sorted(changed, key=lambda unit: -recent[unit])[:_MOST_FRESH]

    def price(target: Target) -> float:
        if not target.source:  # it needs a whole build
            return cost(target) + sum(map(cost, classes.units_of(target)))
        weight = 1 if uses_gpu(classes, target) else _WITHOUT_GPU_CODE
        return cost(target) / (1 / len(units) + recent[target]) / weight

    prices, turns, keys = {target: price(target) for target in targets}, Counter[object](), {}
    for task in sorted(rounds, key=rounds.__getitem__):
        target = task.target
        place = -2 if target.name in failing else -1 if target in fresh else rounds[task]
        turns[target, place] += 1
        keys[task] = place, prices[target] * turns[target, place] ** 2
    return sorted(keys, key=keys.__getitem__)


def _recently_changed(classes: InputClasses, units: Sequence[Target], history: RecentChanges) -> dict[Target, float]:
    """Each unit's share of the recent changes. A change to a header is divided among its includers."""
    sources = classes.preprocessed.unit_sources
    names = {unit: {unit.label, *(file.name for file in sources[unit.name].own_files)} for unit in units}
    readers = Counter(name for own in names.values() for name in own)
    weights: dict[str | None, float] = dict.fromkeys(readers, 0.0)
    for age, changed in enumerate(filter(None, (readers.keys() & files for files in history)), 1):
        for name in changed:
            weights[name] += 1 / age / len(changed) / readers[name]
    return {unit: sum(map(weights.__getitem__, own)) for unit, own in names.items()}


def uses_gpu(classes: InputClasses, unit: Target) -> bool:
    unit_source = classes.preprocessed.unit_sources[unit.name]
    included = (os.path.basename(inclusion.file.path) for inclusion in unit_source.inclusions)
    return unit_source.has_device_code or any(map(_RUNTIME_HEADER.fullmatch, included))


def guessed_seconds(classes: InputClasses, target: Target) -> float:
    """How long a unit or a link takes, guessed from its source alone, and so the same on every machine."""
    # Whole steps, so that the small differences between machines' system headers change no plan.
    heavy = foreign_size(classes, target) // _HEAVY_HEADERS * _SECONDS_FOR_HEAVY_HEADERS
    return seconds_for_own_code(classes, target) + heavy


def seconds_for_own_code(classes: InputClasses, target: Target) -> float:
    if not target.source:
        return _SECONDS_A_LINK
    blocks = (block for file in classes.preprocessed.unit_sources[target.name].own_files for block in file.blocks)
    return _SECONDS_AT_LEAST + _SECONDS_A_KILOBYTE * sum(len(text) for block in blocks for text in block.texts) / 1000


def foreign_size(classes: InputClasses, target: Target) -> int:
    """How many characters of code the default build of a unit takes from headers outside the project."""
    summaries = classes.preprocessed.unit_sources[target.name].summaries if target.source else ()
    point = classes.space.point(classes.space.pick(target.when))
    return sum(size for each in summaries for when, size in each.foreign_sizes.items() if (when & point).satisfiable())
