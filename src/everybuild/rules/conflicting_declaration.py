"""Two declarations of one name disagree: in linkage, execution space, exception specification or type.

Often two libraries each declare a function that a system header hides under some macro, such as `__assert_fail` under
`NDEBUG`. A declaration with C++ linkage may follow one with C linkage, but not the other way round, so the order of the
includes matters. Make the declarations agree.

A newer C++ standard may also take a name of the project's, such as `lerp`, `byte` or `concept`. Rename that.
"""

from collections.abc import Iterator
from typing import Final

from everybuild.model.report import OtherDeclaration
from everybuild.outline import Declaration, Placed, note_at
from everybuild.outline.records import Words
from everybuild.outline.tokens import BUILT_IN_TYPES
from everybuild.rules.context import Context, Suspect
from everybuild.rules.rivals import Rivals, rivals, same_parameters
from everybuild.rules.standard_names import taken_names
from everybuild.space import Cond

KIND: Final = "conflicting-declaration"


def suspects(context: Context) -> Iterator[Suspect]:
    for outline, view in context.first_views():
        for name, line, message, when in taken_names(view, outline):
            yield Suspect(KIND, message, note_at(outline.file, line), when, view.unit, name)
    for pair in rivals(context):
        for aspect, when in _disagreements(pair):
            if when.satisfiable():
                at, other = pair.sides
                name, place = at.declaration.name, other.note("the other declaration", OtherDeclaration)
                related = (place,) if other.outline.file.name else ()
                label = "" if related else f"{place.file}:{place.line} declares it too"
                message = f"the declarations of {name} differ in their {aspect}"
                yield Suspect(KIND, message, at.note(label), when, pair.view.unit, name, related)
                break


def _disagreements(pair: Rivals) -> Iterator[tuple[str, Cond]]:
    a, b, view = pair.first.declaration, pair.second.declaration, pair.view
    if a.sort != b.sort or a.is_template or b.is_template or a.template is not None or b.template is not None:
        return
    if a.sort in ("variable", "alias") and _differ(a.type, b.type):
        yield "type", pair.when
    if a.sort != "function" or "friend" in a.specifiers | b.specifiers or (a.defines and b.defines):
        return
    overloads_by_space = view.defined("__clang__") if a.space != b.space else view.space.false
    when = pair.when & ~overloads_by_space
    same = when & same_parameters(view, a, b)
    if pair.second.c_linkage and not pair.first.c_linkage and not a.is_internal and same.satisfiable():
        yield "linkage", same & view.defined("__cplusplus") & ~_has_c_linkage_before(pair, same)
    if ("__global__" in a.space) != ("__global__" in b.space):
        yield "execution space", same & view.defined("__CUDACC__")
    if _differ(a.type, b.type) and ("const" in a.tail) == ("const" in b.tail) and "&" not in "".join(a.tail + b.tail):
        yield "result type", same
    if pair.first.c_linkage and pair.second.c_linkage and not a.is_internal and _parameters_differ(a, b):
        yield "parameters", when
    own = pair.first.outline.file.name and pair.second.outline.file.name  # compilers allow this in a system header
    if own and {a.tail, b.tail} == {(), ("noexcept",)} and not a.name.startswith("~"):
        yield "exception specification", same


def _differ(a: Words, b: Words) -> bool:
    """Only built-in types can be told apart by their spelling."""
    known = (BUILT_IN_TYPES - {"auto", "signed"}) | {"*"}
    return bool(a and b) and known.issuperset(a + b) and sorted(a) != sorted(b)


def _parameters_differ(a: Declaration, b: Declaration) -> bool:
    return len(a.parameters) != len(b.parameters) or any(map(_differ, a.parameters, b.parameters))


def _has_c_linkage_before(pair: Rivals, where: Cond) -> Cond:
    view, name = pair.view, pair.first.declaration.name
    files = list(dict.fromkeys(block.file for block, when in view.foreign_blocks(name) if (when & where).satisfiable()))

    def position(placed: Placed) -> tuple[int, ...]:
        return view.position(placed.outline.file, placed.declaration.line, where & placed.declaration.when)

    others = [placed for placed in (*view.own(name), *view.foreign(name, files)) if placed.c_linkage]
    return view.space.any(placed.declaration.when for placed in others if position(placed) < position(pair.first))
