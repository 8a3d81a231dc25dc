"""Spell a condition as a preprocessor test, in the macros that are at hand at some line."""

from collections.abc import Callable, Sequence
from itertools import combinations

from everybuild.fix.directives import joined
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.scope import ScopeAt
from everybuild.fix.vocabulary import tests_for
from everybuild.outline import UnitSymbols
from everybuild.space import Cond, implies

Truth = tuple[Cond, ...]
"""A condition for each of the units that read the file."""
_MAX_CLAUSES = 3
_MAX_PAIRED = 60


class Demand:
    """Where a test at `site` must hold (`on`), and where it must not (`off`). Elsewhere it is free."""

    def __init__(
        self, fault: Fault, site: EditSite, on: Callable[[UnitSymbols], Cond], off: Callable[[UnitSymbols], Cond]
    ) -> None:
        self.fault, self.site, self.space = fault, site, fault.space
        self.views = fault.views(site.file)
        self.scopes = [ScopeAt(view, site) for view in self.views]
        self.on = tuple(map(on, self.views))
        self.off = tuple(self._isolated(view, off(view)) for view in self.views)

    def _isolated(self, view: UnitSymbols, off: Cond) -> Cond:
        """Where a compile has several device passes and it is not known which fails, let the others decide."""
        if self.fault.surely == self.fault.perhaps:
            return off
        alone = off & ~self.space.in_any_pass(view.passes.whole & self.space.passes[2])
        return alone if alone.satisfiable() else off

    @property
    def is_open(self) -> bool:
        """Both sides are wanted. A test that never holds would delete code, and one that always does is no test."""
        return _some(self.on) and _some(self.off)

    def truth(self, test: str, scopes: Sequence[ScopeAt] = ()) -> Truth | None:
        held = [scope.holds(test) for scope in scopes or self.scopes]
        return None if None in held else tuple(where for where in held if where is not None)

    def is_met(self, truth: Truth | None, strictly: bool = True) -> bool:
        """Less strictly, one pass on each side may do: sm_90a also has a plain compute_90 pass, for other GPUs."""
        if truth is None or _some(_both(truth, self.off)):
            return False
        if strictly:
            return all(map(implies, self.on, truth))
        return all(self.space.sides(on & t) == self.space.sides(on) for on, t in zip(self.on, truth, strict=True))

    def spelled(self, hints: Sequence[str] = ()) -> str | None:
        """The shortest test that meets it. `hints` are tests that belong to the matter, and are tried first."""
        if not self.is_open:
            return None
        care = tuple(on | off for on, off in zip(self.on, self.off, strict=True))
        known: dict[Truth, str] = {}
        for test in tests_for(self.fault, self.scopes, hints):
            if (truth := self.truth(test)) is not None:
                if self.is_met(truth):
                    return test
                if _some(truth := _both(truth, care)) and truth != care:
                    known.setdefault(truth, test)
        if loose := next((test for truth, test in known.items() if self.is_met(truth, strictly=False)), None):
            return loose
        inverse = {_without(care, truth): test for truth, test in known.items()}
        forms = [
            _covering(known, self.on, self.off, "&&", "||", self._size),
            _covering(inverse, self.off, self.on, "||", "&&", self._size),
        ]
        return min(filter(None, forms), key=lambda form: form.count("&&") + form.count("||"), default=None)

    def _size(self, truth: Truth) -> int:
        return sum(self.space.count(side) for where in truth for side in self.space.sides(where))


def _covering(
    tests: dict[Truth, str], wanted: Truth, barred: Truth, inner: str, outer: str, size: Callable[[Truth], int]
) -> str | None:
    """Cover `wanted` greedily with terms of one or two tests that keep out of `barred`."""
    terms = {truth: test for truth, test in tests.items() if not _some(_both(truth, barred))}
    wide = [(truth, test) for truth, test in tests.items() if truth not in terms and _some(_both(truth, wanted))]
    for (one, first), (other, second) in combinations(wide[:_MAX_PAIRED], 2):
        if not _some(_both(both := _both(one, other), barred)):
            terms.setdefault(both, joined([first, second], inner))
    chosen: list[str] = []
    while _some(wanted):
        best = max(terms, key=lambda truth: size(_both(truth, wanted)), default=None)
        if best is None or not _some(_both(best, wanted)) or len(chosen) == _MAX_CLAUSES:
            return None
        chosen.append(terms.pop(best))
        wanted = _without(wanted, best)
    return joined(chosen, outer)


def _some(truth: Truth) -> bool:
    return any(where.satisfiable() for where in truth)


def _both(one: Truth, other: Truth) -> Truth:
    return tuple(a & b for a, b in zip(one, other, strict=True))


def _without(one: Truth, other: Truth) -> Truth:
    return tuple(a & ~b for a, b in zip(one, other, strict=True))
