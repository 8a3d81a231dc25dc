"""Balance the braces of a conditional whose branches differ in them."""

from collections.abc import Iterator

from everybuild.repair.directives import guard_site, test_of, wrapped
from everybuild.repair.faults import Fault, Site
from everybuild.repair.records import Candidate, Edit, Rank
from everybuild.repair.statements import Code
from everybuild.source.braces import lopsided, own_braces
from everybuild.source.scan import Block

KINDS = ("unbalanced",)


def candidates(fault: Fault) -> Iterator[Candidate]:
    places = [*fault.sites, *filter(None, map(fault.site, fault.finding.related))]
    for file in dict.fromkeys(site.file for site in places if fault.views(site.file)):
        for group in lopsided(file):
            for branch in group:
                if (present := fault.presence(branch)).satisfiable():
                    fails = not (present & ~fault.fails).satisfiable()
                    yield from _for_failing(fault, branch) if fails else _for_sound(fault, branch)


def _closer(fault: Fault, branch: Block) -> int | None:
    """The branch's last line of code, if that is a lone closing brace."""
    lines = branch.file.lines
    last = next((n for n in range(branch.last, branch.first - 1, -1) if lines[n - 1].strip()), None)
    return last if last and lines[last - 1].strip() in ("}", "};") else None


def _for_sound(fault: Fault, branch: Block) -> Iterator[Candidate]:
    """It closes or opens a block for all, and the others do not."""
    name, closing = branch.file.name or "", branch.siblings[-1].last + 1
    if own_braces(branch) < 0 and (brace := _closer(fault, branch)):
        edits = Edit(name, brace, brace + 1), Edit.before(name, closing + 1, [fault.draft.line(name, brace)])
        yield Candidate(f"move the brace at {name}:{brace} below the #endif", edits, Rank.CORRECTS)
    if own_braces(branch) > 0 and branch is branch.siblings[0]:
        code = Code(fault, Site(branch.file, branch.first), ~fault.fails)
        for at in (at for at in range(code.size) if code.texts[at] == "{"):
            brace = code.line_of(code.partner[at])
            opened_here = branch.file.body.inner(code.line_of(at)) is branch and brace > closing
            if opened_here and branch.file.lines[brace - 1].strip() == "}":
                edits = wrapped(fault, branch.file, range(brace, brace + 1), test_of(branch))
                yield Candidate(f"give the brace at {name}:{brace} the guard of the one that it closes", edits)


def _for_failing(fault: Fault, branch: Block) -> Iterator[Candidate]:
    """It has one closing brace too many, or too few."""
    name, place = branch.file.name or "", guard_site(branch)
    others = [own_braces(sibling) for sibling in branch.siblings if sibling is not branch] or [0]
    if own_braces(branch) == min(others) - 1 and (brace := _closer(fault, branch)):
        yield Candidate(f"drop the stray brace at {name}:{brace}", (Edit(name, brace, brace + 1),))
    if own_braces(branch) == max(others) + 1:
        lines = [n for n in range(branch.first, branch.last + 1) if branch.file.lines[n - 1].strip()]
        opener = _unclosed(fault, branch, lines) or branch.first
        indent = fault.draft.indent(name, opener)
        outside = (n for n in lines if n > opener and len(fault.draft.indent(name, n)) <= len(indent))
        end = next(outside, branch.last + 1)
        review = ("the new brace stands where the indentation suggests",)
        yield Candidate(f"close the open block under {place}", (Edit.before(name, end, [indent + "}"]),), review=review)


def _unclosed(fault: Fault, branch: Block, lines: list[int]) -> int | None:
    """A line that opens a block which no brace at its own indentation closes."""
    name, code = branch.file.name or "", branch.file.lines
    for line in reversed([line for line in lines if code[line - 1].rstrip().endswith("{")]):
        depth = len(fault.draft.indent(name, line))
        following = next((n for n in lines if n > line and len(fault.draft.indent(name, n)) <= depth), None)
        if following is None or not code[following - 1].lstrip().startswith("}"):
            return line
        if len(fault.draft.indent(name, following)) < depth:
            return line
    return None
