"""Move a device function or a template to the header that declares it, so that every unit can compile it."""

from collections.abc import Iterator

from everybuild.repair.faults import Fault, Site
from everybuild.repair.records import Candidate, Edit
from everybuild.repair.specifiers import with_specifier
from everybuild.repair.statements import Code

KINDS = ("undefined-symbol",)
_MAX_REPLACED = 3


def candidates(fault: Fault) -> Iterator[Candidate]:
    named = [(s, d) for use in fault.sites[:1] for s, d in fault.declarations(use.subject) if d.sort == "function"]
    for site, definition in named:
        needs_body = definition.is_template or "__device__" in definition.space
        if not (definition.defines and needs_body and fault.is_source(site.file)):
            continue
        for place, prototype in named:
            alike = (prototype.parameters, prototype.scope) == (definition.parameters, definition.scope)
            if alike and not prototype.defines and not fault.is_source(place.file):
                yield from _moved(fault, site, place, inline=not (definition.is_template or definition.is_inline))


def _moved(fault: Fault, site: Site, place: Site, inline: bool) -> Iterator[Candidate]:
    source, header = Code(fault, site), Code(fault, place)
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
    yield Candidate(f"move the definition of {site.subject} from {site} to {place}", edits)
