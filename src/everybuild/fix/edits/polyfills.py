"""Limit a polyfill to the toolkit versions, or the architectures, for which the toolkit has no such definition."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec import structs

from everybuild.errors import Unavailable
from everybuild.fix.directives import branches_around, extended, guard_site, joined, operands, retested, test_of
from everybuild.fix.edits.guarding import Guard, enclosed
from everybuild.fix.faults import Arrival, EditSite, Fault, clashes
from everybuild.fix.records import Candidate, EditRank
from everybuild.fix.spelling import CUDA_ARCH, Demand
from everybuild.fix.statements import lines_at
from everybuild.fix.trials import Trial
from everybuild.model import Job, Phase
from everybuild.outline import Placed
from everybuild.preprocessor.scan import Block
from everybuild.space import ARCH, TOOLKIT, ToolchainId
from everybuild.toolchains.messages import read_messages
from everybuild.toolchains.toolbox import vendor_of

KINDS = ("redefinition", "conflicting-declaration")
_VERSION_MACROS = {"cuda": ("CUDART_VERSION", 1000, 10), "rocm": ("HIP_VERSION", 10_000_000, 100_000)}
"""Each platform's version macro, with the weights of the major and the minor version in it."""


def candidates(fault: Fault) -> Iterator[Candidate]:
    if not (rivals := _rivals(fault)):
        return
    if (test := _by_architecture(fault, rivals)) is not None:
        yield from _bounded(fault, list(rivals), test, ())
    elif arrival := fault.arrival or arrival_in_space(fault):
        name = next(iter(rivals)).subject or "it"
        warning = f"toolkits older than {arrival.toolkit} may define {name} too, so the correct bound may be lower"
        yield from _bounded(fault, list(rivals), _by_version(arrival), () if is_exact(arrival) else (warning,))


def arrival_in_space(fault: Fault) -> Arrival | None:
    """The arrival as far as the space shows it. None unless the fault is a polyfill that a version can bound."""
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
    return bool(arrival.last_without) and not any(arrival.last_without < v < arrival.toolkit.version for v in versions)


def _rivals(fault: Fault) -> dict[EditSite, Placed]:
    """The sites that clash with a header of the toolkit, each with the toolkit's declaration."""
    toolbox, keys = fault.context.services.toolbox, fault.space.toolkits
    roots = tuple(toolbox.installation(keys[at]).root for at in fault.space.values_in(fault.fails, TOOLKIT))
    directories = (*roots, str(toolbox.installer.home))
    found = {}
    for site in fault.sites:
        for pair in clashes(fault, [site]):
            other, own = sorted(pair[:2], key=lambda side: bool(side.outline.file.name))
            is_toolkits = not other.outline.file.name and other.outline.file.path.startswith(directories)
            if own.declaration.defines and is_toolkits and _is_vendors(other):
                found[site] = other
    return found


def _is_vendors(placed: Placed) -> bool:
    """Whether a header is the vendor's. A distribution puts a toolkit in /usr, among the C library's headers."""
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
    for bound in re.findall(rf"{CUDA_ARCH}\s*>=\s*(\d+)", " ".join(tests)):
        if _met(fault, site, test := f"defined({CUDA_ARCH}) && {CUDA_ARCH} < {bound}"):
            return "" if (fault.presence(site.block) & ~fault.perhaps).satisfiable() else test
    return None


def _met(fault: Fault, site: EditSite, test: str) -> str:
    """The test, or that for device passes alone: `__CUDA_ARCH__ < 530` also holds on the host."""
    present = partial(fault.within, block=site.block)
    demand = Demand(fault, site, lambda view: present(view) & ~fault.fails, lambda view: present(view) & fault.surely)
    own = test_of(site.block)
    slips = re.search(rf"{CUDA_ARCH}\s*<", own) and not re.search(rf"defined\W*{CUDA_ARCH}", own)
    forms = [joined([f"defined({CUDA_ARCH})", test], "&&"), test] if slips and CUDA_ARCH not in test else [test]
    return next((form for form in forms if demand.is_met(demand.truth(form))), "")


def _bounded(fault: Fault, sites: list[EditSite], test: str, review: tuple[str, ...]) -> Iterator[Candidate]:
    if not test or not (test := _met(fault, sites[0], test)):
        return
    branch = sites[0].block
    if all(site.block is branch for site in sites):
        test = joined([term for term in operands(test, "&&") if term not in operands(test_of(branch), "&&")], "&&")
    if _holds_only(fault, branch, sites):
        edits = retested(fault, branch, extended(test_of(branch), "&&", test))
        summary = f"limit the polyfill at {guard_site(branch)} with `&& {test}`"
        yield Candidate(summary, edits, EditRank.CORRECTS, review)
    guards = [Guard(site, lines, test, review) for site in sites if (lines := lines_at(fault, site))]
    yield from (replace(candidate, rank=EditRank.CORRECTS) for candidate in enclosed(fault, guards))


def _holds_only(fault: Fault, branch: Block, sites: list[EditSite]) -> bool:
    """Whether a branch holds only the polyfills. Anything else in it is still needed with the newer toolkits."""
    if branches_around(branch)[:1] != [branch] or len(branch.siblings) > 1 or branch.items:
        return False
    declarations = fault.view(sites[0]).outline(branch.file).declarations
    inside = {d.line for d in declarations if branch.first <= d.line <= branch.last and d.sort != "namespace"}
    return all(site.block is branch for site in sites) and inside <= {site.line for site in sites}


def first_toolkit(trial: Trial, fault: Fault, start: Arrival) -> Arrival:
    """Bisect for the first toolkit that has the definition. Installed ones come first, so that few are downloaded."""
    classes, space, toolbox = trial.classes, fault.space, trial.builder.services.toolbox
    stage = max(fault.failed_stages, key=lambda stage: stage.failure.device, default=None)
    if not stage or not (unit := classes.project.targets.get(stage.task.target.name)):
        return start
    # A toolkit may have had the definition for newer architectures before it had it for all.
    failing, archs = fault.fails & unit.when, space.axes[ARCH]
    oldest = min(space.values_in(failing, ARCH), key=lambda at: archs.ranks(archs.keys[at]))
    job, known = classes.job(classes.task_at(unit, space.pick(failing & space.cells[ARCH][oldest]))), start
    keys = toolbox.offered(known.toolkit.platform)
    present = toolbox.at_hand(known.toolkit.platform)
    while between := [key for key in keys if known.last_without < key.version < known.toolkit.version]:
        choices = [key for key in between if key in present] or between
        key = choices[len(choices) // 2]
        clashes = _clashes(trial, fault, key, job, stage.failure.device)
        if clashes is not None:
            known = known._replace(toolkit=key) if clashes else known._replace(last_without=key.version)
        elif key in present:
            keys.remove(key)
        else:  # the next download would be no more use
            break
    # If all have it, an architecture outside the space may still need the polyfill with the older ones.
    tests = (test_of(branch) for site in fault.sites for branch in branches_around(site.block))
    return known if known.last_without or not any("ARCH" in test for test in tests) else start


def _clashes(trial: Trial, fault: Fault, toolkit: ToolchainId, job: Job, on_device: bool) -> bool | None:
    """Whether the polyfill clashes under another toolkit. None if the compiler does not get that far."""
    toolbox = trial.builder.services.toolbox
    own, key = job.command.toolkit.toolkit, toolkit.with_host(job.command.toolkit.host)
    with suppress(Unavailable):
        toolbox.provide(toolkit, toolbox.provided.get(own, ()))
        toolchain, argv = toolbox.toolchain(key), job.command.argv
        flags = [flag for flag in toolchain.vendor.host_flags(toolchain) if "-ccbin" not in " ".join(argv)]
        command = structs.replace(job.command, toolkit=key, argv=(argv[0], *flags, *argv[1:]))
        outcome = trial.builder.outcome(structs.replace(job, command=command, until=Phase.FRONT_END))
        if outcome.status != "unchecked" and all(failure.phase > Phase.PREPROCESS for failure in outcome.failures):
            said = "".join(failure.output for failure in outcome.failures if failure.device == on_device)
            lines = {site.line for site in fault.sites}
            places = (at for m in read_messages(said) if m.kind == fault.kind for at in (m.at, *m.others) if at)
            return any(at.line in lines for at in places)
    return None
