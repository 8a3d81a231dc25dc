"""Which of a file's declarations cannot do without a name."""

from everybuild.fix.effects import is_inert
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.statements import Code, Span, code_at

_OPENS_A_SCOPE = ("namespace", "extern")


def dependents(fault: Fault, site: EditSite) -> tuple[list[tuple[EditSite, range]], bool]:
    """Those that have the name in their head, or the name of another such; and whether they are all its code.

    A function that only mentions the name in its body has other work to do, so then there are none.
    """
    code = code_at(fault, site)
    names, found, others = {site.subject}, [], False
    outline = fault.view(site).outline(site.file)
    for span in _declarations(code):
        words = code.words(span)
        body = words.index("{") if "{" in words else len(words)
        if names.isdisjoint(words):
            first, last = code.line_of(span.start), code.line_of(span.end)
            own = [d for d in outline.declarations if first <= d.line <= last and not d.scope.in_class]
            only_declares = own and all(d.sort == "type" or (d.sort == "function" and not d.defines) for d in own)
            others |= any(d in outline.exports for d in own) or not (only_declares or is_inert(words))
        elif names.isdisjoint(words[:body]) or not (lines := code.lines(span)):
            return [], False
        else:
            found.append((EditSite(site.file, lines.start, site.subject), code.with_comment(lines)))
            names |= {d.name for d in outline.declarations if d.line in lines and d.sort in ("alias", "type")}
    return found, bool(found) and not others


def _declarations(code: Code) -> list[Span]:
    """At namespace scope."""
    spans, at = [], 0
    while at < code.size:
        if code.texts[at] in ("}", ";") or not (span := code.around(at)):
            at += 1
        elif code.texts[span.end] == "}" and code.texts[at] in _OPENS_A_SCOPE and "(" not in _head(code, span):
            at += len(_head(code, span)) + 1
        else:
            spans.append(span)
            at = span.end + 1
    return spans


def _head(code: Code, span: Span) -> list[str]:
    words = code.words(span)
    return words[: words.index("{")]
