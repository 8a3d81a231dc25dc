"""The few configurations in which depth `cover` builds a unit or a link, within its `scope`."""

from collections.abc import Iterator, Sequence

from everybuild.model import Target
from everybuild.plan.classes import Classes
from everybuild.projects.matrix import ARCH, TOOLKIT
from everybuild.space import Cond, Config, Space, implies
from everybuild.space.sample import covering


def unit_sample(classes: Classes, unit: Target, scope: Cond, already: Sequence[Config]) -> list[Config]:
    """Each region meets each toolkit, its lowest and highest architecture, and both sides of other conditions."""
    space, reading = classes.space, classes.survey.readings[unit.name]
    regions = list(dict.fromkeys([scope, *(region & scope for region in reading.regions)]))
    values = [cell for at in _axes_in_flags(space, unit, reading.contexts) for cell in space.cells[at]]
    others = list(dict.fromkeys([*regions[1:], *reading.splitters, *values]))
    # The scarcest demands go first, since the common ones fit in anywhere.
    demands = [edge for region in regions for edge in arch_extremes(space, region)]
    compilers = [cell for at in (TOOLKIT, *space.with_role("host")) for cell in space.cells[at]]
    demands += [region & cell for region in regions for cell in compilers]
    demands += [scope & cell for at, cell in enumerate(space.cells[ARCH]) if not _is_single(space, at)]
    demands += [region & side for other in others for side in (other, ~other) for region in regions]
    met = space.any(map(space.point, already))
    return covering(space, [demand for demand in dict.fromkeys(demands) if not (demand & met).satisfiable()])


def link_sample(classes: Classes, link: Target, scope: Cond) -> list[Config]:
    """The default configuration, each option changed alone, and each different set of inputs."""
    space = classes.space
    default = space.pick(scope)
    parts = [scope & cell for at, cells in enumerate(space.cells) if at != ARCH for cell in cells]
    parts += arch_extremes(space, scope & space.cells[TOOLKIT][default[TOOLKIT]])
    sample = [default, *(space.pick(part, default) for part in parts if part.satisfiable())]
    for inputs in dict.fromkeys(variant.inputs for variant in link.variants):
        where = scope & space.any(variant.when for variant in link.variants if variant.inputs == inputs)
        if where.satisfiable() and not any(implies(space.point(config), where) for config in sample):
            sample.append(space.pick(where, default))
    return list(dict.fromkeys(sample))


def arch_extremes(space: Space, region: Cond) -> Iterator[Cond]:
    """The region at the lowest and at the highest architecture that it has of each vendor."""
    axis = space.axes[ARCH]
    ranked = sorted((axis.ranks(axis.keys[at])[0], at) for at in space.values_in(region, ARCH) if _is_single(space, at))
    for family in dict.fromkeys(rank[0] for rank, _ in ranked):
        own = [at for rank, at in ranked if rank[0] == family]
        yield from (region & space.cells[ARCH][at] for at in (own[0], own[-1]))


def _is_single(space: Space, arch: int) -> bool:
    return len(space.axes[ARCH].ranks(space.axes[ARCH].keys[arch])) == 1


def _axes_in_flags(space: Space, unit: Target, contexts: Sequence[Cond]) -> list[int]:
    """The axes, other than toolkit and architecture, that change the unit's flags."""
    others = [at for at in range(len(space.axes)) if at not in (TOOLKIT, ARCH)]
    return [at for at in others if any(space.forget(context, [at]) & unit.when != context for context in contexts)]
