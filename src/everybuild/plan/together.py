"""Cover many units together, so that what they share is not covered again in each.

Each unit meets the oldest and the newest corner of its space, and sees once each declaration and macro that it may use.
The rest is done once for the project, by the cheapest unit that can: each region at the ends of its condition, each
header with each toolkit, the pairs of conditions, and the flags.

A user's file with one public header asks less: it need only show that the header includes what it uses. The programs
of all headers bring their code to the later stages.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TypeVar

from everybuild.infer.tree import included
from everybuild.model import Phase, Target
from everybuild.outline import SymbolIndex
from everybuild.outline.reach import Reachability
from everybuild.plan import cover
from everybuild.plan.classes import InputClasses
from everybuild.plan.cover import distinct, sides_of
from everybuild.plan.instances import Claim, family_of, one_of_each_family
from everybuild.plan.order import guessed_seconds, uses_gpu
from everybuild.plan.policy import CoverPolicy
from everybuild.plan.rounds import Demand, Round, Visit, visits_for
from everybuild.plan.usage import Piece, Usage
from everybuild.preprocessor.scan import SourceFile
from everybuild.preprocessor.units import deep_work, own_blocks
from everybuild.project.matrix import by_vendor
from everybuild.space import ARCH, TOOLKIT, Cond, Config, implies, unite
from everybuild.space.sample import covering
from everybuild.toolchains.stages import driver_of

T = TypeVar("T")
_LINES_A_COMPILE = 20
"""In choosing the oldest corner, a compile that it saves counts as much as these lines of one unit."""
_Test = tuple[SourceFile | None, Cond]
"""A condition, with the file in which it stands. None is for the flags and the headers of others."""


@dataclass(eq=False)
class _Unit:
    """What is known of one unit, and what is asked of it."""

    target: Target
    scope: Cond
    may_fail: bool
    uses_gpu: bool
    language: object
    """What gcc has seen of a header, nvcc has not."""
    headers: list[tuple[SourceFile, Cond]] = field(default_factory=list)
    tests: dict[_Test, bool] = field(default_factory=dict)
    """The conditions of its blocks, and whether it may use one of those blocks."""
    demands: list[Demand] = field(default_factory=list)

    def ask(self, conditions: Iterable[Cond], until: Phase, in_round: Round) -> None:
        self.demands += [Demand(condition, until, in_round) for condition in conditions]


@dataclass(eq=False)
class _Region:
    """One piece in the host pass or in the device passes: the units that have it, and where."""

    includers: dict[Target, Cond] = field(default_factory=dict)
    users: dict[Target, Cond] = field(default_factory=dict)


class Together:
    """The compiles of many units. `checkpoint` is called for each unit, and may raise to end the work."""

    def __init__(
        self,
        classes: InputClasses,
        scopes: Mapping[Target, Cond],
        symbols: SymbolIndex,
        suspected: Set[Target],
        policy: CoverPolicy,
        checkpoint: Callable[[], None],
    ) -> None:
        self.classes, self.space, self._symbols, self._policy = classes, classes.space, symbols, policy
        self.claims: list[Claim] = []
        self._regions: defaultdict[tuple[object, Piece, int], _Region] = defaultdict(_Region)
        archs = range(len(self.space.cells[ARCH]))
        self._singles = self.space.among(ARCH, [at for at in archs if cover.is_single(self.space, at)])
        self._taken: set[object] = set()
        self._paired: defaultdict[object, set[_Test]] = defaultdict(set)
        self._ends = cache(lambda region: distinct(cover.ends_of(self.space, region)))
        self._corners = cache(lambda scope: list(cover.corners_of(self.space, scope)))
        self._parts = cache(lambda where, scope: [part & scope for part in self.space.sides(where)])
        self._by_options = cache(partial(cover.depends_on_options, self.space))
        self._sides = cache(lambda scope, condition: sides_of(scope, [condition]))
        self._surely = cache(lambda unit: Reachability(symbols.views[unit.name], surely=True))
        self._has_ptx = cache(lambda unit: any(driver_of(case.command) == "nvcc" for case in unit.cases))
        units = [self._unit(target, scope, target in suspected) for target, scope in scopes.items()]
        # A unit that may fail would hide what it takes on for the others.
        units.sort(key=lambda unit: (unit.may_fail, *self._turn(unit.target), unit.target.name))
        self._units, usage = {unit.target: unit for unit in units}, Usage()
        with deep_work():
            for unit in units:
                checkpoint()
                self._read(unit, usage)
            self.corners = self._shared_corners()
            """For each vendor, the newest and the oldest configuration."""
            for (_, piece, _), region in self._regions.items():
                checkpoint()
                self._hand_out(piece, region)
            for unit in sorted(units, key=lambda unit: (unit.may_fail, -len(unit.headers))):
                checkpoint()
                self._add_headers_and_pairs(unit)
            self._add_toolkits_to_instances(units)
            self.visits: dict[Target, list[Visit]] = {}
            packed = cache(partial(visits_for, self.space))
            for unit in units:
                checkpoint()
                self._add_flags(unit, corners := self._own_corners(unit.scope))
                self.visits[unit.target] = packed(
                    (*corners, *self._with_flags(unit, corners)), tuple(dict.fromkeys(unit.demands))
                )

    def _turn(self, target: Target) -> tuple[bool, float]:
        """The cheapest first. Of the users' files, which come last, the largest can take on most in one compile."""
        seconds = guessed_seconds(self.classes, target)
        return (True, -seconds) if target.user else (False, seconds)

    def _unit(self, target: Target, scope: Cond, is_suspected: bool) -> _Unit:
        view = self._symbols.views[target.name]
        with_gpu = uses_gpu(self.classes, target)
        language = os.path.splitext(target.label)[1], view.unit_source.has_device_code, with_gpu
        return _Unit(target, scope, is_suspected or view.opaque.satisfiable(), with_gpu, language)

    def _read(self, unit: _Unit, usage: Usage) -> None:
        """Note the unit's regions, and ask of it what no other unit can answer."""
        view, scope, target = self._symbols.views[unit.target.name], unit.scope, unit.target
        source, used = view.unit_source, usage.of(view)
        of_blocks, shaping = set[Cond](), []
        for block, where in (item for summary in source.summaries for item in own_blocks(summary)):
            for side, part in enumerate(self._parts(where, scope)):
                of_blocks.add(part)
                if not block.parent and (target.user or block.file is not source.own_files[0]):
                    unit.headers.append((block.file, part))
                if part == scope or not part.satisfiable():
                    continue
                pieces = used.pieces_of(block)
                for piece, is_used in pieces:
                    region = self._regions[unit.language, piece, side]
                    unite(region.includers, target, part)
                    if is_used:
                        unite(region.users, target, part)
                if target.user:
                    shaping += [part] * (block.file.name in target.user.headers or any(included([block])))
                elif used.has_macro_of(block) or any(is_used and piece.shapes_users for piece, is_used in pieces):
                    shaping.append(part)
                if any(is_used and piece.is_alias for piece, is_used in pieces) and self._by_options(part, scope):
                    unit.ask(self._corners(part), Phase.FRONT_END, Round.PAIRS)
                if pieces:
                    test = block.file, part
                    unit.tests[test] = unit.tests.get(test, False) or any(is_used for _, is_used in pieces)
        # The other splitters are those of macros that the flags or a library define. Only their options count here.
        others = (cut & scope for cut in source.splitters if cut & scope not in of_blocks)
        macros = distinct(self._of_options(cut) for cut in others if self._by_options(cut, scope))
        macros = [cut for cut in macros if cut not in self._flag_cuts(target, scope)]
        unit.tests |= {(None, cut): True for cut in macros}
        unit.ask([scope], Phase.FRONT_END, Round.FILES)
        unit.ask(self._corners(scope), Phase.FRONT_END if target.user else Phase.OBJECT, Round.CORNERS)
        unit.ask(self._flags_at_ends(unit), Phase.OBJECT, Round.CORNERS)
        for cut in dict.fromkeys([*shaping, *macros]):
            unit.ask(map(self._plain, self._sides(scope, cut)), Phase.FRONT_END, Round.PAIRS)

    def _flag_cuts(self, target: Target, scope: Cond) -> set[Cond]:
        return {self._of_options(cut & scope) for cut in target.splitters}

    def _of_options(self, condition: Cond) -> Cond:
        return self.space.forget(condition, [TOOLKIT, ARCH, *self.space.riders])

    def _flags_at_ends(self, unit: _Unit) -> Iterator[Cond]:
        """Each value that changes its flags, with the oldest and the newest toolkit. The corners have the default."""
        ordered = {cell for at in self.space.with_role("host", "std") for cell in self.space.cells[at]}
        default = self.space.point(self.space.pick(unit.scope))
        for value in () if unit.target.user else cover.flag_values(self.classes, unit.target):
            if value not in ordered and not implies(default, value):
                yield from cover.toolkit_extremes(self.space, unit.scope & value)

    def _with_flags(self, unit: _Unit, corners: Sequence[Config]) -> Iterator[Config]:
        """For the flags that no corner has. The other options keep their defaults, so that none turns code off."""
        space, points = self.space, list(map(self.space.point, corners))
        left = [end for end in self._flags_at_ends(unit) if not any(implies(point, end) for point in points)]
        lowest = (next(cover.arch_extremes(space, end), end) for end in left)  # few who upgrade build for that
        return iter(covering(space, list(lowest), corners[0]))

    def _shared_corners(self) -> list[Config]:
        """The newest has the default options. The oldest has those with which it meets the most of what is left."""
        space, units = self.space, self._units.values()
        scopes, wishes = Counter(unit.scope for unit in units), Counter[Cond]()
        for unit in [unit for unit in units if unit.uses_gpu] or units:
            wishes.update(dict.fromkeys((demand.when for demand in unit.demands), _LINES_A_COMPILE))
        # An option that turns code off must not empty the corner.
        for (_, piece, _), region in self._regions.items():
            for part, count in Counter(region.users.values()).items():
                wishes.update(dict.fromkeys(self._ends(part), count * len(piece.lines)))
        corners = []
        for vendor in by_vendor(space, space.any(scopes) & space.universe):
            most = _meeting_most(vendor, Counter({scope & vendor: count for scope, count in scopes.items()}), 1)
            new, old = self._corners(most)
            corners.append(space.pick(new))
            newest = space.point(corners[-1])
            left = Counter({wish: weight for wish, weight in wishes.items() if not implies(newest, wish)})
            corners.append(space.pick(_meeting_most(_meeting_most(old, scopes), left)))
        return corners

    def _own_corners(self, scope: Cond) -> tuple[Config, ...]:
        def near(corner: Cond, end: int) -> Config | None:
            vendor = self.space.toolchain(self.space.pick(corner)).platform
            return next((c for c in self.corners[end::2] if self.space.toolchain(c).platform == vendor), None)

        return tuple(self.space.pick(corner, near(corner, at % 2)) for at, corner in enumerate(self._corners(scope)))

    def _hand_out(self, piece: Piece, region: _Region) -> None:
        """Give a region to a unit once, and at each end of its condition."""
        space, users = self.space, region.users or region.includers
        whole, first = space.any(users.values()), next(iter(users))
        self._units[first].ask([self._plain(users[first])], Phase.FRONT_END, Round.FILES)
        if piece.is_template and len(region.users) <= self._policy.all_users_up_to:
            for unit, part in region.users.items():
                self._units[unit].ask([self._plain(part)], Phase.FRONT_END, Round.PAIRS)
        until = Phase.ASSEMBLE if piece.has_device_code else Phase.OBJECT
        for end in self._ends(whole):
            able = [unit for unit, part in users.items() if (part & end).satisfiable()]
            chosen = able[:1]
            if piece.needs_user and region.users:
                if piece.has_device_code and self._policy.screens and self._is_traced(able[0], end):
                    self.claims.append(Claim(piece, self._plain(end), users, able[0]))
                else:
                    chosen = self._likely_users(piece, able, end)
            for unit in chosen:
                self._units[unit].ask([self._plain(end & users[unit])], until, Round.ASSEMBLER)

    def _is_traced(self, unit: Target, end: Cond) -> bool:
        return self._has_ptx(unit) and self.space.toolchain(self.space.pick(end)).platform == "cuda"

    def _likely_users(self, piece: Piece, units: list[Target], where: Cond) -> list[Target]:
        """One unit that surely uses the piece, or else a few that may."""
        few = list(dict.fromkeys([*one_of_each_family(self.classes, units), *units]))[: self._policy.most_users]
        for unit in few if few[1:] else ():
            outline = self._symbols.views[unit.name].outline(piece.block.file)
            reached = (self._surely(unit).of(each) for each in outline.declarations if each.line in piece.around)
            if not piece.is_gated and implies(where & self._units[unit].scope, self.space.any(reached)):
                return [unit]
        return few

    def _add_headers_and_pairs(self, unit: _Unit) -> None:
        scope = unit.scope
        splitters = self.classes.preprocessed.unit_sources[unit.target.name].splitters
        headers = self._new(unit.language, unit.headers)
        wanted = [part & cell for _, part in headers for cell in self._compilers(unit)]
        flags = set(unit.target.splitters)
        cuts = cover.without_riders(self.space, (cut for cut in splitters if cut not in flags))
        wanted += self._new(unit.language, (side for cut in cuts for side in self._sides(scope, cut)))
        by_file: defaultdict[SourceFile | None, list[_Test]] = defaultdict(list)
        for test in unit.tests:
            by_file[test[0]].append(test)
        singles = self._singles if (self._singles & scope).satisfiable() else self.space.true
        in_flags = [(None, value) for value in cover.flag_values(self.classes, unit.target)]
        for tests in (*by_file.values(), [*(test for test, is_used in unit.tests.items() if is_used), *in_flags]):
            # Code for two architectures does not meet, although one compile of a list has both.
            wanted += (pair & singles for pair in self._new_pairs(unit, tests))
        unit.ask(map(self._plain, distinct(wanted)), Phase.FRONT_END, Round.PAIRS)

    def _add_toolkits_to_instances(self, units: Iterable[_Unit]) -> None:
        """One of several units with the same headers meets each toolkit. Other includers may instantiate nothing."""
        families: defaultdict[frozenset[object], list[_Unit]] = defaultdict(list)
        for unit in units:
            if unit.uses_gpu and not unit.target.user:
                families[family_of(self.classes, unit.target)].append(unit)
        for first, *_ in (members for headers, members in families.items() if headers and members[1:]):
            for where in distinct(self._plain(first.scope & cell) for cell in cover.compilers(self.space)):
                if any((corner & where).satisfiable() for corner in self._corners(first.scope)):
                    continue
                # With the default options, so that none turns the templates off.
                default = self.space.agreeing(self.space.pick(where), self.space.with_role("macro", "option", "member"))
                first.ask([where & default], Phase.FRONT_END, Round.PAIRS)

    def _compilers(self, unit: _Unit) -> list[Cond]:
        compilers = cover.compilers(self.space)[0 if unit.uses_gpu else len(self.space.toolkits) :]
        return [*compilers, *cover.riding_values(self.space)]

    def _plain(self, where: Cond) -> Cond:
        """With one architecture if possible, since a list costs a pass for each."""
        return single if (single := where & self._singles).satisfiable() else where

    def _new(self, kind: object, items: Iterable[T]) -> list[T]:
        new = [item for item in dict.fromkeys(items) if (kind, item) not in self._taken]
        self._taken.update((kind, item) for item in new)
        return new

    def _new_pairs(self, unit: _Unit, tests: Iterable[_Test]) -> Iterator[Cond]:
        """Each region with both sides of each test that it has not met in an earlier unit."""
        order = {test: at for at, test in enumerate(tests)}
        for region in (test for test in order if test[0]):
            met = self._paired[unit.language, region, unit.scope]
            new = sorted(order.keys() - met, key=order.__getitem__)
            met.update(new)
            yield from (region[1] & side for _, other in new for side in self._sides(unit.scope, other))

    def _add_flags(self, unit: _Unit, corners: Sequence[Config]) -> None:
        """The first unit with these commands meets each compiler, and each flag alone: two may exclude each other."""
        space, target, scope = self.space, unit.target, unit.scope
        if target.user or not self._new("commands", [(target.cases, target.splitters, scope)]):
            return
        unit.ask((self._plain(scope & cell) for cell in self._compilers(unit)), Phase.FRONT_END, Round.PAIRS)
        for choice in [*cover.flag_choices(self.classes, target, scope), *cover.arch_lists(space, scope)]:
            for end in list(cover.toolkit_extremes(space, scope & choice))[0 if unit.uses_gpu else -1 :]:
                if not any(implies(space.point(corner), end) for corner in corners):
                    unit.ask([space.point(space.pick(self._plain(end), corners[0]))], Phase.OBJECT, Round.PAIRS)


def _meeting_most(start: Cond, wishes: Counter[Cond], most: int | None = None) -> Cond:
    """Narrow `start` by each wish that still fits, the weightiest first."""
    for wish, _ in wishes.most_common(most):
        if (narrowed := start & wish).satisfiable():
            start = narrowed
    return start
