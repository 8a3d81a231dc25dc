"""Write a condition as a preprocessor test, from the macros that are available at some line."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from everybuild.fix.directives import branches_around, branches_in, joined, negated, operands, test_of
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.scope import ScopeAt
from everybuild.outline import UnitSymbols
from everybuild.preprocessor.scan import WORD
from everybuild.space import Cond, implies

Where = Callable[[UnitSymbols], Cond]
Truth = tuple[Cond, ...]
"""A condition for each of the units that read the file."""
_MAX_CLAUSES = 3
_MAX_PAIRED = 60
CUDA_ARCH = "__CUDA_ARCH__"
_VERSIONS = ("CUDART_VERSION", "CUDA_VERSION", "HIP_VERSION", "__CUDACC_VER_MAJOR__", "__cplusplus")
_VENDORS = ("__HIPCC__", "__CUDACC__", "__HIP_PLATFORM_AMD__", "__NVCC__", CUDA_ARCH, "__HIP_DEVICE_COMPILE__")
_TARGET = re.compile(r"__CUDA_ARCH_FEAT_\w+|__gfx\w+__|__CUDACC_RDC__")
_MAX_OWN_TESTS = 120
_MAX_HINTING_BLOCKS = 20


class Demand:
    """What a test at `site` must do: be true where `on` holds, and false where `off` does. Elsewhere it is free."""

    def __init__(self, fault: Fault, site: EditSite, on: Where, off: Where) -> None:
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
        """Whether both results are needed. A test that is never true deletes code, and one always true is useless."""
        return _some(self.on) and _some(self.off)

    def truth(self, test: str, scopes: Sequence[ScopeAt] = ()) -> Truth | None:
        held = [scope.holds(test) for scope in scopes or self.scopes]
        return None if None in held else tuple(where for where in held if where is not None)

    def is_met(self, truth: Truth | None, strictly: bool = True) -> bool:
        """Whether a test meets it. Less strictly, one pass on each side is enough: sm_90a also has compute_90."""
        if truth is None or _some(_both(truth, self.off)):
            return False
        if strictly:
            return all(map(implies, self.on, truth))
        return all(self.space.sides(on & t) == self.space.sides(on) for on, t in zip(self.on, truth, strict=True))

    def spelled(self, hints: Sequence[str] = ()) -> str | None:
        """The shortest test that meets it. `hints` are related tests, which are tried first."""
        if not self.is_open:
            return None
        care = tuple(on | off for on, off in zip(self.on, self.off, strict=True))
        known: dict[Truth, str] = {}
        for test in _possible_tests(self.fault, self.scopes, hints):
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


def _possible_tests(fault: Fault, scopes: Sequence[ScopeAt], hints: Sequence[str]) -> list[str]:
    """The tests for a guard, the most usual first. The project's own come last: they may agree only by chance."""
    files = dict.fromkeys([scopes[0].site.file, *scopes[0].view.unit_source.own_files])
    own = list(dict.fromkeys(test_of(branch) for file in files for branch in branches_in(file)))
    tested = {word for test in own for word in WORD.findall(test)}
    switches = dict.fromkeys(name for scope in scopes for name, _ in scope.view.passes.defines)
    targets = sorted({name for scope in scopes for name in scope.view.passes.table if _TARGET.fullmatch(name)})
    tests = [form for hint in hints if hint for form in (hint, negated(hint))]
    for name in sorted((name for name in switches if not name.startswith("__")), key=lambda name: name not in tested):
        tests += _of_switch(name, scopes, by_value=any(name in operands(test, "&&") for test in own))
    for name in sorted(_VENDORS, key=lambda name: name not in tested):
        tests += _definedness(name)
    for bound in bounds(fault, scopes, CUDA_ARCH):
        tests += [f"{CUDA_ARCH} >= {bound}", f"!defined({CUDA_ARCH}) || {CUDA_ARCH} >= {bound}"]
        tests += [f"defined({CUDA_ARCH}) && {CUDA_ARCH} < {bound}"]
    for name in sorted(_VERSIONS, key=lambda name: name not in tested):
        tests += [f"{name} {operator} {bound}" for bound in bounds(fault, scopes, name) for operator in (">=", "<")]
    for name in (*targets, *(name for name in switches if name.startswith("__"))):
        tests += _definedness(name)
    parts = dict.fromkeys(part for test in own for part in (test, *operands(test, "&&")) if not part.isdecimal())
    tests += [form for part in list(parts)[:_MAX_OWN_TESTS] for form in (part, negated(part))]
    return list(dict.fromkeys(tests))


def _definedness(name: str) -> list[str]:
    return [f"defined({name})", f"!defined({name})"]


def _values(scopes: Sequence[ScopeAt], expression: str) -> list[int]:
    return sorted({value for scope in scopes for value in scope.values(expression) or () if value})


def _of_switch(name: str, scopes: Sequence[ScopeAt], by_value: bool) -> Iterator[str]:
    forms = [*_definedness(name), name, f"!{name}"]
    yield from forms[2:] + forms[:2] if by_value else forms
    if len(values := _values(scopes, name)) > 1:
        yield from (f"{name} {operator} {value}" for operator in (">=", "<", "==", "!=") for value in values)


def bounds(fault: Fault, scopes: Sequence[ScopeAt], expression: str) -> list[int]:
    """The values to compare with. Those that the toolkit itself uses come first, since the space may skip them."""
    values = _values(scopes, expression)
    if expression != CUDA_ARCH:
        return values
    return list(dict.fromkeys([*_stated_archs(fault), *values]))


def bound_warnings(fault: Fault, scopes: Sequence[ScopeAt], test: str) -> tuple[str, ...]:
    """Review lines for bounds that come from the space alone, where it does not have the version just below."""
    found = []
    for name, bound in re.findall(rf"\b({CUDA_ARCH}|CUDA(?:RT)?_VERSION) (?:>=|<) (\d+)", test):
        below = max((value for value in _values(scopes, name) if value < int(bound)), default=0)
        if below and int(bound) - below > 10 and not (name == CUDA_ARCH and int(bound) in _stated_archs(fault)):
            found.append(f"no {name} between {below} and {bound} was checked, so the correct bound may be lower")
    return tuple(found)


def _stated_archs(fault: Fault) -> Iterator[int]:
    yield from (int(number) * 10 for number in re.findall(r"sm_(\d+) (?:or higher|and up)", fault.finding.message))
    for site in fault.sites[:1]:
        for block, _ in fault.view(site).foreign_blocks(site.subject)[:_MAX_HINTING_BLOCKS]:
            for branch in branches_around(block):
                yield from map(int, re.findall(rf"{CUDA_ARCH}\s*(?:>=|<)\s*(\d+)", test_of(branch)))
