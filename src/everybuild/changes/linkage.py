"""Whether an edit of a C file leaves the symbols of its object as they were, so that no link can notice it.

In C++ that would need types: another argument may choose another overload or instance.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate

from everybuild.outline import SymbolIndex, UnitSymbols
from everybuild.outline.records import Body
from everybuild.preprocessor import Preprocessed, UnitSource

_ABOUT_SYMBOLS = re.compile(r"#|\b(?:_*asm_*|__attribute__|_Pragma|extern|static)\b|\[\[")
_LITERAL = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


def keeps_symbols(today: Preprocessed, before: UnitSource, after: UnitSource) -> bool:
    """Only statements of the file's own functions differ, and each function names what it named before."""
    if not after.unit.label.endswith(".c") or after.has_device_code or not before.own_files or not after.own_files:
        return False
    headers = [[(file.name, file.digest) for file in each.own_files[1:]] for each in (before, after)]
    if headers[0] != headers[1] or not _only_statements_differ(before.own_files[0].lines, after.own_files[0].lines):
        return False
    views = SymbolIndex(replace(today, unit_sources={"before": before, "after": after})).views.values()
    old, new = (list(_symbols(view)) for view in views)
    return old == new and None not in new


def _only_statements_differ(old: list[str], new: list[str]) -> bool:
    def are_statements(lines: list[str], start: int, end: int) -> bool:
        code = [_LITERAL.sub("", line) for line in lines[:end]]
        depths = list(accumulate((line.count("{") - line.count("}") for line in code), initial=0))
        written = [at for at in range(start, end) if code[at].strip()]
        return all(depths[at] > 0 and depths[at + 1] > 0 and not _ABOUT_SYMBOLS.search(code[at]) for at in written)

    edits = (edit[1:] for edit in SequenceMatcher(None, old, new).get_opcodes() if edit[0] != "equal")
    return all(are_statements(old, i, j) and are_statements(new, k, m) for i, j, k, m in edits)


def _symbols(view: UnitSymbols) -> Iterator[object]:
    """None where that is not known."""
    outline = view.outline(view.unit_source.own_files[0])
    yield None if outline.problem or view.unplaced else outline.doubtful
    for each in outline.declarations:
        gated = _gated_text(outline.file.lines, each.line, each.body)
        yield each.name, each.sort, each.specifiers, each.defines, each.when, _named(each.body), gated


def _named(body: Body) -> set[object]:
    """A library's function may be worked out by the compiler while its arguments are constants."""
    uses = (use for use in body.outer_uses if use.form == "name")
    return {(use.name, use.when, use.gate, tuple(word.isidentifier() for word in use.plain_arguments)) for use in uses}


def _gated_text(lines: list[str], first: int, body: Body) -> list[str]:
    """The function up to its last use under a constant condition: whether that is compiled depends on the value."""
    last = max((use.line for use in body.outer_uses if use.gate is not None), default=0)
    return " ".join(lines[first - 1 : last]).split()
