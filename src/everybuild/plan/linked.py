"""The few configurations in which depth `cover` builds a link, within its `scope`. Each costs a build of its inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from everybuild.model import Target
from everybuild.plan.classes import InputClasses
from everybuild.plan.cover import arch_extremes, corners_of, distinct, toolkit_extremes
from everybuild.space import ARCH, TOOLKIT, Cond, Config, Space, implies
from everybuild.space.sample import covering


def link_sample(classes: InputClasses, link: Target, scope: Cond) -> list[Config]:
    """The default configuration, each option changed alone, each different set of inputs, and each region."""
    space = classes.space
    default = space.pick(scope)
    parts = [scope & cell for at, cells in enumerate(space.cells) if at not in (ARCH, *space.riders) for cell in cells]
    parts += corners_of(space, scope) if space.riders else []
    parts += arch_extremes(space, scope & space.cells[TOOLKIT][default[TOOLKIT]])
    parts += [end for value in _flag_values(classes, link) for end in toolkit_extremes(space, scope & value)]
    sample = [default, *(space.pick(part, default) for part in parts if part.satisfiable())]
    for where in distinct(scope & each for each in [*_listed_inputs(space, link), *_sides_of_inputs(link).values()]):
        if not any(implies(space.point(config), where) for config in sample):
            sample.append(space.pick(where, default))
    return list(dict.fromkeys([*sample, *covering(space, _unlinked_regions(classes, link, scope, sample))]))


def link_samples(
    classes: InputClasses, scopes: Mapping[Target, Cond], corners: Sequence[Config], checkpoint: Callable[[], None]
) -> dict[Target, list[Config]]:
    """For the links of units that are covered together. They share the corners, which have their objects already.

    A few further configurations have each link once, and in some link each set of inputs, each linker, each value
    that changes an input's flags, and each region of an option.
    """
    space, demands, taken = classes.space, dict[Target, list[Cond]](), defaultdict[object, set[Target]](set)
    points = {config: space.point(config) for config in corners}
    samples = {link: [config for config in corners if implies(points[config], scopes[link])] for link in scopes}
    linkers = [cell for at in space.positions("linker") for cell in space.cells[at]]
    units = {link: set(classes.units_of(link)) for link in scopes}

    def wanted(link: Target) -> Iterator[tuple[object, Cond]]:
        """What one link may answer for in all that have its units."""
        checkpoint()
        regions = _unlinked_regions(classes, link, space.true, [])
        conditions = [
            *_flag_values(classes, link),
            *(space.forget(region, [TOOLKIT, ARCH, *space.riders]) for region in regions),
        ]
        return chain(zip(conditions, conditions, strict=True), _sides_of_inputs(link).items())

    asked = {link: list(wanted(link)) for link in scopes}
    for link, sample in samples.items():
        for key in (key for key, where in asked[link] if any(implies(points[config], where) for config in sample)):
            taken[key] |= units[link]
    # A link without a corner needs a configuration of its own, which may as well answer for the rest.
    for link in sorted(scopes, key=lambda link: (bool(samples[link]), -len(units[link]), link.name)):
        scope = scopes[link]
        new = {key: where for key, where in asked[link] if (scope & where).satisfiable()}
        new = {key: where for key, where in new.items() if not units[link] <= taken[key]}
        for key in new:
            taken[key] |= units[link]
        demands[link] = distinct(scope & each for each in [*_listed_inputs(space, link), *linkers, *new.values()])
    left = {link: [d for d in own if not any(implies(p, d) for p in points.values())] for link, own in demands.items()}
    further = covering(space, [demand for own in left.values() for demand in own], corners[0])
    for link, unmet in left.items():
        for config in further:
            point = space.point(config)
            if len(rest := [demand for demand in unmet if not implies(point, demand)]) < len(unmet):
                unmet = rest
                samples[link].append(config)
    return samples


def _flag_values(classes: InputClasses, link: Target) -> list[Cond]:
    """Each value of each axis that changes the flags of an input."""
    in_flags = {at for unit in classes.units_of(link) for at in classes.axes_in_flags(unit)}
    return [cell for at in sorted(in_flags) for cell in classes.space.cells[at]]


def _listed_inputs(space: Space, link: Target) -> list[Cond]:
    sets = dict.fromkeys(case.inputs for case in link.cases)
    return [space.any(case.when for case in link.cases if case.inputs == inputs) for inputs in sets]


def _sides_of_inputs(link: Target) -> dict[object, Cond]:
    """In a build that was learned from samples: each input both present and absent."""
    return {(name, has): when if has else ~when for name, when in link.takes.items() for has in (True, False)}


def _unlinked_regions(classes: InputClasses, link: Target, scope: Cond, sample: Iterable[Config]) -> list[Cond]:
    """The regions of its inputs that none of these configurations has, whatever the architecture."""
    space, sources = classes.space, classes.preprocessed.unit_sources
    regions = {region: None for unit in classes.units_of(link) for region in sources[unit.name].region_conditions}
    linked = space.any(space.forget(space.point(config), [ARCH]) for config in sample)
    return distinct(scope & region for region in regions if not (region & linked).satisfiable())
