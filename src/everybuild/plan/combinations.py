"""The few builds of the files that put a library's headers together, or beside a neighbour's."""

from everybuild.model import Phase, Target
from everybuild.plan.classes import InputClasses, Task
from everybuild.plan.cover import corners_of, distinct, sides_of
from everybuild.space import ARCH, TOOLKIT, Cond
from everybuild.space.sample import covering


def is_combination(target: Target) -> bool:
    return bool(target.user and target.user.is_combination)


def combination_tasks(classes: InputClasses, target: Target, scope: Cond) -> list[Task]:
    """The corners, and each region of an option. The files of a program are compiled for its links alone."""
    space, sources = classes.space, classes.preprocessed.unit_sources
    if target.source and target.user and target.user.is_linked:
        return []
    regions = (region for unit in classes.units_of(target) for region in sources[unit.name].region_conditions)
    of_options = distinct(scope & space.forget(region, [TOOLKIT, ARCH, *space.riders]) for region in regions)
    debugging = sides_of(scope, (space.cells[at][0] for at in space.positions("NDEBUG")))
    corners = list(corners_of(space, scope))
    if target.source:  # a clash of names shows in the front ends
        demands = [*(corner & side for corner in corners for side in debugging), *corners, *of_options]
        configs = covering(space, distinct(demands))
        return [Task(target, classes.task_at(target, config).when, Phase.FRONT_END) for config in configs]
    linkers = space.positions("linker")
    points = (space.forget(space.point(c), linkers) for c in covering(space, [*corners, *debugging, *of_options]))
    cells = [cell for at in linkers for cell in space.cells[at]] or [space.true]
    return [classes.task_at(target, space.pick(at)) for at in distinct(scope & p & c for p in points for c in cells)]
