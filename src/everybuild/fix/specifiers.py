"""Put a word such as `inline` into the head of a declaration."""

import re

from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Edit
from everybuild.fix.statements import Code, code_at

_SPACES = ("__host__", "__device__")


def with_specifier(fault: Fault, site: EditSite, word: str, instead_of: str = "") -> Edit | None:
    """After a template head, attributes and a linkage. `inline` goes where the file's other functions have it."""
    code = code_at(fault, site, fault.fails)
    if not (span := code.statement(site)):
        return None
    at = span.start
    if code.texts[at] == "template":
        at = code.after_angles(at + 1, span.end) or at
    at += 2 * (code.texts[at] == "extern" and code.texts[at + 1].startswith('"'))
    while code.texts[at] == "[":
        at = code.after(at)
    if word == "inline" and not any(re.search(r"\binline\s+__(host|device)__", line) for line in site.file.lines):
        while code.texts[at] in _SPACES:
            at += 1
    return before_token(code, at, f"{word} ", drop=code.texts[at] == instead_of)


def before_token(code: Code, at: int, text: str, drop: bool = False) -> Edit | None:
    """None if a comment on the line hides where the token is."""
    name, number, token = code.file.name or "", code.line_of(at), code.texts[at]
    line, first = code.draft.line(name, number), at
    while code.line_of(first - 1) == number:
        first -= 1
    leading = re.match(r"\s*" + "".join(rf"{re.escape(word)}\s*" for word in code.texts[first:at]), line)
    if not leading or not (rest := line[leading.end() :]).startswith(token):
        return None
    return Edit.of_line(name, number, leading[0] + text + (rest[len(token) :].lstrip() if drop else rest))
