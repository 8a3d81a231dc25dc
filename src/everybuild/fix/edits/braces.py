"""Balance the braces of a conditional whose branches differ in them."""

from collections.abc import Iterator

from everybuild.fix.directives import guard_site, test_of, wrapped
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.statements import code_at
from everybuild.preprocessor.braces import lopsided, own_braces
from everybuild.preprocessor.scan import Block

KINDS = ("unbalanced",)


def candidates(fault: Fault) -> Iterator[Candidate]:
    places = [*fault.sites, *filter(None, map(fault.site, fault.finding.related))]
    for file in dict.fromkeys(site.file for site in places if fault.views(site.file)):
        for group in lopsided(file):
            for branch in group:
                if (present := fault.presence(branch)).satisfiable():
                    fails = not (present & ~fault.fails).satisfiable()
                    yield from _for_failing(fault, branch) if fails else _for_sound(fault, branch)


def _code_lines(branch: Block) -> list[int]:
    return [n for n in range(branch.first, branch.last + 1) if branch.file.lines[n - 1].strip()]


def _closer(fault: Fault, branch: Block) -> int | None:
    """The branch's last line of code, if that is a lone closing brace."""
    return next((n for n in _code_lines(branch)[-1:] if branch.file.lines[n - 1].strip() in ("}", "};")), None)


def _for_sound(fault: Fault, branch: Block) -> Iterator[Candidate]:
    """Edits for a branch that builds: it opens or closes a block, and the other branches do not."""
    name, closing = branch.file.name or "", branch.siblings[-1].last + 1
    # Where another branch leaves a block of its own open, the moved brace would close that one, and too late.
    is_open = any(_unclosed(fault, other, _code_lines(other)) for other in branch.siblings if other is not branch)
    if own_braces(branch) < 0 and not is_open and (brace := _closer(fault, branch)):
        edits = Edit(name, brace, brace + 1), Edit.before(name, closing + 1, [fault.draft.line(name, brace)])
        review = (f"in the failing configurations, the block now ends at the #endif at {name}:{closing}",)
        yield Candidate(f"move the brace at {name}:{brace} below the #endif", edits, EditRank.CORRECTS, review)
    if own_braces(branch) > 0 and branch is branch.siblings[0]:
        code = code_at(fault, EditSite(branch.file, branch.first), ~fault.fails)
        for at in (at for at in range(code.size) if code.texts[at] == "{"):
            brace = code.line_of(code.partner[at])
            opened_here = branch.file.body.inner(code.line_of(at)) is branch and brace > closing
            if opened_here and branch.file.lines[brace - 1].strip() == "}":
                edits = wrapped(fault, branch.file, range(brace, brace + 1), test_of(branch))
                summary = f"put the brace at {name}:{brace} under the same guard as its opening brace"
                yield Candidate(summary, edits, review=("the failing configurations skip that block's first line",))


def _for_failing(fault: Fault, branch: Block) -> Iterator[Candidate]:
    """Edits for a branch that fails: it has one closing brace too many, or too few."""
    name, place = branch.file.name or "", guard_site(branch)
    others = [own_braces(sibling) for sibling in branch.siblings if sibling is not branch] or [0]
    if own_braces(branch) == min(others) - 1 and (brace := _closer(fault, branch)):
        review = (f"in the failing configurations, the block now continues below {name}:{brace}",)
        yield Candidate(f"remove the extra brace at {name}:{brace}", (Edit(name, brace, brace + 1),), review=review)
    if own_braces(branch) == max(others) + 1:
        lines = _code_lines(branch)
        opener = _unclosed(fault, branch, lines) or branch.first
        indent = fault.draft.indent(name, opener)
        outside = (n for n in lines if n > opener and len(fault.draft.indent(name, n)) <= len(indent))
        end = next(outside, branch.last + 1)
        review = (f"the block now ends above {name}:{end}, as the indentation suggests",)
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
