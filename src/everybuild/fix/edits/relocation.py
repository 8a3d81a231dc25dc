"""Move a device function or a template to the header that declares it, so that every unit can compile it."""

from collections.abc import Iterator

from everybuild.fix.directives import branches_around
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit
from everybuild.fix.statements import code_at, with_specifier
from everybuild.outline import Declaration
from everybuild.preprocessor.scan import WORD

KINDS = ("undefined-symbol",)
_MAX_REPLACED = 3


def candidates(fault: Fault) -> Iterator[Candidate]:
    named = [(s, d) for use in fault.sites[:1] for s, d in fault.declarations(use.subject) if d.sort == "function"]
    for site, definition in named:
        needs_body = definition.is_template or "__device__" in definition.space
        if not (definition.defines and needs_body and fault.is_source(site.file)) or _is_bound(fault, site, definition):
            continue
        for place, prototype in named:
            alike = (prototype.parameters, prototype.scope) == (definition.parameters, definition.scope)
            if alike and not prototype.defines and not fault.is_source(place.file):
                yield from _moved(fault, site, place, inline=not (definition.is_template or definition.is_inline))


def _is_bound(fault: Fault, site: EditSite, function: Declaration) -> bool:
    """Whether a guard, a macro, an overload or a variable would give it another meaning in another unit."""
    view, code = fault.view(site), code_at(fault, site)
    lines = code.lines(code.statement(site)) or range(0)
    words = set(WORD.findall(" ".join(site.file.lines[lines.start - 1 : lines.stop - 1]))) - {function.name}
    if branches_around(site.block) or any(c.file is site.file for word in words for c in view.changes(word)):
        return True
    for placed in (placed for use in function.body.outer_uses if use.form != "member" for placed in view.own(use.name)):
        d = placed.declaration
        is_per_unit = d.sort == "variable" and not d.is_constant and not d.scope.in_class
        if is_per_unit or (placed.outline.file is site.file and d.name != function.name):
            return True
    return False


def _moved(fault: Fault, site: EditSite, place: EditSite, inline: bool) -> Iterator[Candidate]:
    source, header = code_at(fault, site), code_at(fault, place)
    body, prototype = source.lines(source.statement(site)), header.lines(header.statement(place))
    marked = with_specifier(fault, site, "inline") if inline else None
    if not body or not prototype or (inline and not marked):
        return
    draft = fault.draft.edited([marked] if marked else [])
    body = source.with_comment(body)
    moved = tuple(draft.line(site.name, number) for number in body)
    spaced = draft.is_blank(site.name, body.start - 1) and draft.is_blank(site.name, body.stop)
    # A prototype stays if it has default arguments, or a layout of its own.
    stays = len(prototype) > _MAX_REPLACED or any("=" in place.file.lines[number - 1] for number in prototype)
    edits = (
        Edit(place.name, prototype.stop if stays else prototype.start, prototype.stop, moved),
        Edit(site.name, body.start, body.stop + spaced),
    )
    review = (f"{site.subject} is now compiled in each translation unit that uses it, with that unit's flags",)
    yield Candidate(f"move the definition of {site.subject} from {site} to {place}", edits, review=review)
