"""Tighten or correct a guard, so that the failing configurations take a branch that the project already has."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from everybuild.fix.directives import branches_around, guard_site, test_of
from everybuild.fix.faults import CLASHES, EditSite, Fault, other_sites
from everybuild.fix.records import Candidate, EditRank, together
from everybuild.fix.retesting import narrowed, reached
from everybuild.fix.scope import ScopeAt
from everybuild.outline import UnitSymbols
from everybuild.preprocessor.scan import WORD, Block
from everybuild.space import ARCH, TOOLKIT, Cond

KINDS = (
    *CLASHES, "undeclared", "no-matching-overload", "unsupported-instruction", "missing-include", "static-error",
    "undefined-symbol",
)  # fmt: skip
_LEVELS = 3


def candidates(fault: Fault) -> Iterator[Candidate]:
    sites = [site for site in fault.sites if fault.kind != "static-error" or site.is_include]
    for group in (sites, other_sites(fault) if fault.kind in CLASHES else []):
        by_block: dict[Block, EditSite] = {}
        for site in group:
            by_block.setdefault(site.block, site)
        options = [dict(_options(fault, site)) for site in by_block.values()]
        if not options:
            continue
        for approach in options[0]:
            yield together(found.get(approach, next(iter(found.values()))) for found in options if found)


def _options(fault: Fault, site: EditSite) -> Iterator[tuple[object, Candidate]]:
    """The candidates for one site, each with a key for its approach, so that several sites can be fixed alike."""
    for level, branch in enumerate(branches_around(site.block)[:_LEVELS]):
        if not _may_leave(fault, site, branch):
            continue

        def on(view: UnitSymbols, branch: Block = branch) -> Cond:
            return fault.within(view, branch) & ~(fault.perhaps & fault.within(view, site.block))

        def off(view: UnitSymbols) -> Cond:
            return fault.within(view, site.block) & fault.surely

        for depth, steering in enumerate([branch, *_setters(fault, site, branch)]):
            for candidate in narrowed(fault, steering, on, off):
                has_substitute = _is_covered(fault, site) or _has_fallback(branch)
                loses = fault.kind == "conflicting-declaration" or not has_substitute
                approach = level, depth, candidate.rank
                yield approach, replace(candidate, rank=EditRank.LEAVES_OUT) if loses else candidate


def _setters(fault: Fault, site: EditSite, branch: Block) -> Iterator[Block]:
    """The branches in which the project sets a macro that this one tests."""
    scope = ScopeAt(fault.view(site), guard_site(branch))
    for name in dict.fromkeys(WORD.findall(test_of(branch))):
        for change in scope.changes(name):
            if change.file and change.file.name and (change.when & fault.surely).satisfiable():
                yield from branches_around(change.file.body.inner(change.line))[:1]


def _has_fallback(branch: Block) -> bool:
    later = branch.siblings[branch.siblings.index(branch) + 1 :] if test_of(branch) else branch.siblings[:-1]
    return any(sibling.texts or sibling.items for sibling in later)


def _is_covered(fault: Fault, site: EditSite) -> bool:
    """Whether no code is lost: the site is only an #include, or the other side of a clash replaces it."""
    return fault.kind in CLASHES or (site.is_include and not site.block.texts)


def _may_leave(fault: Fault, site: EditSite, branch: Block) -> bool:
    if fault.kind in CLASHES or (site.is_include and not branch.texts):
        return True
    space, view, place = fault.space, fault.view(site), guard_site(branch)
    whole, taken = reached(fault, view, branch.siblings[0]), fault.within(view, branch)

    def depends(part: Cond, within: Cond, axis: int) -> bool:
        return space.forget(part, [axis]) & within != part

    failing = space.in_any_pass(taken & fault.surely)
    deciding = [at for at in range(len(space.axes)) if depends(failing, space.in_any_pass(taken), at)]
    tests = map(test_of, branch.siblings[: branch.siblings.index(branch) + 1])
    words = _with_bodies(ScopeAt(view, place), " ".join(tests))
    stated = {ARCH: "ARCH" in words or "gfx" in words, TOOLKIT: "VER" in words}
    new = [at for at in deciding if not depends(taken, whole, at) and not stated.get(at)]
    if not _has_fallback(branch):  # only a guard that already leaves this out for such a reason may do so more often
        return bool(deciding) and not new
    return TOOLKIT not in new or not _fails_from_now_on(fault)  # else the code needs porting, not hiding


def _with_bodies(scope: ScopeAt, test: str) -> str:
    bodies = (change.macro.text for name in WORD.findall(test) for change in scope.changes(name) if change.macro)
    return " ".join([test, *bodies])


def _fails_from_now_on(fault: Fault) -> bool:
    space, axis = fault.space, fault.space.axes[TOOLKIT]
    ranked = sorted((rank, at) for at in space.values_in(space.universe, TOOLKIT) for rank in axis.ranks(axis.keys[at]))
    failing = space.values_in(fault.fails, TOOLKIT)
    return any(a[0] == b[0] and x not in failing and y in failing for (a, x), (b, y) in pairwise(ranked))
