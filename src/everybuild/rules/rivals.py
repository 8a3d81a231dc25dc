"""Find pairs of declarations of the same name in the same scope, which one translation unit sees together."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from everybuild.outline import Declaration, Outline, Placed, UnitSymbols
from everybuild.outline.records import UNNAMED, Words
from everybuild.outline.tokens import is_name
from everybuild.preprocessor.scan import SourceFile
from everybuild.rules.context import Context
from everybuild.space import Cond
from everybuild.toolchains.kinds import spaced_pattern

_SORTS = ("function", "variable", "type", "alias", "enumerator")
MAX_FOREIGN_FILES = 12
_MAX_FOREIGN_BLOCKS = 60
_MAX_ALIAS_DEPTH = 3


class Rivals(NamedTuple):
    """Two declarations of one name, in the order in which the compiler meets them."""

    first: Placed
    second: Placed
    when: Cond
    view: UnitSymbols

    @property
    def sides(self) -> tuple[Placed, Placed]:
        """The declaration at which to report a clash, which is one of the project's, and the other."""
        return (self.second, self.first) if self.second.outline.file.name else (self.first, self.second)


def rivals(context: Context) -> list[Rivals]:
    if "rivals" not in context.shared:
        pairs = (*_within_the_project(context), *_against_the_toolkit(context))
        ordered = (_ordered(one, a, b) for view, a, b in pairs for one in _views_to_try(context, view, a, b))
        context.shared["rivals"] = list(filter(None, ordered))
    return list(context.shared["rivals"])


def _views_to_try(context: Context, view: UnitSymbols, a: Placed, b: Placed) -> list[UnitSymbols]:
    """Whether two linkages clash depends on their order, which each unit decides for itself."""
    if a.c_linkage == b.c_linkage:
        return [view]
    return [other for other in context.viewers[a.outline] if other.blocks(b.outline.file)]


def _ordered(view: UnitSymbols, a: Placed, b: Placed) -> Rivals | None:
    when = a.declaration.sure & b.declaration.sure
    if a.names != b.names or not when.satisfiable():
        return None
    first, second = sorted((a, b), key=lambda p: view.position(p.outline.file, p.declaration.line, when))
    return Rivals(first, second, when, view)


def _within_the_project(context: Context) -> Iterator[tuple[UnitSymbols, Placed, Placed]]:
    groups: defaultdict[object, list[tuple[Outline, Declaration]]] = defaultdict(list)
    for outline in context.viewers:
        for d in outline.declarations:
            if d.sort in _SORTS and d.scope.names[-1:] != ("",):
                arity = len(d.parameters) if not d.scope.c_linkage or d.sort != "function" else -1
                for key in {arity, len(d.parameters)}:
                    groups[d.name, d.scope.names, d.sort == "function", key, d.template_arguments].append((outline, d))
    met: set[tuple[Declaration, Declaration]] = set()
    for members in (group for group in groups.values() if len(group) > 1):
        by_view: defaultdict[UnitSymbols, list[tuple[Outline, Declaration]]] = defaultdict(list)
        in_one_file = len({outline for outline, _ in members}) == 1
        for outline, declaration in members:
            for view in context.viewers[outline][: 1 if in_one_file else None]:
                by_view[view].append((outline, declaration))
        for seen, view in {tuple(seen): view for view, seen in reversed(by_view.items())}.items():
            for (one, a), (other, b) in combinations(seen, 2):
                if (a, b) not in met and (one, a.line) != (other, b.line) and (a.sure & b.sure).satisfiable():
                    met.add((a, b))
                    yield from ((view, x, y) for x in view.placed(one, [a]) for y in view.placed(other, [b]))


def _against_the_toolkit(context: Context) -> Iterator[tuple[UnitSymbols, Placed, Placed]]:
    met: set[tuple[Declaration, SourceFile]] = set()
    for outline, views in context.viewers.items():
        context.checkpoint()
        exposed = [d for d in outline.declarations if d.sort in ("function", "type", "alias") and not d.scope.in_class]
        exposed = [d for d in exposed if UNNAMED not in d.scope.names and not d.template_arguments]
        for index, view in context.indexes(views):
            if not index.foreign or index is view.indexes[0]:  # a generated source is no header of a toolkit
                continue
            for declaration in exposed:
                words = search_words(declaration)
                if not index.foreign_words.issuperset([*words, *declaration.scope.names]):
                    continue
                blocks = (
                    block
                    for when, (held, blocks) in index.foreign.items()
                    if words <= held and (when & declaration.sure).satisfiable()
                    for block in blocks
                    if words <= block.words
                )
                pattern = declarator(declaration)
                files = {block.file for block in blocks if any(map(pattern.search, block.texts))}
                fresh = [file for file in files if (declaration, file) not in met]
                met.update((declaration, file) for file in fresh)
                if not 0 < len(fresh) <= MAX_FOREIGN_FILES:
                    continue
                for placed in view.placed(outline, [declaration]):
                    others = view.foreign(declaration.name, sorted(fresh, key=lambda file: file.path))
                    yield from ((view, placed, other) for other in others if other.declaration.sort in _SORTS)


def search_words(declaration: Declaration) -> set[str]:
    """The words that a header must contain to declare this. For an operator, its first parameter's type is used."""
    if not declaration.name.startswith("operator"):
        return {declaration.name}
    return {"operator", *(word for words in declaration.parameters[:1] for word in words if word.isidentifier())}


def declarator(declaration: Declaration) -> re.Pattern[str]:
    """The pattern that a toolkit or system header must match to be worth skimming."""
    name = spaced_pattern(declaration.name)
    if declaration.sort != "function":
        return re.compile(rf"\b(?:struct|class|union|enum|typedef|using)\b[^;{{}}]*\b{name}\s*[;{{:=]")
    words = [word.strip("_") for word in (declaration.parameters or [()])[0] if word.isidentifier() and word != "const"]
    return re.compile(rf"{name}\s*\([^,;{{}}()]*{re.escape(words[-1]) if words else ''}")


def same_parameters(view: UnitSymbols, a: Declaration, b: Declaration) -> Cond:
    """Where two functions take the same types, looking through plain aliases."""
    where = view.space.true if len(a.parameters) == len(b.parameters) else view.space.false
    for one, other in zip(a.parameters, b.parameters, strict=False):
        if one != other and where.satisfiable():
            if a.is_template or b.is_template:
                return view.space.false
            ones, others = _spellings(view, one, 0), _spellings(view, other, 0)
            where &= view.space.any(x & y for words, x in ones for same, y in others if words == same)
    return where


def _spellings(view: UnitSymbols, words: Words, depth: int) -> list[tuple[Words, Cond]]:
    spellings = [(words, view.space.true)]
    for at, word in enumerate(words if depth < _MAX_ALIAS_DEPTH and "::" not in words else ()):
        for target, when in _meanings(view, word) if is_name(word) else ():
            inner = _spellings(view, (*words[:at], *target, *words[at + 1 :]), depth + 1)
            spellings += [(spelled, where & when) for spelled, where in inner]
    return spellings


def _meanings(view: UnitSymbols, name: str) -> list[tuple[Words, Cond]]:
    """The types for which a name is an alias, if no other scope has that name."""
    if own := [placed.declaration for placed in view.own(name)]:
        plain = [d for d in own if d.sort == "alias" and not d.is_template and all(map(str.isidentifier, d.type))]
        return [(d.type, d.sure) for d in plain] if len({d.scope.names for d in own}) == 1 else []
    pattern = re.compile(rf"typedef\s+(\w+)\s+{name}\s*;")
    blocks = view.foreign_blocks(name) if len(view.foreign_blocks(name)) <= _MAX_FOREIGN_BLOCKS else []
    found = [((target,), when) for block, when in blocks for text in block.texts for target in pattern.findall(text)]
    return list(found) if len({target for target, _ in found}) == 1 else []
