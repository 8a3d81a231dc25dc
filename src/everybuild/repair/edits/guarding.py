"""Put a guard around an unused declaration, a definition that another one replaces, or an include."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from everybuild.diagnose.code import search, word_pattern
from everybuild.outline import View
from everybuild.outline.tokens import KEYWORDS
from everybuild.repair.directives import branches_around, test_of, wrapped
from everybuild.repair.faults import Fault, Site
from everybuild.repair.records import Candidate, Rank, together
from everybuild.repair.rivals import other_sites
from everybuild.repair.spelling import Demand
from everybuild.repair.statements import Code, lines_at
from everybuild.repair.vocabulary import doubts
from everybuild.source.scan import Block
from everybuild.space import Cond

KINDS = ("unused", "redefinition", "conflicting-declaration", "missing-include", "static-error")
_EFFECTS = ("++", "--", "new", "+=", "-=")


def candidates(fault: Fault) -> Iterator[Candidate]:
    if fault.kind == "unused":
        groups = [[site for site in fault.sites if _does_nothing_else(fault, site)]]
    elif fault.kind in ("missing-include", "static-error"):  # a guard around an #error would only silence it
        groups = [[site for site in fault.sites if site.is_include]]
    else:
        groups = [fault.sites, other_sites(fault)]
    for sites in groups:
        spans = [(site, lines) for site in sites if (lines := lines_at(fault, site))]
        if spans and (fault.kind != "unused" or spans[0][0] is fault.sites[0]):
            yield from guarded(fault, spans)


def guarded(fault: Fault, spans: Sequence[tuple[Site, range]], hints: Sequence[str] = ()) -> Iterator[Candidate]:
    """Leave each span out where it fails. Neighbours with one test share a guard."""
    groups: list[tuple[Site, range, str, tuple[str, ...]]] = []
    for site, lines in sorted(spans, key=lambda span: (span[0].name, span[1].start)):
        if not (spelled := _test(fault, Site(site.file, lines.start, site.subject), site, hints)):
            continue
        if groups and (last := groups[-1])[0].block is site.block and last[2] == spelled[0]:
            between = range(last[1].stop, lines.start)
            if all(fault.draft.is_blank(site.name, number) for number in between):
                groups[-1] = (last[0], range(last[1].start, max(lines.stop, last[1].stop)), *spelled)
                continue
        groups.append((site, lines, *spelled))
    if groups:
        made = together(
            Candidate(f"guard {site} with `{test}`", wrapped(fault, site.file, lines, test), review=review)
            for site, lines, test, review in groups
        )
        yield replace(made, rank=Rank.KEEPS if fault.kind == "unused" else Rank.LEAVES_OUT)


def _test(fault: Fault, above: Site, site: Site, hints: Sequence[str]) -> tuple[str, tuple[str, ...]] | None:
    users = _users(fault, site) if fault.kind == "unused" else []

    def on(view: View) -> Cond:
        wanted = fault.space.any(fault.within(view, block) for block in users or [site.block])
        return wanted & fault.within(view, site.block) & ~fault.perhaps

    demand = Demand(fault, above, on, lambda view: fault.within(view, site.block) & fault.surely)
    test = demand.spelled([*hints, *(test_of(branch) for block in users for branch in branches_around(block))])
    return (test, doubts(fault, demand.scopes, test)) if test else None


def _users(fault: Fault, site: Site) -> list[Block]:
    code = Code(fault, site)
    opener = code.enclosing(code.find(site) or 0)
    last = (code.line_of(code.partner[opener]) if opener is not None else 0) or len(site.file.lines)
    hits = search([fault.view(site).reading], word_pattern(site.subject), None) if site.subject else ()
    lines = (hit.line for hit in hits if hit.file is site.file and site.line < hit.line <= last)
    return list(dict.fromkeys(map(site.file.body.inner, lines)))


def _does_nothing_else(fault: Fault, site: Site) -> bool:
    """A variable's initialiser may do work that every configuration needs. A parameter cannot go at all."""
    code = Code(fault, site)
    if (at := code.find(site)) is None or not (span := code.around(at)):
        return False
    before, after = code.texts[span.start : at], code.texts[at + 1 : span.end + 1]
    if before.count("(") > before.count(")") or "," in (code.texts[n] for n in code.level(span.start, span.end)):
        return False
    if after[-1:] == ["}"] or {"using", "typedef", "constexpr"} & set(before):
        return True
    text = re.sub(r"\w+_cast <[^()]*>", "sizeof", " ".join(after))
    called = set(re.findall(r"(\w+|[>\])]) \(", text)) - KEYWORDS
    return not called and after.count("=") <= 1 and not set(_EFFECTS) & set(after)
