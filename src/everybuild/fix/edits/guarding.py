"""Put a guard around an unused declaration, a definition that another one replaces, or an include."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from everybuild.diagnose.code import search, word_pattern
from everybuild.fix.directives import branches_around, test_of, wrapped
from everybuild.fix.faults import EditSite, Fault, other_sites
from everybuild.fix.records import Candidate, EditRank, together
from everybuild.fix.spelling import Demand, bound_warnings
from everybuild.fix.statements import code_at, lines_at
from everybuild.outline import UnitSymbols
from everybuild.preprocessor.scan import Block
from everybuild.space import Cond

KINDS = ("unused", "redefinition", "conflicting-declaration", "missing-include", "static-error")


class Guard(NamedTuple):
    """A test to put around some lines, and the lines of its `#else`."""

    site: EditSite
    lines: range
    test: str
    review: tuple[str, ...]
    otherwise: tuple[str, ...] = ()


def candidates(fault: Fault) -> Iterator[Candidate]:
    if fault.kind == "unused":
        groups = [[site for site in fault.sites if _stands_alone(fault, site)]]
    elif fault.kind in ("missing-include", "static-error"):  # a guard around an #error would only silence it
        groups = [[site for site in fault.sites if site.is_include]]
    else:
        groups = [fault.sites, other_sites(fault)]
    for sites in groups:
        spans = [(site, lines) for site in sites if (lines := lines_at(fault, site))]
        if spans and (fault.kind != "unused" or spans[0][0] is fault.sites[0]):
            yield from enclosed(fault, [guard for span in spans if (guard := guard_for(fault, *span))])


def enclosed(fault: Fault, guards: Sequence[Guard]) -> Iterator[Candidate]:
    """One candidate that adds these guards. Neighbours with the same test share one."""
    groups: list[Guard] = []
    for guard in sorted(guards, key=lambda guard: (guard.site.name, guard.lines.start)):
        last = groups[-1] if groups else None
        if last and (last.site.block, last.test) == (guard.site.block, guard.test):
            between = range(last.lines.stop, guard.lines.start)
            if not last.otherwise + guard.otherwise and all(fault.draft.is_blank(last.site.name, n) for n in between):
                lines = range(last.lines.start, max(guard.lines.stop, last.lines.stop))
                groups[-1] = last._replace(lines=lines, review=last.review + guard.review)
                continue
        groups.append(guard)
    if groups:
        made = together(
            Candidate(f"guard {site} with `{test}`", wrapped(fault, site.file, lines, test, otherwise), review=review)
            for site, lines, test, review, otherwise in groups
        )
        yield replace(made, rank=EditRank.KEEPS if fault.kind == "unused" else EditRank.LEAVES_OUT)


def guard_for(fault: Fault, site: EditSite, lines: range, hints: Sequence[str] = ()) -> Guard | None:
    """A guard that leaves the lines out where they fail."""
    users = _users(fault, site) if fault.kind == "unused" else []

    def on(view: UnitSymbols) -> Cond:
        wanted = fault.space.any(fault.within(view, block) for block in users or [site.block])
        return wanted & fault.within(view, site.block) & ~fault.perhaps

    above = EditSite(site.file, lines.start, site.subject)
    demand = Demand(fault, above, on, lambda view: fault.within(view, site.block) & fault.surely)
    test = demand.spelled([*hints, *(test_of(branch) for block in users for branch in branches_around(block))])
    return Guard(site, lines, test, bound_warnings(fault, demand.scopes, test)) if test else None


def _users(fault: Fault, site: EditSite) -> list[Block]:
    code = code_at(fault, site)
    opener = code.enclosing(code.find(site) or 0)
    last = (code.line_of(code.partner[opener]) if opener is not None else 0) or len(site.file.lines)
    hits = search([fault.view(site).unit_source], word_pattern(site.subject), None) if site.subject else ()
    lines = (hit.line for hit in hits if hit.file is site.file and site.line < hit.line <= last)
    return list(dict.fromkeys(map(site.file.body.inner, lines)))


def _stands_alone(fault: Fault, site: EditSite) -> bool:
    """Whether a declaration can be guarded alone: it is not a parameter, nor one of several names."""
    code = code_at(fault, site)
    if (at := code.find(site)) is None or not (span := code.around(at)):
        return False
    before = code.texts[span.start : at]
    is_parameter = before.count("(") > before.count(")")
    return not is_parameter and all(code.texts[n] != "," for n in code.level(span.start, span.end))
