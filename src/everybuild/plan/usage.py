"""Which blocks of its headers a translation unit may use.

A template or an inline function is checked in full only in a unit that uses it. Names are followed as plain words, with
no regard to overloads or conditions, so the answer errs towards too many blocks.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from everybuild.outline import Declaration, Outline, UnitSymbols
from everybuild.preprocessor.scan import WORD, Block, SourceFile


@dataclass(frozen=True, eq=False)
class _Span:
    """The lines from one declaration up to the next."""

    names: frozenset[str]
    """Naming one of these may use it."""
    words: frozenset[str]
    is_root: bool
    """It may be used although nothing names it."""
    is_lazy: bool = False
    """A template or a device function: some stage of the compiler sees it only if it is used."""


class _Spans:
    def __init__(self, outline: Outline) -> None:
        lines, ordered = outline.file.lines, sorted(outline.declarations, key=lambda each: each.line)
        groups = {line: list(group) for line, group in groupby(ordered, lambda each: each.line)}
        self._starts = [1, *(_head(lines, line) for line in groups)]
        self.all = [_Span(frozenset(), _words(lines[: min(groups, default=len(lines) + 1) - 1]), False)]
        for start, end, group in zip(self._starts[1:], [*groups, len(lines) + 1][1:], groups.values(), strict=True):
            pasted = {use.name for each in group for use in each.body.uses.values()}
            is_lazy = any(each.is_template or each.space != {"__host__"} for each in group)
            names = frozenset(name for each in group for name in _names(each))
            self.all.append(
                _Span(names, _words(lines[start - 1 : end - 1]) | pasted, any(map(_is_root, group)), is_lazy)
            )
        self.by_name: defaultdict[str, list[_Span]] = defaultdict(list)
        for span in self.all:
            for name in span.names:
                self.by_name[name].append(span)

    def of(self, block: Block) -> list[_Span]:
        first = max(bisect_right(self._starts, block.first) - 1, 0)
        return self.all[first : bisect_right(self._starts, block.last) if block.parent else None]


def _head(lines: list[str], line: int) -> int:
    """Where a declaration begins: its template parameters and attributes may stand on the lines above its name."""
    while 1 < line <= len(lines) and not lines[line - 2].rstrip().endswith((";", "{", "}")):
        line -= 1
    return line


def _words(lines: list[str]) -> frozenset[str]:
    return frozenset(WORD.findall("\n".join(line for line in lines if not line.lstrip().startswith("#"))))


def _names(declaration: Declaration) -> Iterator[str]:
    """A member may be called without its name, as a constructor is, but not without that of its class."""
    if declaration.scope.in_class and not declaration.scope.names[-1].startswith("("):
        yield declaration.scope.names[-1].partition("<")[0]
    if declaration.sort != "namespace" and (not declaration.scope.in_class or declaration.sort == "enumerator"):
        yield declaration.name


def _is_root(declaration: Declaration) -> bool:
    """A library may call an operator, or a specialisation of one of its own templates."""
    is_operator = declaration.name.startswith("operator") and not declaration.scope.in_class
    return declaration.is_root or is_operator or declaration.scope.names[:1] in (("std",), ("cuda",))


def _macro_words(file: SourceFile) -> dict[str, set[str]]:
    words: defaultdict[str, set[str]] = defaultdict(set)
    for change in (change for block in file.blocks for change in block.changes if change.macro):
        words[change.text].update(WORD.findall(change.macro.text if change.macro else ""))
    return words


class Usage:
    """Shares the reading of each header among the units."""

    def __init__(self) -> None:
        self._spans, self._macros = cache(_Spans), cache(_macro_words)

    def blocks_of(self, view: UnitSymbols) -> dict[Block, bool]:
        """The blocks whose code or macros the unit may use, and whether another unit may check less of each."""
        unknown = {*view.unplaced, *(outline for outline in view.outlines if outline.problem)}
        whole = {outline for outline in view.outlines if outline in unknown or outline.file in view.indexes[0].files}
        spans = {outline: self._spans(outline) for outline in view.outlines}
        live = {span for outline, own in spans.items() for span in own.all if span.is_root or outline in whole}
        named: set[str] = set()
        fresh = set().union(*(span.words for span in live), *(outline.file.words for outline in whole))
        while fresh:
            named |= fresh
            found = {
                span for own in spans.values() for name in own.by_name.keys() & fresh for span in own.by_name[name]
            }
            macros = (self._macros(outline.file) for outline in spans)
            expanded = (own[name] for own in macros for name in own.keys() & fresh)
            fresh = set().union(*(span.words for span in found - live), *expanded) - named
            live |= found
        return {
            block: outline in whole or any(span.is_lazy for span in own.of(block))
            for outline, own in spans.items()
            for block in view.blocks(outline.file)
            if outline in whole
            or (block.texts and not live.isdisjoint(own.of(block)))
            or any(change.text in named for change in block.changes)
        }
