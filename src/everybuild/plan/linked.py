"""The few configurations in which depth `cover` builds a link, within its `scope`. Each costs a build of its inputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from everybuild.model import Target
from everybuild.plan.classes import InputClasses
from everybuild.plan.cover import arch_extremes, axes_in_flags, distinct, toolkit_extremes
from everybuild.space import ARCH, TOOLKIT, Cond, Config, Space, implies
from everybuild.space.sample import covering


def link_sample(classes: InputClasses, link: Target, scope: Cond) -> list[Config]:
    """The default configuration, each option changed alone, each different set of inputs, and each region."""
    space = classes.space
    default = space.pick(scope)
    parts = [scope & cell for at, cells in enumerate(space.cells) if at != ARCH for cell in cells]
    parts += arch_extremes(space, scope & space.cells[TOOLKIT][default[TOOLKIT]])
    parts += [end for value in _flag_values(classes, link) for end in toolkit_extremes(space, scope & value)]
    sample = [default, *(space.pick(part, default) for part in parts if part.satisfiable())]
    for where in _sets_of_inputs(space, link, scope):
        if not any(implies(space.point(config), where) for config in sample):
            sample.append(space.pick(where, default))
    return list(dict.fromkeys([*sample, *covering(space, _unlinked_regions(classes, link, scope, sample))]))


def link_samples(
    classes: InputClasses, scopes: Mapping[Target, Cond], corners: Sequence[Config], checkpoint: Callable[[], None]
) -> dict[Target, list[Config]]:
    """For the links of units that are covered together. They share the corners, which have their objects already.

    Further configurations are near the newest corner, and together have each set of inputs, each linker, each value
    that changes an input's flags, and each region of an option.
    """
    space, samples = classes.space, {}
    pool = {config: space.point(config) for config in corners}

    def meeting(demands: list[Cond], sample: list[Config]) -> Iterator[Config]:
        for config, point in [*((config, space.point(config)) for config in sample), *pool.items()]:
            if len(left := [demand for demand in demands if not implies(point, demand)]) < len(demands):
                demands = left
                yield config
        yield from covering(space, demands, corners[0])

    for link in sorted(scopes, key=lambda link: (-len(classes.units_of(link)), link.name)):
        checkpoint()
        scope = scopes[link]
        sample = [config for config in corners if implies(pool[config], scope)]
        demands = [scope, *_sets_of_inputs(space, link, scope), *(scope & v for v in _flag_values(classes, link))]
        demands += [scope & cell for at in space.with_role("linker") for cell in space.cells[at]]
        regions = _unlinked_regions(classes, link, scope, sample)
        demands += [scope & space.forget(region, [TOOLKIT, ARCH]) for region in regions]
        samples[link] = list(dict.fromkeys([*sample, *meeting(distinct(demands), sample)]))
        pool |= {config: space.point(config) for config in samples[link]}
    return samples


def _flag_values(classes: InputClasses, link: Target) -> list[Cond]:
    """Each value of each axis that changes the flags of an input."""
    space, in_flags = classes.space, set[int]()
    for contexts, unit in {classes.shape(unit)[0]: unit for unit in classes.units_of(link)}.items():
        in_flags.update(axes_in_flags(space, unit, contexts))
    return [cell for at in sorted(in_flags) for cell in space.cells[at]]


def _sets_of_inputs(space: Space, link: Target, scope: Cond) -> list[Cond]:
    """In a build that was learned from samples: each input both present and absent."""
    sets = dict.fromkeys(case.inputs for case in link.cases)
    listed = (scope & space.any(case.when for case in link.cases if case.inputs == inputs) for inputs in sets)
    return distinct([*listed, *(scope & side for when in link.takes.values() for side in (when, ~when))])


def _unlinked_regions(classes: InputClasses, link: Target, scope: Cond, sample: Iterable[Config]) -> list[Cond]:
    """The regions of its inputs that none of these configurations has, whatever the architecture."""
    space, sources = classes.space, classes.preprocessed.unit_sources
    regions = {region: None for unit in classes.units_of(link) for region in sources[unit.name].region_conditions}
    linked = space.any(space.forget(space.point(config), [ARCH]) for config in sample)
    return distinct(scope & region for region in regions if not (region & linked).satisfiable())
