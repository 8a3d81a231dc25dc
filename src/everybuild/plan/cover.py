"""The few configurations in which depth `cover` builds a unit or a link, within its `scope`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from everybuild.model import Phase, Target
from everybuild.plan.classes import InputClasses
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

    Every stage sees each region, each compiler, and each choice of flags with the oldest and the newest toolkit. The
    assembler also sees each region with each toolkit and at its lowest and highest architecture, and each #if both true
    and false. The front ends also see each region with every other #if both true and false.
    """
    space, unit_source = classes.space, classes.preprocessed.unit_sources[unit.name]
    regions = distinct([scope, *(region & scope for region in unit_source.region_conditions)])
    values = flag_values(classes, unit)
    # Tests of the version and the architecture in a toolkit's headers are not the project's conditions.
    chosen = [cut for cut in unit_source.splitters if depends_on_options(space, cut, scope)]
    sides = sides_of(scope, [*regions[1:], *chosen, *values])
    with_ends = (end for value in flag_choices(classes, unit, scope) for end in toolkit_extremes(space, scope & value))
    for_all = (*regions, *sides, *(scope & cell for cell in compilers(space)), *with_ends)
    for_assembler = [edge for region in regions for edge in arch_corners(space, region)]
    for_assembler += [region & cell for region in regions for cell in compilers(space)]
    for_assembler += arch_lists(space, scope)
    for_front_ends = (*sides_of(scope, unit_source.splitters), *(region & side for side in sides for region in regions))
    return Demands(for_all, tuple(for_assembler), for_front_ends).sample(space)


def compilers(space: Space) -> list[Cond]:
    """Each toolkit and each host compiler: the oldest, then from the newest down."""
    kinds = (space.cells[at] for at in (TOOLKIT, *space.with_role("host")))
    return [cell for cells in kinds for cell in (cells[0], *cells[:0:-1])]


def flag_values(classes: InputClasses, unit: Target) -> list[Cond]:
    """Each value of each axis that changes the unit's flags."""
    contexts = classes.preprocessed.unit_sources[unit.name].contexts
    return [cell for at in _axes_in_flags(classes.space, unit, contexts) for cell in classes.space.cells[at]]


def flag_choices(classes: InputClasses, unit: Target, scope: Cond) -> list[Cond]:
    """Those values, and both sides of each further flag that an option decides. A flag for an architecture is none."""
    decided = (cut for cut in unit.splitters if depends_on_options(classes.space, cut, scope))
    return [*flag_values(classes, unit), *sides_of(scope, decided)]


def sides_of(scope: Cond, conditions: Iterable[Cond]) -> list[Cond]:
    return distinct(scope & side for condition in conditions for side in (condition, ~condition))


def depends_on_options(space: Space, condition: Cond, scope: Cond) -> bool:
    return space.forget(condition, range(ARCH + 1, len(space.axes))) & scope != condition & scope


def arch_lists(space: Space, scope: Cond) -> list[Cond]:
    return [scope & cell for at, cell in enumerate(space.cells[ARCH]) if not is_single(space, at)]


def link_sample(classes: InputClasses, link: Target, scope: Cond) -> list[Config]:
    """The default configuration, each option changed alone, each different set of inputs, and each region."""
    space = classes.space
    default = space.pick(scope)
    parts = [scope & cell for at, cells in enumerate(space.cells) if at != ARCH for cell in cells]
    parts += arch_extremes(space, scope & space.cells[TOOLKIT][default[TOOLKIT]])
    parts += flags_at_both_ends(classes, link, scope)
    sample = [default, *(space.pick(part, default) for part in parts if part.satisfiable())]
    for where in sets_of_inputs(space, link, scope):
        if not any(implies(space.point(config), where) for config in sample):
            sample.append(space.pick(where, default))
    return list(dict.fromkeys([*sample, *covering(space, unlinked_regions(classes, link, scope, sample))]))


def flags_at_both_ends(classes: InputClasses, link: Target, scope: Cond) -> list[Cond]:
    """Each value of an axis that changes the flags of an input, with the oldest and the newest toolkit."""
    space, in_flags = classes.space, set[int]()
    for contexts, unit in {classes.shape(unit)[0]: unit for unit in classes.units_of(link)}.items():
        in_flags.update(_axes_in_flags(space, unit, contexts))
    return [end for at in sorted(in_flags) for cell in space.cells[at] for end in toolkit_extremes(space, scope & cell)]


def sets_of_inputs(space: Space, link: Target, scope: Cond) -> list[Cond]:
    sets = dict.fromkeys(case.inputs for case in link.cases)
    return distinct(scope & space.any(case.when for case in link.cases if case.inputs == inputs) for inputs in sets)


def unlinked_regions(classes: InputClasses, link: Target, scope: Cond, sample: Iterable[Config]) -> list[Cond]:
    """The regions of its inputs that none of these configurations has, whatever the architecture."""
    space, sources = classes.space, classes.preprocessed.unit_sources
    regions = {region: None for unit in classes.units_of(link) for region in sources[unit.name].region_conditions}
    linked = space.any(space.forget(space.point(config), [ARCH]) for config in sample)
    return distinct(scope & region for region in regions if not (region & linked).satisfiable())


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


def _axes_in_flags(space: Space, unit: Target, contexts: Sequence[Cond]) -> list[int]:
    """The axes, other than toolkit and architecture, that change the unit's flags."""
    others = range(ARCH + 1, len(space.axes))
    return [at for at in others if any(space.forget(context, [at]) & unit.when != context for context in contexts)]
