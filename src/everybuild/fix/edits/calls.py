"""Guard a call, or other code, that needs a part of the project which the configuration leaves out.

Only the call's own statement is touched. It is left out if nothing depends on it. If it is one of several ways that
are chosen between at run time, a trap takes its place. Any other call is left to the user.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from everybuild.fix.directives import branches_around, branches_in, test_of
from everybuild.fix.edits.gating import announced, dependents
from everybuild.fix.edits.guarding import Guard, enclosed, guard_for
from everybuild.fix.effects import PRINTS, expanded, has_effect, is_scalar
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate
from everybuild.fix.statements import Code, Span, before_token, code_at
from everybuild.outline import Declaration
from everybuild.preprocessor.macros import TOKEN

KINDS = ("undefined-symbol", "undeclared")
_CALL = re.compile(r"(?:\( void \) )?(?:(?:\w+ )?:: )*(\w+) (?:<[^()]*> )?\( (.*?) ?\) ;")
_MAX_DEPTH = 4


def candidates(fault: Fault) -> Iterator[Candidate]:
    providers = [
        site
        for use in fault.sites[:1]
        for site, declaration in fault.declarations(use.subject)
        if fault.kind == "undeclared" or declaration.defines or declaration.sort == "instantiation"
    ]
    # A name that is missing from a toolkit needs a fallback, and so does a definition that cannot be reached.
    if not (absent := [site for site in providers if _is_absent(fault, site)]):
        return
    hints = [test_of(branch) for site in absent for branch in branches_around(site.block)]
    calls = [call for site in _uses(fault) if (call := _guarded_call(fault, site))]
    guards = [
        guard._replace(otherwise=call.otherwise, review=call.review + guard.review)
        for call in calls
        if (guard := guard_for(fault, call.site, call.lines, hints))
    ]
    yield from (replace(candidate, is_vetted=True) for candidate in enclosed(fault, guards))
    if calls and not guards and (announcement := announced(fault, absent[0])):
        macro, edit = announcement
        summary = f"define {macro} where {edit.file} adds {absent[0].name}, and guard {calls[0].site} with it"
        for made in enclosed(fault, [call._replace(test=f"defined({macro})") for call in calls]):
            yield replace(made, summary=summary, edits=(edit, *made.edits), is_vetted=True)
    if fault.kind == "undeclared" and not calls:
        spans = dependents(fault, fault.sites[0])[0]
        yield from enclosed(fault, [guard for span in spans if (guard := guard_for(fault, *span, hints))])


def _is_absent(fault: Fault, site: EditSite) -> bool:
    return (fault.fails & ~fault.space.in_any_pass(fault.presence(site.block))).satisfiable()


def _uses(fault: Fault) -> list[EditSite]:
    """Every use of the subject. A linker names a symbol only once, however often it is used."""
    sites = {(site.file, site.line): site for site in fault.sites}
    if fault.kind != "undefined-symbol" or "<" in fault.finding.subject:
        return fault.sites
    for site in fault.sites:
        for outline in fault.view(site).outlines:
            for _, use in outline.uses_by_name.get(site.subject, ()):
                if (use.when & fault.fails).satisfiable():
                    sites.setdefault((outline.file, use.line), EditSite(outline.file, use.line, use.name))
    return list(sites.values())


def _guarded_call(fault: Fault, site: EditSite) -> Guard | None:
    """The lines of a call, and what replaces them where the function is missing. The test is left empty."""
    code = code_at(fault, site)
    if (at := code.find(site)) is None or not (whole := code.around(at)):
        return None
    span = Span(_after_heads(code, whole.start), whole.end)
    body = next((body for body in code.bodies if body.name and body.opener < span.start < body.end), None)
    if not body or at < span.start or code.texts[span.end] != ";":
        return None
    if _is_dispensable(fault, code, site, span):
        new, note = "(void)0;", f"the failing configurations skip the call of {site.subject} at {site}"
    elif _is_one_of_several(code, whole, span):
        on_nvidia = code.sides(body) == {"device"} and (code.view.defined("__NVCC__") & code.point).satisfiable()
        new = "__trap();" if on_nvidia else "__builtin_trap();"
        note = f"the failing configurations stop with a trap if they reach the call of {site.subject} at {site}"
    else:
        return None
    first, last = before_token(code, span.start, "\0"), before_token(code, span.end, "\0")
    if not first or not last or site.file.body.inner(first.start) is not site.file.body.inner(last.start):
        return None
    head, tail = first.lines[0].partition("\0")[0], last.lines[0].partition("\0")[2][1:]
    if tail.count("/*") > tail.count("*/") or tail.endswith("\\"):
        return None
    lines, before = range(first.start, last.end), code.texts[span.start - 1]
    # Without a statement of its own, an `if` or a label would take the next one.
    needs_none = before in (";", "{", "}") or (before == ":" and code.texts[span.end + 1] != "}")
    otherwise = () if new[0] == "(" and needs_none and code.lines(span) else (head + new + tail,)
    return Guard(site, lines, "", (note,), otherwise)


def _after_heads(code: Code, at: int) -> int:
    """The position after the labels and the heads of `if`, `else` and loops."""
    while True:
        if code.texts[at] in ("else", "do"):
            at += 1
        elif code.texts[at] in ("if", "for", "while"):
            at = code.after(code.texts.index("(", at))
        elif code.texts[at] == "case" or code.texts[at + 1] == ":":
            at = code.texts.index(":", at) + 1
        else:
            return at


def _arguments(words: list[str]) -> str | None:
    call = _CALL.fullmatch(" ".join(words[words[:1] == ["return"] :]))
    return call[2] if call else None


def _is_dispensable(fault: Fault, code: Code, site: EditSite, span: Span) -> bool:
    call = _CALL.fullmatch(" ".join(code.words(span)))
    if not call or call[1] != site.subject or has_effect(expanded(code.view, site, call[2].split(), code.point)):
        return False
    return _only_prints(fault, site.subject, 0) or _is_in_an_optional_list(code, span, call[2])


def _is_in_an_optional_list(code: Code, span: Span, arguments: str) -> bool:
    """Whether the project guards a similar call with the same arguments right beside it, as in a list of plug-ins."""
    lines = code.file.lines
    for branch in branches_in(code.file):
        gaps = lines[branch.last + 1 : code.line_of(span.start) - 1], lines[code.line_of(span.end) : branch.first - 2]
        gap = gaps[0] if branch.last < code.line_of(span.start) else gaps[1]
        is_beside = not "".join(gap).strip() and not branch.first <= code.line_of(span.start) <= branch.last
        words = TOKEN.findall(" ".join(lines[branch.first - 1 : branch.last]))
        is_one_call = len(branch.siblings) == 1 and words.count(";") == 1 and words[0] != "return"
        if is_beside and is_one_call and _arguments(words) == arguments and _are_relatives(words, code.words(span)):
            return True
    return False


def _are_relatives(one: list[str], other: list[str]) -> bool:
    """Whether the names of two calls differ in one word, such as a data type."""
    parts = [re.findall(r"[A-Z]?[a-z\d]+|[A-Z\d]+", " ".join(words[: words.index("(")])) for words in (one, other)]
    return len(parts[0]) == len(parts[1]) > 1 and sum(a != b for a, b in zip(*parts, strict=True)) == 1


def _only_prints(fault: Fault, name: str, depth: int) -> bool:
    """Whether a function changes nothing that the failing configurations have."""
    definitions = [(site, d) for site, d in fault.declarations(name) if d.defines]
    return bool(definitions) and depth < _MAX_DEPTH and all(_is_apart(fault, *found, depth) for found in definitions)


def _is_apart(fault: Fault, site: EditSite, function: Declaration, depth: int) -> bool:
    if function.sort != "function" or function.is_kernel or function.body.assembly:
        return False
    changeable = (words for words in function.parameters if words[0] != "const")
    if not all(is_scalar(words) and {"*", "&", "["}.isdisjoint(words) for words in changeable):
        return False
    code = code_at(fault, site, ~fault.fails)
    if not (span := code.statement(site)) or "throw" in expanded(code.view, site, code.words(span), code.point):
        return False
    for use in function.body.outer_uses:
        if use.arguments is not None:
            if not PRINTS.fullmatch(use.name) and not _only_prints(fault, use.name, depth + 1):
                return False
        elif use.form != "member":
            variables = (at for at, d in fault.declarations(use.name) if d.sort == "variable" and not d.is_constant)
            if any((fault.presence(at.block) & fault.fails).satisfiable() for at in variables):
                return False
    return True


def _is_one_of_several(code: Code, whole: Span, span: Span) -> bool:
    """Whether it is all that an arm does, and another arm does the work in other cases."""
    following = code.texts[span.end + 1 : span.end + 3]
    arm, opener = whole, code.enclosing(span.start)
    if whole.start == span.start:
        is_alone = opener == span.start - 1 and (following[0] in ("}", "break") or following == ["return", ";"])
        if opener is None or not is_alone or not (around := code.around(opener)):
            return False
        arm = around
    head = code.texts[arm.start]
    if head in ("case", "default"):
        return code.texts[span.start] == "return" or following[0] in ("break", "return", "}")
    if head == "else" or (head == "if" and code.texts[arm.end + 1] == "else"):
        return True
    other, own = code.around(arm.end + 1), _arguments(code.words(span))
    returns = head == "if" and "return" in code.words(arm)
    return returns and other is not None and own is not None and _arguments(code.words(other)) == own
