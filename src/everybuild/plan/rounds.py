"""The rounds of depth `cover`. Each is whole in itself, so a run that is stopped can say what it has shown."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from everybuild.model import Phase, Target
from everybuild.plan.classes import InputClasses, Task
from everybuild.plan.cover import corners_of, distinct
from everybuild.space import Cond, Config, Space, implies
from everybuild.space.sample import covering


class Round(IntEnum):
    """The rounds, in order."""

    SUSPECTS = 0
    FILES = 1
    """Every file and every region, once."""
    CORNERS = 2
    ASSEMBLER = 3
    """Every region at the ends of its condition."""
    PAIRS = 4
    """Headers with toolkits, conditions with each other, and flags."""
    LINKS = 5


class Demand(NamedTuple):
    """A condition that must be true in some compile of a unit, which must go at least so far."""

    when: Cond
    until: Phase
    round: Round


class Visit(NamedTuple):
    """One compile of a unit."""

    config: Config
    until: Phase
    round: Round


def visits_for(space: Space, fixed: Iterable[Config], demands: Iterable[Demand]) -> list[Visit]:
    """Few compiles that meet all demands. The `fixed` configurations take what they can."""
    # Those that need the assembler go first, since a front end fits in with any of them.
    left = sorted({demand: None for demand in demands if demand.when.satisfiable()}, key=lambda d: -d.until)
    visits = []

    def visit(config: Config) -> None:
        point = space.point(config)
        met = {demand for demand in left if implies(point, demand.when)}
        left[:] = [demand for demand in left if demand not in met]
        if any(demand.round == Round.FILES for demand in met):
            visits.append(Visit(config, Phase.FRONT_END, Round.FILES))
            met = {demand for demand in met if demand.until > Phase.FRONT_END}
        if met:
            visits.append(Visit(config, max(demand.until for demand in met), min(demand.round for demand in met)))

    for config in fixed:
        visit(config)
    for config in covering(space, [demand.when for demand in left]):
        visit(config)
    return visits


def in_rounds(classes: InputClasses, unit: Target, scope: Cond, tasks: Iterable[Task]) -> dict[Task, Round]:
    """The round of each task of a unit that is covered alone, by what it adds to the tasks before it."""
    regions = classes.preprocessed.unit_sources[unit.name].region_conditions
    unseen, rounds = distinct([scope, *(region & scope for region in regions)]), {}
    corners = classes.space.any(corners_of(classes.space, scope))
    for task in dict.fromkeys(tasks):
        if len(left := [region for region in unseen if not (region & task.when).satisfiable()]) < len(unseen):
            unseen, rounds[task] = left, Round.FILES
        elif (task.when & corners).satisfiable():
            rounds[task] = Round.CORNERS
        else:
            rounds[task] = Round.ASSEMBLER if task.until > Phase.FRONT_END else Round.PAIRS
    return rounds
