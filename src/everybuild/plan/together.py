"""Cover many units and links together, so that what they share is not covered again in each.

Each unit meets the oldest and the newest corner of its space, and answers for the code that it may use. The rest is
done once, by the cheapest unit that can: code that needs no user, each header with each toolkit, and the pairs of
conditions. Links share a few configurations, and so their objects.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import cache, partial
from typing import TypeVar

from everybuild.model import Target
from everybuild.outline import SymbolIndex
from everybuild.plan import cover
from everybuild.plan.classes import InputClasses
from everybuild.plan.cover import Demands, Sample, distinct, sides_of
from everybuild.plan.order import guessed_seconds
from everybuild.plan.usage import Usage
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.preprocessor.units import deep_work, own_blocks
from everybuild.space import ARCH, TOOLKIT, Cond, Config, Space, implies
from everybuild.space.sample import covering

T = TypeVar("T")
_Test = tuple[SourceFile | None, Cond]
"""A condition, with the file in which it stands. None is for the flags and the headers of others."""


def unit_samples(
    classes: InputClasses,
    scopes: Mapping[Target, Cond],
    symbols: SymbolIndex,
    suspected: Set[Target],
    checkpoint: Callable[[], None],
) -> dict[Target, Sample]:
    """`checkpoint` is called for each unit, and may raise to end the work."""

    def turn(unit: Target) -> tuple[bool, float, str]:
        """A unit that may fail would hide what it takes on for the others."""
        may_fail = unit in suspected or symbols.views[unit.name].opaque.satisfiable()
        return may_fail, guessed_seconds(classes, unit), unit.name

    usage, samples, sample = Usage(), {}, cache(partial(Demands.sample, space=classes.space))
    by_language: defaultdict[object, dict[Target, dict[Block, bool]]] = defaultdict(dict)
    with deep_work():
        for unit in sorted(scopes, key=turn):
            checkpoint()
            view = symbols.views[unit.name]
            # What gcc has seen of a header, nvcc has not.
            language = os.path.splitext(unit.label)[1], view.unit_source.has_device_code
            by_language[language][unit] = usage.blocks_of(view)
        for used in by_language.values():
            shared = _Shared(classes, set().union(*used.values()))
            for unit, blocks in used.items():
                checkpoint()
                samples[unit] = sample(shared.demands_of(unit, scopes[unit], blocks))
    return samples


class _Shared:
    """Hands out the demands, and remembers those that an earlier unit has taken."""

    def __init__(self, classes: InputClasses, used_anywhere: Set[Block]) -> None:
        self.classes, self.space, self.used_anywhere = classes, classes.space, used_anywhere
        self._taken: defaultdict[str, set[object]] = defaultdict(set)
        self._paired: defaultdict[tuple[_Test, Cond], set[_Test]] = defaultdict(set)
        self._ends = cache(lambda region: tuple(_ends(self.space, region)))
        self._corners = cache(lambda scope: tuple(_corners(self.space, scope)))
        self._parts = cache(lambda where, scope: distinct(part & scope for part in self.space.sides(where)))
        self._by_options = cache(partial(cover.depends_on_options, self.space))
        self._sides = cache(lambda scope, condition: sides_of(scope, [condition]))

    def demands_of(self, unit: Target, scope: Cond, used: Mapping[Block, bool]) -> Demands:
        space, source = self.space, self.classes.preprocessed.unit_sources[unit.name]
        entered = (item for summary in source.summaries for item in own_blocks(summary))
        parts = [(block, part) for block, where in entered for part in self._parts(where, scope)]
        regions = [(block, part) for block, part in parts if block.texts]
        first = self._new("region", (each for each in regions if each[0] in used or each[0] not in self.used_anywhere))
        at_ends = distinct([*(part for block, part in regions if used.get(block)), *(part for _, part in first)])
        flags = cover.flag_choices(self.classes, unit, scope)
        # The other splitters are those of macros that the flags or a library define. Only their options count here.
        of_blocks = {part for _, part in parts}
        others = (cut & scope for cut in source.splitters if cut & scope not in of_blocks)
        macros = distinct(space.forget(cut, [TOOLKIT, ARCH]) for cut in others if self._by_options(cut, scope))
        for_all = [*self._corners(scope), *at_ends, *sides_of(scope, [*(p for b, p in parts if b in used), *macros])]
        for_all += [end for value in flags for end in cover.toolkit_extremes(space, scope & value)]
        for_assembler = [*self._corners(scope), *(end for region in at_ends for end in self._ends(region))]
        for_assembler += [end for _, part in first if part != scope for end in cover.arch_corners(space, part)]
        for_assembler += cover.arch_lists(space, scope)
        main = source.own_files[:1]
        headers = self._new("header", ((b.file, part) for b, part in parts if not b.parent and b.file not in main))
        tests = [*((block.file, part) for block, part in regions), *((None, each) for each in (*macros, *flags))]
        for_front_ends = [part & cell for _, part in headers for cell in cover.compilers(space)]
        for_front_ends += [*self._new("side", sides_of(scope, source.splitters)), *self._new_pairs(scope, tests)]
        return Demands(*(tuple(distinct(each)) for each in (for_all, for_assembler, for_front_ends)))

    def _new(self, kind: str, items: Iterable[T]) -> list[T]:
        new = [item for item in dict.fromkeys(items) if item not in self._taken[kind]]
        self._taken[kind].update(new)
        return new

    def _new_pairs(self, scope: Cond, tests: Iterable[_Test]) -> Iterator[Cond]:
        """Each region with both sides of each test that it has not met in an earlier unit."""
        order = {test: at for at, test in enumerate(tests)}
        for region in (test for test in order if test[0]):
            new = sorted(order.keys() - self._paired[region, scope], key=order.__getitem__)
            self._paired[region, scope].update(new)
            yield from (region[1] & side for _, other in new for side in self._sides(scope, other))


def link_samples(
    classes: InputClasses, scopes: Mapping[Target, Cond], checkpoint: Callable[[], None]
) -> dict[Target, list[Config]]:
    """The default configuration, the corners, each value of each option, each set of inputs, and each region."""
    space, pool, samples = classes.space, dict[Config, Cond](), {}

    def meeting(demands: list[Cond], sample: list[Config]) -> Iterator[Config]:
        for config, point in [*((config, space.point(config)) for config in sample), *pool.items()]:
            if len(left := [demand for demand in demands if not implies(point, demand)]) < len(demands):
                demands = left
                yield config
        yield from covering(space, demands)

    for link in sorted(scopes, key=lambda link: (-len(classes.units_of(link)), link.name)):
        checkpoint()
        scope, sample = scopes[link], [space.pick(scopes[link])]
        demands = [*_corners(space, scope), *cover.flags_at_both_ends(classes, link, scope)]
        demands += [
            *cover.sets_of_inputs(space, link, scope),
            *(scope & c for cs in space.cells[ARCH + 1 :] for c in cs),
        ]
        sample += [*meeting(distinct(demands), sample)]
        sample += [*meeting(cover.unlinked_regions(classes, link, scope, sample), sample)]
        samples[link] = list(dict.fromkeys(sample))
        pool |= {config: space.point(config) for config in sample}
    return samples


def _corners(space: Space, scope: Cond) -> Iterator[Cond]:
    """For each vendor, the oldest toolkit with its lowest architecture, and the newest with its highest."""
    for platform in dict.fromkeys(toolkit.platform for toolkit in space.toolkits):
        own = space.among(TOOLKIT, [at for at, toolkit in enumerate(space.toolkits) if toolkit.platform == platform])
        if toolkits := list(cover.toolkit_extremes(space, scope & own)):
            for end in (0, -1):
                corner = (list(cover.arch_extremes(space, toolkits[end])) or [toolkits[end]])[end]
                for at in space.with_role("host", "std"):
                    corner &= space.cells[at][space.values_in(corner & space.universe, at)[end]]
                yield corner


def _ends(space: Space, region: Cond) -> Iterator[Cond]:
    yield from cover.arch_extremes(space, region)
    yield from cover.toolkit_extremes(space, region)
