"""The few configurations in which depth `cover` builds a unit, within its `scope`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from everybuild.model import Phase, Target
from everybuild.plan.classes import InputClasses
from everybuild.project.matrix import by_vendor
from everybuild.space import ARCH, TOOLKIT, Cond, Config, Space, implies
from everybuild.space.sample import covering

Sample = list[tuple[Config, Phase]]
"""The configurations to build, each with the last stage that can find something new there."""


class Demands(NamedTuple):
    """Conditions that must each be true in some compile of one unit, by how far that compile must go."""

    for_all: tuple[Cond, ...]
    for_assembler: tuple[Cond, ...]
    for_front_ends: tuple[Cond, ...]

    def sample(self, space: Space) -> Sample:
        unmet = {Phase.OBJECT: distinct(self.for_all), Phase.ASSEMBLE: distinct(self.for_assembler)}
        sample = []
        # The scarcest demands go first, since the common ones fit in anywhere.
        for config in covering(space, [*self.for_assembler, *self.for_all, *self.for_front_ends]):
            point, until = space.point(config), Phase.FRONT_END
            for phase, demands in unmet.items():
                unmet[phase] = [demand for demand in demands if not implies(point, demand)]
                until = max(until, phase) if len(unmet[phase]) < len(demands) else until
            sample.append((config, until))
        return sample


def unit_sample(classes: InputClasses, unit: Target, scope: Cond) -> Sample:
    """The sample of a unit that is covered alone.

    Every stage sees the corners, each region, each compiler, and each choice of flags with the oldest and the newest
    toolkit. The assembler also sees each region with each toolkit and at its lowest and highest architecture, and each
    #if both true and false. The front ends also see each region with every other #if both true and false.
    """
    space, unit_source = classes.space, classes.preprocessed.unit_sources[unit.name]
    regions = distinct([scope, *(region & scope for region in unit_source.region_conditions)])
    values = flag_values(classes, unit)
    # Tests of the version and the architecture in a toolkit's headers are not the project's conditions.
    splitters = without_riders(space, unit_source.splitters)
    chosen = [cut for cut in splitters if depends_on_options(space, cut, scope)]
    sides = sides_of(scope, [*regions[1:], *chosen, *values])
    with_ends = (end for value in flag_choices(classes, unit, scope) for end in toolkit_extremes(space, scope & value))
    corners = list(corners_of(space, scope))
    tools = (scope & cell for cell in (*compilers(space), *riding_values(space)))
    for_all = (*corners, *regions, *sides, *tools, *with_ends)
    for_assembler = [*corners, *(edge for region in regions for edge in arch_corners(space, region))]
    for_assembler += [region & cell for region in regions for cell in compilers(space)]
    for_assembler += arch_lists(space, scope)
    for_front_ends = (*sides_of(scope, splitters), *(region & side for side in sides for region in regions))
    return Demands(for_all, tuple(for_assembler), for_front_ends).sample(space)


def corners_of(space: Space, scope: Cond) -> Iterator[Cond]:
    """For each vendor, the newest toolkit with its highest architecture, then the oldest with its lowest."""
    for vendor in by_vendor(space, scope & space.universe):
        toolkits = list(toolkit_extremes(space, vendor))
        for end in (-1, 0):
            corner = (list(arch_extremes(space, toolkits[end])) or [toolkits[end]])[end]
            for at in space.with_role("host", "std", "package"):
                corner &= space.cells[at][space.values_in(corner, at)[end]]
            yield corner


def ends_of(space: Space, region: Cond) -> Iterator[Cond]:
    yield from arch_extremes(space, region)
    yield from toolkit_extremes(space, region)


def compilers(space: Space) -> list[Cond]:
    """Each toolkit and each listed host compiler: the oldest, then from the newest down."""
    kinds = (space.cells[at] for at in (TOOLKIT, *space.with_role("host")) if at not in space.riders)
    return [cell for cells in kinds for cell in (cells[0], *cells[:0:-1])]


def riding_values(space: Space) -> list[Cond]:
    return [cell for at in space.riders for cell in space.cells[at]]


def without_riders(space: Space, conditions: Iterable[Cond]) -> list[Cond]:
    """What a library's own headers test about it and about its host compiler is no demand on the project."""
    return list(dict.fromkeys(space.forget(each, space.riders) for each in conditions))


def flag_values(classes: InputClasses, unit: Target) -> list[Cond]:
    """Each value of each axis that changes the unit's flags."""
    return [cell for at in classes.axes_in_flags(unit) for cell in classes.space.cells[at]]


def flag_choices(classes: InputClasses, unit: Target, scope: Cond) -> list[Cond]:
    """Those values, and both sides of each further flag that an option decides. A flag for an architecture is none."""
    decided = (cut for cut in unit.splitters if depends_on_options(classes.space, cut, scope))
    return [*flag_values(classes, unit), *sides_of(scope, decided)]


def sides_of(scope: Cond, conditions: Iterable[Cond]) -> list[Cond]:
    return distinct(scope & side for condition in conditions for side in (condition, ~condition))


def depends_on_options(space: Space, condition: Cond, scope: Cond) -> bool:
    options = (at for at in range(ARCH + 1, len(space.axes)) if at not in space.riders)
    return space.forget(condition, options) & scope != condition & scope


def arch_lists(space: Space, scope: Cond) -> list[Cond]:
    return [scope & cell for at, cell in enumerate(space.cells[ARCH]) if not is_single(space, at)]


def arch_extremes(space: Space, region: Cond) -> Iterator[Cond]:
    """The region at the lowest and at the highest architecture that it has of each vendor."""
    axis = space.axes[ARCH]
    ranked = sorted((axis.ranks(axis.keys[at])[0], at) for at in space.values_in(region, ARCH) if is_single(space, at))
    for family in dict.fromkeys(rank[0] for rank, _ in ranked):
        own = [at for rank, at in ranked if rank[0] == family]
        yield from (region & space.cells[ARCH][at] for at in (own[0], own[-1]))


def toolkit_extremes(space: Space, region: Cond) -> Iterator[Cond]:
    """The region with the oldest and with the newest toolkit that it has of each vendor."""
    ranked = sorted(space.values_in(region & space.universe, TOOLKIT), key=space.toolkits.__getitem__)
    for _, own in groupby(ranked, lambda at: space.toolkits[at].platform):
        ends = list(own)
        yield from (region & space.cells[TOOLKIT][at] for at in dict.fromkeys([ends[0], ends[-1]]))


def arch_corners(space: Space, region: Cond) -> Iterator[Cond]:
    """The extremes, with the lowest architecture under its newest toolkit: those who upgrade seldom build for it."""
    for number, edge in enumerate(arch_extremes(space, region)):
        yield edge if number % 2 else edge & space.cells[TOOLKIT][space.values_in(edge & space.universe, TOOLKIT)[-1]]


def distinct(conditions: Iterable[Cond]) -> list[Cond]:
    return [condition for condition in dict.fromkeys(conditions) if condition.satisfiable()]


def is_single(space: Space, arch: int) -> bool:
    return len(space.axes[ARCH].ranks(space.axes[ARCH].keys[arch])) == 1
