"""Bound a polyfill by what brings the toolkit's own definition: the toolkit's version, or the architecture."""

import re
from collections.abc import Iterator
from dataclasses import replace

from everybuild.fix.directives import branches_around, extended, guard_site, joined, operands, retested, test_of
from everybuild.fix.edits.guarding import Guard, enclosed
from everybuild.fix.faults import Arrival, EditSite, Fault
from everybuild.fix.records import Candidate, EditRank
from everybuild.fix.rivals import clashes
from everybuild.fix.spelling import Demand
from everybuild.fix.statements import lines_at
from everybuild.fix.vocabulary import ARCH
from everybuild.outline import Placed
from everybuild.preprocessor.scan import Block
from everybuild.space import TOOLKIT
from everybuild.toolchains.toolbox import vendor_of

KINDS = ("redefinition", "conflicting-declaration")
_VERSION_MACROS = {"cuda": ("CUDART_VERSION", 1000, 10), "rocm": ("HIP_VERSION", 10_000_000, 100_000)}
"""With what a major and a minor version count in each."""


def candidates(fault: Fault) -> Iterator[Candidate]:
    if not (rivals := _rivals(fault)):
        return
    if (test := _by_architecture(fault, rivals)) is not None:
        yield from _bounded(fault, list(rivals), test, ())
    elif arrival := fault.arrival or arrival_in_space(fault):
        name = next(iter(rivals)).subject or "it"
        doubt = f"toolkits older than {arrival.toolkit} may define {name} too, so the true bound may be lower"
        yield from _bounded(fault, list(rivals), _by_version(arrival), () if is_exact(arrival) else (doubt,))


def arrival_in_space(fault: Fault) -> Arrival | None:
    """What the space alone tells. None unless the fault is a polyfill that a version can bound."""
    if fault.kind not in KINDS or not (rivals := _rivals(fault)) or _by_architecture(fault, rivals) is not None:
        return None
    space, site = fault.space, next(iter(rivals))
    keys, present = space.toolkits, space.in_any_pass(fault.presence(site.block))
    first = min(keys[at] for at in space.values_in(fault.fails, TOOLKIT))
    sound = (keys[at] for at in space.values_in(present, TOOLKIT) if vendor_of(keys[at]) is vendor_of(first))
    older = (key.version for key in sound if key.version < first.version)
    arrival = Arrival(first, max(older, default=()))
    return arrival if first.version and _met(fault, site, _by_version(arrival)) else None


def is_exact(arrival: Arrival) -> bool:
    releases = vendor_of(arrival.toolkit).releases()
    versions = ((major, minor) for major, minors in releases.items() for minor in minors)
    return bool(arrival.lacking) and not any(arrival.lacking < v < arrival.toolkit.version for v in versions)


def _rivals(fault: Fault) -> dict[EditSite, Placed]:
    """The sites that clash with a header of the toolkit, each with the toolkit's declaration."""
    toolbox, keys = fault.context.services.toolbox, fault.space.toolkits
    roots = tuple(toolbox.installation(keys[at]).root for at in fault.space.values_in(fault.fails, TOOLKIT))
    homes = (*roots, str(toolbox.installer.home))
    found = {}
    for site in fault.sites:
        for pair in clashes(fault, [site]):
            other, own = sorted(pair[:2], key=lambda side: bool(side.outline.file.name))
            is_toolkits = not other.outline.file.name and other.outline.file.path.startswith(homes)
            if own.declaration.defines and is_toolkits and _is_vendors(other):
                found[site] = other
    return found


def _is_vendors(placed: Placed) -> bool:
    """A distribution spreads a toolkit over /usr, among the C library's headers."""
    path = placed.outline.file.path
    return re.search(r"cuda|hip|rocm|/crt/|/sm_\d+", path) is not None or not path.startswith("/usr/include/")


def _by_version(arrival: Arrival) -> str:
    macro, major, minor = _VERSION_MACROS[arrival.toolkit.platform]
    version = arrival.toolkit.version
    return f"{macro} < {version[0] * major + version[1] * minor}"


def _by_architecture(fault: Fault, rivals: dict[EditSite, Placed]) -> str | None:
    """The toolkit's own bound, if that is the cause. Empty where the space shows it too, for the other edits."""
    site, rival = next(iter(rivals.items()))
    tests = map(test_of, branches_around(rival.outline.file.body.inner(rival.declaration.line)))
    for bound in re.findall(rf"{ARCH}\s*>=\s*(\d+)", " ".join(tests)):
        if _met(fault, site, test := f"defined({ARCH}) && {ARCH} < {bound}"):
            return "" if (fault.presence(site.block) & ~fault.perhaps).satisfiable() else test
    return None


def _met(fault: Fault, site: EditSite, test: str) -> str:
    """The test, or that for device passes alone: `__CUDA_ARCH__ < 530` also holds on the host."""
    demand = Demand(
        fault,
        site,
        lambda view: fault.within(view, site.block) & ~fault.fails,
        lambda view: fault.within(view, site.block) & fault.surely,
    )
    own = test_of(site.block)
    forms = [joined([f"defined({ARCH})", test], "&&"), test]
    slips = re.search(rf"{ARCH}\s*<", own) and not re.search(rf"defined\W*{ARCH}", own) and ARCH not in test
    return next((form for form in forms[0 if slips else 1 :] if demand.is_met(demand.truth(form))), "")


def _bounded(fault: Fault, sites: list[EditSite], test: str, review: tuple[str, ...]) -> Iterator[Candidate]:
    if not test or not (test := _met(fault, sites[0], test)):
        return
    branch = sites[0].block
    if all(site.block is branch for site in sites):
        test = joined([term for term in operands(test, "&&") if term not in operands(test_of(branch), "&&")], "&&")
    if _holds_only(fault, branch, sites):
        edits = retested(fault, branch, extended(test_of(branch), "&&", test))
        yield Candidate(
            f"bound the polyfill at {guard_site(branch)} with `&& {test}`", edits, EditRank.CORRECTS, review
        )
    guards = [Guard(site, lines, test, review) for site in sites if (lines := lines_at(fault, site))]
    yield from (replace(candidate, rank=EditRank.CORRECTS) for candidate in enclosed(fault, guards))


def _holds_only(fault: Fault, branch: Block, sites: list[EditSite]) -> bool:
    """Anything else under the guard is still needed with the newer toolkits."""
    if branches_around(branch)[:1] != [branch] or len(branch.siblings) > 1 or branch.items:
        return False
    declarations = fault.view(sites[0]).outline(branch.file).declarations
    inside = {d.line for d in declarations if branch.first <= d.line <= branch.last and d.sort != "namespace"}
    return all(site.block is branch for site in sites) and inside <= {site.line for site in sites}
