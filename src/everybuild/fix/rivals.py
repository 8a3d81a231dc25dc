"""The two sides of a clash between declarations."""

from collections.abc import Sequence

from everybuild.fix.faults import EditSite, Fault
from everybuild.rules.rivals import Rivals, rivals


def clashes(fault: Fault, sites: Sequence[EditSite]) -> list[Rivals]:
    """The pairs of declarations that meet where the fault is, with one of them at one of the sites."""
    lines = {(site.file, site.line) for site in sites}
    pairs = [
        pair
        for pair in rivals(fault.context)
        if (pair.when & fault.fails).satisfiable()
        and any((side.outline.file, side.declaration.line) in lines for side in pair[:2])
    ]
    alike = [p for p in pairs if p.first.declaration.parameters == p.second.declaration.parameters]
    return alike or pairs


def other_sites(fault: Fault) -> list[EditSite]:
    """The project's side of what the sites clash with."""
    wanted = fault.kind == "redefinition"
    sides = (side for pair in clashes(fault, fault.sites) for side in (pair.first, pair.second))
    found = [
        EditSite(side.outline.file, side.declaration.line, side.declaration.name)
        for side in sides
        if side.outline.file.name and (side.declaration.defines or not wanted)
    ]
    told = (note for note in fault.finding.related if "definition" in note.note or "declar" in note.note)
    found = found or [site for note in told if (site := fault.site(note, fault.finding.subject))]
    own = {(site.file, site.line) for site in fault.sites}
    return [site for site in dict.fromkeys(found) if (site.file, site.line) not in own and fault.views(site.file)]
