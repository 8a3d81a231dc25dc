"""One function, type, variable or enumerator is defined twice in a translation unit.

Typically an `#endif` comes too early, so that both a stub and the real function are compiled. Or a polyfill's guard
tests only the architecture, and a newer toolkit defines the same function. Or two overloads differ only by an alias
that some option makes equal. Narrow the guard of one of them. In nvcc's host pass `__CUDA_ARCH__` is undefined, so
`__CUDA_ARCH__ < 600` is true there.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Final

from everybuild.model.report import OtherDeclaration
from everybuild.outline import Declaration, Outline, UnitSymbols, note_at
from everybuild.rules.context import Context, Suspect
from everybuild.rules.rivals import Rivals, rivals, same_parameters
from everybuild.space import Cond, implies

KIND: Final = "redefinition"


def suspects(context: Context) -> Iterator[Suspect]:
    for pair in rivals(context):
        if (when := _where_they_clash(pair)).satisfiable():
            yield _suspect(pair, when)
    for outline, view in context.first_views():
        yield from _of_locals(view, outline)


def _where_they_clash(pair: Rivals) -> Cond:
    a, b, view = pair.first.declaration, pair.second.declaration, pair.view
    alike = a.sort == b.sort != "alias" and (a.template, a.template_arguments) == (b.template, b.template_arguments)
    if not (alike and a.defines and b.defines) or "friend" in a.specifiers | b.specifiers:
        return view.space.false
    if a.sort == "variable":  # C allows tentative definitions, and a member's definition follows its declaration
        return view.space.false if a.scope.in_class != b.scope.in_class else pair.when & view.defined("__cplusplus")
    if a.sort != "function":
        return pair.when
    if _qualifiers(a) != _qualifiers(b) or (a.is_template and (a.type, a.tail) != (b.type, b.tail)):
        return view.space.false
    when = pair.when & same_parameters(view, a, b)
    if "annotated" in a.specifiers | b.specifiers and "extern" in a.specifiers | b.specifiers:
        return view.space.false  # glibc's `extern inline` functions may be defined again
    return when & ~view.defined("__clang__") if a.space != b.space else when  # clang overloads on the execution space


def _qualifiers(function: Declaration) -> list[str]:
    return [word for word in function.tail[:3] if word in ("const", "volatile", "&", "&&", "requires")]


def _suspect(pair: Rivals, when: Cond) -> Suspect:
    at, other = pair.sides
    place = other.note("the other definition", OtherDeclaration)
    related = (place,) if other.outline.file.name else ()
    label = "" if related else f"{place.file} defines it too"
    plain = at.declaration.sort == "function" and not at.declaration.is_template
    sure = plain or not implies(pair.view.passes.whole, when)
    message = f"{at.declaration.signature} is defined twice"
    return Suspect(KIND, message, at.note(label), when, pair.view.unit, at.declaration.name, related, sure=sure)


def _of_locals(view: UnitSymbols, outline: Outline) -> Iterator[Suspect]:
    for body in dict.fromkeys(declaration.body for declaration in outline.declarations):
        by_place: dict[tuple[str, int], list[Declaration]] = {}
        for local in body.locals.values():
            if local.sort == "variable" and "extern" not in local.specifiers:
                by_place.setdefault((local.name, local.block), []).append(local)
        for first, second in (pair for same in by_place.values() for pair in combinations(same, 2)):
            # Under one condition they would always clash, so the braces between them were misread.
            if first.when != second.when and first.line != second.line and (first.when & second.when).satisfiable():
                first, second = sorted((first, second), key=lambda local: local.line)
                other = note_at(outline.file, first.line, "the other definition", OtherDeclaration)
                message = f"{first.name} is defined twice"
                at = note_at(outline.file, second.line)
                yield Suspect(KIND, message, at, first.when & second.when, view.unit, first.name, (other,))
