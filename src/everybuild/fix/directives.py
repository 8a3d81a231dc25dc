"""Read and write conditional directives, in the style of the file."""

import re
from collections import Counter
from collections.abc import Sequence

from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Edit
from everybuild.fix.statements import continued
from everybuild.preprocessor.scan import Block, SourceFile

_DEFINED = re.compile(r"(!?)\s*defined\s*(?:\(\s*(\w+)\s*\)|\s(\w+))")
_HEAD = re.compile(r"(\s*#\s*)(\w+)(.*?)(\s*(?://.*|/\*.*)?)")


def test_of(branch: Block) -> str:
    """A branch's test as an expression; empty for `#else`."""
    guard = branch.guard
    if guard is None or guard.kind == "else":
        return ""
    sign = "!" if guard.kind.endswith("ndef") else ""
    return f"{sign}defined({guard.text})" if guard.kind.endswith("def") else guard.text


def guard_site(branch: Block) -> EditSite:
    return EditSite(branch.file, branch.guard.line if branch.guard else 1)


def branches_around(block: Block) -> list[Block]:
    """The branches that enclose a block, innermost first, without include guards and defaults for macros."""
    found = []
    while block.parent:
        if not _defines_what_it_tests(block):
            found.append(block)
        block = block.parent
    return found


def _defines_what_it_tests(branch: Block) -> bool:
    tested = _DEFINED.fullmatch(test_of(branch))
    return bool(tested and tested[1] and [c.text for c in branch.changes[:1]] == [tested[2] or tested[3]])


def operands(test: str, operator: str) -> list[str]:
    """Split a test at an operator, outside parentheses."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(rf"[()]|{re.escape(operator)}", test):
        depth += (found[0] == "(") - (found[0] == ")")
        if found[0] == operator and not depth:
            parts.append(test[start : found.start()].strip())
            start = found.end()
    return [*parts, test[start:].strip()]


def joined(tests: Sequence[str], operator: str) -> str:
    other = "||" if operator == "&&" else "&&"
    loose = [len(tests) > 1 and (len(operands(test, other)) > 1 or len(operands(test, "?")) > 1) for test in tests]
    return f" {operator} ".join(f"({test})" if wrap else test for test, wrap in zip(tests, loose, strict=True))


def negated(test: str) -> str:
    if plain := _DEFINED.fullmatch(test):
        return test[1:].lstrip() if plain[1] else f"!{test}"
    return f"!{test}" if test.isidentifier() else f"!({test})"


def extended(old: str, operator: str, new: str) -> str:
    """Add a term. `defined(X)` goes before a test of X's value; a comparison gets parentheses if others have them."""
    if re.search(r"\(\s*\w+\s*[<>=!]=?\s*\w+\s*\)", old) and re.fullmatch(r"\w+ [<>=!]=? \w+", new):
        new = f"({new})"
    terms, plain = operands(old, operator), _DEFINED.fullmatch(new)
    if plain and len(operands(old, "||" if operator == "&&" else "&&")) == 1:
        for at, term in enumerate(terms):
            if re.search(rf"\b{plain[2] or plain[3]}\b", term):
                return joined([*terms[:at], new, *terms[at:]], operator)
    return joined([old, new], operator)


def retested(fault: Fault, branch: Block, test: str) -> tuple[Edit, ...]:
    """Give a branch another test. A comment on its `#endif` that repeats the old test is updated."""
    site, old = guard_site(branch), test_of(branch)
    lines = continued(fault, site)
    head = _HEAD.fullmatch(fault.draft.line(site.name, site.line))
    if not head or (head[4].count("/*") > head[4].count("*/")):
        return ()
    word = "elif" if head[2].startswith("el") else "if"
    if len(lines) > 1 and test.startswith(old) and head[2] == word:  # keep its line breaks
        last = fault.draft.line(site.name, lines[-1])
        if "/" not in last:
            return (Edit.of_line(site.name, lines[-1], last.rstrip() + test[len(old) :]),)
    comment = head[4] if len(lines) == 1 else ""
    edits = [Edit(site.name, lines.start, lines.stop, (f"{head[1]}{word} {test}{comment}",))]
    end = branch.siblings[-1].last + 1
    if old in (closing := fault.draft.line(site.name, end)) and len(old.split()) > 1:
        edits.append(Edit.of_line(site.name, end, closing.replace(old, test)))
    return tuple(edits)


def wrapped(
    fault: Fault, file: SourceFile, lines: range, test: str, otherwise: Sequence[str] = ()
) -> tuple[Edit, Edit]:
    """Put `#if test` and `#endif` around the lines, with `otherwise` under an `#else`."""
    name, lead = file.name or "", _lead(fault, file, lines.start)
    plain, kinds = _DEFINED.fullmatch(test), Counter(map(_form, branches_in(file)))
    short = plain and kinds["short"] >= kinds["long"]
    opening = f"{'ifndef' if plain[1] else 'ifdef'} {plain[2] or plain[3]}" if plain and short else f"if {test}"
    closing = [f"{lead}else", *otherwise, f"{lead}endif"] if otherwise else [f"{lead}endif"]
    return Edit.before(name, lines.start, [lead + opening]), Edit.before(name, lines.stop, closing)


def branches_in(file: SourceFile) -> list[Block]:
    return [block for block in file.blocks if test_of(block) and not _defines_what_it_tests(block)]


def _form(branch: Block) -> str:
    if branch.guard and branch.guard.kind.endswith("def"):
        return "short"
    return "long" if _DEFINED.fullmatch(test_of(branch)) else ""


def _lead(fault: Fault, file: SourceFile, line: int) -> str:
    """The `#` and the indentation of the nearest directive at this depth."""
    parent = file.body.inner(line)
    peers = [guard_site(branch).line for branch in branches_in(file) if branch.parent is parent]
    nearest = min(peers, key=lambda peer: abs(peer - line), default=0)
    head = _HEAD.fullmatch(fault.draft.line(file.name or "", nearest))
    return head[1] if head else "#"
