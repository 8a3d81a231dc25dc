"""The few configurations in which depth `cover` builds a unit or a link, within its `scope`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from everybuild.model import Phase, Target
from everybuild.plan.classes import InputClasses
from everybuild.space import ARCH, TOOLKIT, Cond, Config, Space, implies
from everybuild.space.sample import covering


def unit_sample(classes: InputClasses, unit: Target, scope: Cond) -> list[tuple[Config, Phase]]:
    """The configurations to build, each with the last stage that can find something new there.

    Every stage sees each region, each compiler, and each choice of flags with the oldest and the newest toolkit. The
    assembler also sees each region with each toolkit and at its lowest and highest architecture, and each #if both true
    and false. The front ends also see each region with every other #if both true and false.
    """
    space, unit_source = classes.space, classes.preprocessed.unit_sources[unit.name]
    regions = _distinct([scope, *(region & scope for region in unit_source.region_conditions)])
    kinds = (space.cells[at] for at in (TOOLKIT, *space.with_role("host")))
    compilers = [cell for cells in kinds for cell in (cells[0], *cells[:0:-1])]  # the oldest, then the newest
    values = [cell for at in _axes_in_flags(space, unit, unit_source.contexts) for cell in space.cells[at]]
    options = range(ARCH + 1, len(space.axes))
    # Tests of the version and the architecture in a toolkit's headers are not the project's conditions.
    chosen = [cut for cut in unit_source.splitters if space.forget(cut, options) & scope != cut & scope]
    sides = _distinct([scope & side for other in (*regions[1:], *chosen, *values) for side in (other, ~other)])
    flag_values = [*values, *(side for cut in unit.splitters for side in (cut, ~cut))]
    with_ends = (end for value in flag_values for end in toolkit_extremes(space, scope & value))
    for_all = _distinct([*regions, *sides, *(scope & cell for cell in compilers), *with_ends])
    # The scarcest demands go first, since the common ones fit in anywhere.
    for_assembler = [edge for region in regions for edge in _corners(space, region)]
    for_assembler += [region & cell for region in regions for cell in compilers]
    for_assembler += [scope & cell for at, cell in enumerate(space.cells[ARCH]) if not is_single(space, at)]
    for_front_ends = [scope & side for splitter in unit_source.splitters for side in (splitter, ~splitter)]
    for_front_ends += [region & side for side in sides for region in regions]
    unmet = {Phase.OBJECT: for_all, Phase.ASSEMBLE: _distinct(for_assembler)}
    sample = []
    for config in covering(space, [*for_assembler, *for_all, *for_front_ends]):
        point, until = space.point(config), Phase.FRONT_END
        for phase, demands in unmet.items():
            unmet[phase] = [demand for demand in demands if not implies(point, demand)]
            until = max(until, phase) if len(unmet[phase]) < len(demands) else until
        sample.append((config, until))
    return sample


def link_sample(classes: InputClasses, link: Target, scope: Cond) -> list[Config]:
    """The default configuration, each option changed alone, each different set of inputs, and each region."""
    space = classes.space
    default, in_flags = space.pick(scope), set[int]()
    parts = [scope & cell for at, cells in enumerate(space.cells) if at != ARCH for cell in cells]
    parts += arch_extremes(space, scope & space.cells[TOOLKIT][default[TOOLKIT]])
    for contexts, unit in {classes.shape(unit)[0]: unit for unit in classes.units_of(link)}.items():
        in_flags.update(_axes_in_flags(space, unit, contexts))
    parts += [
        end for at in sorted(in_flags) for cell in space.cells[at] for end in toolkit_extremes(space, scope & cell)
    ]
    sample = [default, *(space.pick(part, default) for part in parts if part.satisfiable())]
    for inputs in dict.fromkeys(case.inputs for case in link.cases):
        where = scope & space.any(case.when for case in link.cases if case.inputs == inputs)
        if where.satisfiable() and not any(implies(space.point(config), where) for config in sample):
            sample.append(space.pick(where, default))
    sources = classes.preprocessed.unit_sources
    regions = {region: None for unit in classes.units_of(link) for region in sources[unit.name].region_conditions}
    linked = space.any(space.forget(space.point(config), [ARCH]) for config in sample)
    unlinked = (scope & region for region in regions if not (region & linked).satisfiable())
    return list(dict.fromkeys([*sample, *covering(space, _distinct(list(unlinked)))]))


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


def _corners(space: Space, region: Cond) -> Iterator[Cond]:
    """The extremes, with the lowest architecture under its newest toolkit: those who upgrade seldom build for it."""
    for number, edge in enumerate(arch_extremes(space, region)):
        yield edge if number % 2 else edge & space.cells[TOOLKIT][space.values_in(edge & space.universe, TOOLKIT)[-1]]


def _distinct(conditions: Sequence[Cond]) -> list[Cond]:
    return [condition for condition in dict.fromkeys(conditions) if condition.satisfiable()]


def is_single(space: Space, arch: int) -> bool:
    return len(space.axes[ARCH].ranks(space.axes[ARCH].keys[arch])) == 1


def _axes_in_flags(space: Space, unit: Target, contexts: Sequence[Cond]) -> list[int]:
    """The axes, other than toolkit and architecture, that change the unit's flags."""
    others = range(ARCH + 1, len(space.axes))
    return [at for at in others if any(space.forget(context, [at]) & unit.when != context for context in contexts)]
