"""A file's braces balance in some configurations and not in others, or its conditionals do not balance at all.

One branch of an `#if` closes a block that the other leaves open. The compiler reports that as a syntax error much
further down. Move the brace out of the conditional.
"""

import re
from collections.abc import Iterator
from typing import Final

from everybuild.model import Phase
from everybuild.outline import Outline, UnitSymbols, note_at
from everybuild.preprocessor.braces import lopsided, own_braces
from everybuild.preprocessor.scan import UNTERMINATED, Block
from everybuild.rules.context import Context, Suspect
from everybuild.space import Cond, unite

KIND: Final = "unbalanced"

_STRAY = re.compile(r"#(endif|else|elif\w*)\b")


def suspects(context: Context) -> Iterator[Suspect]:
    for outline, views in context.viewers.items():
        yield from _directives(outline, views[0])
        yield from _braces(outline, views[0])


def _directives(outline: Outline, view: UnitSymbols) -> Iterator[Suspect]:
    blocks = view.blocks(outline.file)
    for block in outline.file.blocks:
        for text, line in zip(block.texts, block.starts, strict=True):
            if text == UNTERMINATED or _STRAY.match(text):
                message = "this conditional has no #endif" if text == UNTERMINATED else f"{text.split()[0]} has no #if"
                at, when = note_at(outline.file, line), blocks[outline.file.body]
                yield Suspect(KIND, message, at, when, view.unit, phase=Phase.PREPROCESS)


def _braces(outline: Outline, view: UnitSymbols) -> Iterator[Suspect]:
    file, blocks = outline.file, view.blocks(outline.file)
    if not (groups := lopsided(file)):
        return
    totals = {0: blocks[file.body]}
    for block, when in blocks.items():
        if net := own_braces(block):
            before, totals = totals, dict[int, Cond]()
            for total, where in before.items():
                unite(totals, total + net, where & when)
                unite(totals, total, where & ~when)
    balanced = totals.get(0, view.space.false)
    when = blocks[file.body] & ~balanced
    macros = (change.macro for name in file.words & view.symbol_index.macro_names for change in view.changes(name))
    sure = balanced.satisfiable() and all(m.body.count("{") == m.body.count("}") for m in macros if m)

    def decides(group: list[Block]) -> bool:
        first = blocks.get(group[0], view.space.false)
        return (first & when).satisfiable() != (first & balanced).satisfiable()

    groups = sorted(groups, key=decides, reverse=True)
    lines = [branch.guard.line for group in groups for branch in group if branch.guard]
    others = tuple(note_at(file, line, "its branches differ in their braces") for line in lines[1:4])
    message = "the branches of this conditional differ in their braces"
    yield Suspect(KIND, message, note_at(file, lines[0]), when, view.unit, related=others, sure=sure)
