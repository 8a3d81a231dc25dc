"""Move an `#endif` that comes too early, so that the real definition no longer meets its stub."""

from collections.abc import Iterator

from everybuild.fix.directives import branches_around, test_of
from everybuild.fix.faults import Fault, other_sites
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.statements import lines_at

KINDS = ("redefinition", "conflicting-declaration")


def candidates(fault: Fault) -> Iterator[Candidate]:
    for stub in other_sites(fault):
        for branch in branches_around(stub.block):
            last, name = branch.siblings[-1], stub.name
            later = [s for s in fault.sites if s.block is branch.parent and s.line > last.last]
            spans = [lines for site in later if (lines := lines_at(fault, site))]
            if spans and branch is not last and not test_of(last):
                old, new = last.last + 1, max(lines.stop for lines in spans)
                spaced = fault.draft.is_blank(name, old - 1) and fault.draft.is_blank(name, old + 1)
                moved = ["", fault.draft.line(name, old)] if spaced else [fault.draft.line(name, old)]
                edits = Edit(name, old, old + 1 + spaced), Edit.before(name, new, moved)
                yield Candidate(f"move the #endif at {name}:{old} below line {new - 1}", edits, EditRank.CORRECTS)
