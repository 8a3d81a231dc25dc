"""Guard a call, or other code, that needs a part of the project which the configuration leaves out."""

from collections.abc import Iterator
from dataclasses import replace

from everybuild.repair.directives import branches_around, test_of, wrapped
from everybuild.repair.edits.gating import announced
from everybuild.repair.edits.guarding import guarded
from everybuild.repair.faults import Fault, Site
from everybuild.repair.needs import dependents
from everybuild.repair.records import Candidate, Rank
from everybuild.repair.statements import Code, Span

KINDS = ("undefined-symbol", "undeclared")
_ENDS_A_CASE = ("break", "return", "continue")
_MAX_IN_AN_ARM = 3


def candidates(fault: Fault) -> Iterator[Candidate]:
    providers = [
        site
        for use in fault.sites[:1]
        for site, declaration in fault.declarations(use.subject)
        if fault.kind == "undeclared" or declaration.defines or declaration.sort == "instantiation"
    ]
    # What a toolkit lacks needs a fallback, and so does a definition that is there but cannot be reached.
    absent = [
        site for site in providers if (fault.fails & ~fault.space.in_any_pass(fault.presence(site.block))).satisfiable()
    ]
    if not absent:
        return
    hints = [test_of(branch) for site in absent for branch in branches_around(site.block)]
    review = (f"the failing configurations now go without the code that uses {absent[0].subject}",)
    calls = [(site, lines) for site in _uses(fault) if (lines := _call_lines(fault, site))]
    made = list(guarded(fault, calls, hints))
    if calls and not made and (announcement := announced(fault, absent[0])):
        macro, edit = announcement
        edits = [e for site, lines in calls for e in wrapped(fault, site.file, lines, f"defined({macro})")]
        summary = f"define {macro} where {edit.file} adds {absent[0].name}, and guard {calls[0][0]} with it"
        made.append(Candidate(summary, (edit, *edits), Rank.LEAVES_OUT))
    if fault.kind == "undeclared" and not calls:
        made += guarded(fault, dependents(fault, fault.sites[0])[0], hints)
    yield from (replace(candidate, review=(*review, *candidate.review)) for candidate in made)


def _uses(fault: Fault) -> list[Site]:
    """A linker names a symbol once, however often it is used."""
    sites = {(site.file, site.line): site for site in fault.sites}
    for site in fault.sites if fault.kind == "undefined-symbol" and "<" not in fault.finding.subject else ():
        for outline in fault.view(site).outlines:
            for _, use in outline.uses_by_name.get(site.subject, ()):
                if (use.when & fault.fails).satisfiable():
                    sites.setdefault((outline.file, use.line), Site(outline.file, use.line, use.name))
    return list(sites.values())


def _call_lines(fault: Fault, site: Site) -> range | None:
    """The statement, with the `if` or `case` that exists only for it. None if the call's result is needed."""
    code = Code(fault, site)
    if (at := code.find(site)) is None or not (span := code.around(at)) or not _is_in_a_function(code, span.start):
        return None
    span = _with_its_arm(code, span)
    words = code.words(span)
    if words[0] in ("case", "default"):
        while not set(_ENDS_A_CASE) & set(code.words(span)) and (following := code.around(span.end + 1)):
            span = Span(span.start, following.end)
        is_whole = code.texts[span.end + 1] in ("case", "default", "}") and code.words(span).count("case") == 1
        return code.lines(span) if is_whole else None
    if words[0] in ("if", "else"):
        is_whole = code.texts[span.end + 1] != "else" or words[:2] == ["else", "if"]
        return code.lines(span) if is_whole and words[0 if words[0] == "if" else 1] == "if" else None
    is_plain = "return" not in words and not any(code.texts[n].endswith("=") for n in code.level(span.start, span.end))
    return code.lines(span) if is_plain else None


def _is_in_a_function(code: Code, at: int) -> bool:
    opener = code.enclosing(at)
    head = code.around(opener) if opener is not None else None
    return head is not None and code.texts[head.start] not in ("namespace", "extern", "struct", "class")


def _with_its_arm(code: Code, span: Span) -> Span:
    opener = code.enclosing(span.start)
    if opener is None or not (arm := code.around(opener)) or code.texts[arm.start] not in ("if", "else", "case"):
        return span
    is_short = code.words(arm).count(";") <= _MAX_IN_AN_ARM and code.words(arm).count("{") == 1
    only_for_it = span.start == opener + 1 and code.texts[span.end + 1] in ("}", *_ENDS_A_CASE)
    return arm if is_short and only_for_it else span
