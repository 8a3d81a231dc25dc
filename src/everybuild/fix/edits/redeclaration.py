"""Align a declaration with another of the same function or variable."""

from collections.abc import Iterator
from dataclasses import replace

from everybuild.fix.faults import EditSite, Fault, clashes
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.statements import Code, Span, before_token, code_at
from everybuild.outline import Placed

KINDS = ("conflicting-declaration",)
_SPACES = ("__host__", "__device__", "__global__")
_MAX_PAIRS = 3


def candidates(fault: Fault) -> Iterator[Candidate]:
    for pair in clashes(fault, fault.sites[:1])[:_MAX_PAIRS]:
        for own, model in ((pair.first, pair.second), (pair.second, pair.first)):
            if own.outline.file.name:
                site = EditSite(own.outline.file, own.declaration.line, own.declaration.name)
                code = code_at(fault, site)
                if (span := code.statement(site)) and (name := code.find(site)) is not None:
                    yield from _aligned(code, span, name, site, own, model)


def _aligned(code: Code, span: Span, name: int, site: EditSite, own: Placed, model: Placed) -> Iterator[Candidate]:
    """Edits that make `own` match `model`. Specifiers are only ever added, and only a prototype changes its type."""
    mine, theirs = own.declaration, model.declaration
    is_extern = code.texts[span.start] == "extern"
    linkage = ['extern "C"'] if model.c_linkage and not own.c_linkage else []
    spaces = [word for word in _SPACES if word in theirs.specifiers and word not in mine.specifiers]
    spaces = spaces if not mine.defines and not (is_extern and code.texts[span.start + 1][0] == '"') else []
    for words in dict.fromkeys(map(" ".join, filter(None, [[*linkage, *spaces], linkage]))):
        lead = "extern " if is_extern and not linkage else ""
        if edit := before_token(code, span.start, f"{lead}{words} ", drop=is_extern):
            review = (f"{mine.name} now has the symbol of a C function, also for other binaries",) if linkage else ()
            summary = f"declare {mine.name} `{words}` at {site}, as its other declaration does"
            yield Candidate(summary, (edit,), review=review)
    # An exception that leaves a noexcept function ends the program.
    calls = any(use.arguments is not None for use in mine.body.uses.values())
    may_throw = mine.defines and (calls or not {"throw", "new"}.isdisjoint(code.words(span)))
    if "noexcept" in theirs.tail and "noexcept" not in mine.tail and code.texts[name + 1] == "(" and not may_throw:
        at = code.after(name + 1)
        at += code.texts[at] == "const"
        if edit := before_token(code, at, " noexcept" if code.texts[at] == ";" else "noexcept "):
            yield Candidate(f"declare {mine.name} `noexcept` at {site}", (edit,))
    follows = theirs.defines or not model.outline.file.name
    if follows and not mine.defines and mine.type != theirs.type and (edit := _retyped(code, span, name, own, model)):
        summary = f"give {mine.name} at {site} the type of its other declaration"
        review = (f"code that was written for the old type of {mine.name} now gets the new one",)
        yield Candidate(summary, (edit,), EditRank.LEAVES_OUT, review)


def _retyped(code: Code, span: Span, name: int, own: Placed, model: Placed) -> Edit | None:
    start = name - len(own.declaration.type)
    if start < span.start or tuple(code.texts[start:name]) != own.declaration.type:
        return None
    marked = [before_token(code, at, "\0") for at in (start, name)]
    if not marked[0] or not marked[1] or marked[0].start != marked[1].start:
        return None
    spelled = " ".join(model.declaration.type).replace(" :: ", "::").replace("* *", "**")
    head, tail = marked[0].lines[0].partition("\0")[0], marked[1].lines[0].partition("\0")[2]
    return replace(marked[0], lines=(f"{head}{spelled}{'' if spelled[-1:] in '*&' else ' '}{tail}",))
