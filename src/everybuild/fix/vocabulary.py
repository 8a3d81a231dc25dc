"""The tests from which a guard may be made, those that a maintainer would reach for first."""

import re
from collections.abc import Iterator, Sequence

from everybuild.fix.directives import branches_around, branches_in, negated, operands, test_of
from everybuild.fix.faults import Fault
from everybuild.fix.scope import ScopeAt
from everybuild.preprocessor.scan import WORD

ARCH = "__CUDA_ARCH__"
VERSIONS = ("CUDART_VERSION", "CUDA_VERSION", "HIP_VERSION", "__CUDACC_VER_MAJOR__", "__cplusplus")
_VENDORS = ("__HIPCC__", "__CUDACC__", "__HIP_PLATFORM_AMD__", "__NVCC__", ARCH, "__HIP_DEVICE_COMPILE__")
_TARGET = re.compile(r"__CUDA_ARCH_FEAT_\w+|__gfx\w+__|__CUDACC_RDC__")
_MAX_OWN_TESTS = 120
_MAX_HINTING_BLOCKS = 20


def tests_for(fault: Fault, scopes: Sequence[ScopeAt], hints: Sequence[str]) -> list[str]:
    """A macro of the project's that only happens to agree within the space would mislead, so those come last."""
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
    for bound in bounds(fault, scopes, ARCH):
        tests += [f"{ARCH} >= {bound}", f"!defined({ARCH}) || {ARCH} >= {bound}"]
        tests += [f"defined({ARCH}) && {ARCH} < {bound}"]
    for name in sorted(VERSIONS, key=lambda name: name not in tested):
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
    """Where a line may be drawn: first where the toolkit itself draws one, since the space may skip that value."""
    values = _values(scopes, expression)
    if expression != ARCH:
        return values
    return list(dict.fromkeys([*_stated_archs(fault), *values]))


def doubts(fault: Fault, scopes: Sequence[ScopeAt], test: str) -> tuple[str, ...]:
    """A bound that only the space suggests is exact only if the space has the version just below it."""
    found = []
    for name, bound in re.findall(rf"\b({ARCH}|CUDA(?:RT)?_VERSION) (?:>=|<) (\d+)", test):
        below = max((value for value in _values(scopes, name) if value < int(bound)), default=0)
        if below and int(bound) - below > 10 and not (name == ARCH and int(bound) in _stated_archs(fault)):
            found.append(f"the space has no {name} between {below} and {bound}, so the true bound may be lower")
    return tuple(found)


def _stated_archs(fault: Fault) -> Iterator[int]:
    yield from (int(number) * 10 for number in re.findall(r"sm_(\d+) (?:or higher|and up)", fault.finding.message))
    for site in fault.sites[:1]:
        for block, _ in fault.view(site).foreign_blocks(site.subject)[:_MAX_HINTING_BLOCKS]:
            for branch in branches_around(block):
                yield from map(int, re.findall(rf"{ARCH}\s*(?:>=|<)\s*(\d+)", test_of(branch)))
