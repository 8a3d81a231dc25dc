"""Which code of its headers a translation unit may use.

A template or an inline function is checked in full only in a unit that uses it. Names are followed as plain words, with
no regard to overloads or conditions, so the answer errs towards too much.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import NamedTuple

from everybuild.model.jobs import LinesWithCode
from everybuild.outline import Declaration, Outline, UnitSymbols
from everybuild.preprocessor.scan import WORD, Block, SourceFile


class Piece(NamedTuple):
    """The code of one block that lies in one declaration."""

    block: Block
    lines: frozenset[int]
    around: range
    """The lines of the declaration."""
    is_template: bool
    has_device_code: bool
    """It is part of a function for which a GPU compiler generates code, if something uses it."""
    needs_user: bool
    """Some stage of the compiler sees it only if it is used."""
    shapes_users: bool
    """It can change the meaning of the code that uses it, as a type or a constant can, but no function's body."""
    is_alias: bool
    """It chooses a type. Which conversions and overloads that type has depends on the toolkit."""
    is_gated: bool
    """It is under a constant condition, so an instance of its function may leave it out."""
    is_whole_block: bool

    def is_used(self, lines: LinesWithCode) -> bool:
        """Whether a compile that had this piece has generated code from it."""
        return not lines.get(self.block.file.name or "", frozenset()).isdisjoint(
            self.lines if self.is_gated else self.around
        )

    def nearness(self, lines: LinesWithCode) -> int:
        """2 if a compile has generated code from some branch of its conditional, 1 if from its function, else 0."""
        own, branches = lines.get(self.block.file.name or "", frozenset()), self.block.siblings or [self.block]
        if own.isdisjoint(self.around):
            return 0
        return 1 if own.isdisjoint(range(branches[0].first, branches[-1].last + 1)) else 2


@dataclass(frozen=True, eq=False)
class _Span:
    """The lines from one declaration up to the next."""

    lines: range
    declarations: Sequence[Declaration]
    words: frozenset[str]
    is_root: bool
    """It may be used although nothing names it."""

    def piece(self, block: Block, lines: frozenset[int], is_whole_block: bool) -> Piece:
        declarations = self.declarations
        bodies = [d for d in declarations if d.sort == "function" and d.defines and "constexpr" not in d.specifiers]
        is_template = any(each.is_template for each in declarations)
        has_device_code = any(each.space != {"__host__"} for each in bodies)
        uses = [use for each in bodies for use in each.body.uses.values() if use.line in lines]
        gates = [
            *(use.gate for use in uses),
            *(a.gate for d in bodies for a in d.body.assembly.values() if a.line in lines),
        ]
        return Piece(
            block,
            lines,
            self.lines,
            is_template,
            has_device_code,
            needs_user=(is_template or has_device_code) and not any(each.is_root for each in declarations),
            shapes_users=not bodies or min(lines) <= bodies[0].line,
            is_alias=any(each.sort == "alias" and each.line in lines for each in declarations),
            is_gated=bool(gates) and None not in gates,
            is_whole_block=is_whole_block,
        )


class _Spans:
    def __init__(self, outline: Outline) -> None:
        lines, ordered = outline.file.lines, sorted(outline.declarations, key=lambda each: each.line)
        groups = {line: list(group) for line, group in groupby(ordered, lambda each: each.line)}
        self._starts = [1, *(_head(lines, line) for line in groups)]
        ends, nexts = [*self._starts[1:], len(lines) + 1], [*groups, len(lines) + 1]
        self.all: list[_Span] = []
        self.by_name: defaultdict[str, list[_Span]] = defaultdict(list)
        for start, end, following, group in zip(self._starts, ends, nexts, [[], *groups.values()], strict=True):
            pasted = {use.name for each in group for use in each.body.uses.values()}
            words = _words(lines[start - 1 : following - 1]) | pasted
            self.all.append(span := _Span(range(start, max(end, start + 1)), group, words, any(map(_is_root, group))))
            for name in {name for each in group for name in _names(each)}:
                self.by_name[name].append(span)
        self.pieces_of = cache(self._pieces_of)

    def _pieces_of(self, block: Block) -> list[tuple[Piece, _Span]]:
        text, by_span = block.file.lines, defaultdict[int, list[int]](list)
        inner = [(item[0].first, item[-1].last) for item in block.items if isinstance(item, list)]
        bounds = [block.first - 1, *(line for pair in inner for line in pair), min(block.last, len(text)) + 1]
        for after, before in zip(bounds[::2], bounds[1::2], strict=True):
            for line in range(after + 1, min(before, len(text) + 1)):
                if text[line - 1].strip()[:1] not in ("", "#"):
                    by_span[bisect_right(self._starts, line) - 1].append(line)
        if block.texts and not by_span:  # it has only directives for the compiler, such as #error or #pragma
            by_span[bisect_right(self._starts, block.first) - 1].append(block.first)
        spans = [(self.all[at], frozenset(lines)) for at, lines in by_span.items()]
        return [(span.piece(block, lines, len(spans) == 1), span) for span, lines in spans]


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


@dataclass(frozen=True)
class Used:
    """What one unit may use."""

    spans: Mapping[SourceFile, _Spans]
    live: Set[_Span]
    named: Set[str]

    def pieces_of(self, block: Block) -> list[tuple[Piece, bool]]:
        return [(piece, span in self.live) for piece, span in self.spans[block.file].pieces_of(block)]

    def has_macro_of(self, block: Block) -> bool:
        return any(change.text in self.named for change in block.changes)


class Usage:
    """Shares the reading of each header among the units."""

    def __init__(self) -> None:
        self._spans, self._macros = cache(_Spans), cache(_macro_words)

    def of(self, view: UnitSymbols) -> Used:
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
        return Used({outline.file: own for outline, own in spans.items()}, live, named)
