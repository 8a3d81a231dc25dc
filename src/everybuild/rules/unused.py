"""A local variable, alias, parameter or static function is used in only some configurations, and warnings are errors.

It counts only under flags that make that warning an error, such as `-Wall -Werror` or nvcc's `-Werror=all-warnings`.
Give the declaration the guard of its uses.
"""

import re
from collections.abc import Iterator

from everybuild.outline import Declaration, Outline, UnitSymbols
from everybuild.outline.tokens import BUILT_IN_TYPES
from everybuild.rules.context import Context, Suspect, note_at
from everybuild.space import Cond, unite
from everybuild.toolchains.warnings import fatal_if_unused

KIND = "unused"

_SILENCES = re.compile(
    r"#pragma.*(diagnostic\s+(ignored|warning).*unused|diag_suppress.*(177|referenced)|system_header)"
)
_PLAIN_TYPE = re.compile(r"u?int\d+_t|size_t|const")


def suspects(context: Context) -> Iterator[Suspect]:
    fatal: dict[int, dict[str, Cond]] = {}
    for outline, view in context.first_views():
        if id(view.passes) not in fatal:
            fatal[id(view.passes)] = {}
            for preprocessor, where in view.passes.each:
                for sort in fatal_if_unused(preprocessor):
                    unite(fatal[id(view.passes)], sort, where)
        for declaration, when, sure in _idle(context, view, outline) if fatal[id(view.passes)] else ():
            when &= fatal[id(view.passes)].get(declaration.sort, context.space.false)
            when &= ~outline.doubtful.get(declaration.name, context.space.false)
            if when.satisfiable():
                message = f"the {declaration.sort} {declaration.name} is never used"
                at = note_at(outline.file, declaration.line)
                sure = sure and not _is_silenced(view, outline)
                yield Suspect("unused", message, at, when, view.unit, declaration.name, sure=sure)


def _is_silenced(view: UnitSymbols, outline: Outline) -> bool:
    own = any(_SILENCES.match(text) for block in outline.file.blocks for text in block.texts)
    as_system = "-isystem" in view.passes.each[0][0].flags.with_folders and outline.file not in view.indexes[0].files
    return own or as_system


def _idle(context: Context, view: UnitSymbols, outline: Outline) -> Iterator[tuple[Declaration, Cond, bool]]:
    space = view.space
    for function in {d.body: d for d in outline.declarations if d.sort == "function" and d.defines}.values():
        used: dict[str, Cond] = {}
        for use in function.body.uses.values():
            unite(used, use.name, use.when)
        for local in function.body.locals.values():
            if local.sort == "vague":
                unite(used, local.name, local.when)
        for local in function.body.locals.values():
            idle = local.when & ~used[local.name] if local.name in used else space.false
            if local.sort != "vague" and idle.satisfiable() and _draws_a_warning(local):
                yield local, idle & context.reach(view).of(function) if function.is_template else idle, True
        internal = "static" in function.specifiers and function.is_internal and not function.is_template
        if internal and outline.file in view.indexes[0].files and "annotated" not in function.specifiers:
            uses = [use.when for other in view.outlines for _, use in other.uses_by_name.get(function.name, ())]
            uses += [other.doubtful[function.name] for other in view.outlines if function.name in other.doubtful]
            unwarned = view.defined("__GNUC__") & ~view.defined("__clang__") & ~view.defined("__CUDACC__")
            idle = function.when & ~space.any(uses) & ~(unwarned if function.is_inline else space.false)
            if uses:  # nvcc does not hold device functions against its host pass, nor host functions against the others
                side = space.passes[0] if function.space == {"__host__"} else ~space.passes[0]
                yield function, idle & side, True


def _draws_a_warning(local: Declaration) -> bool:
    """An object whose constructor does something is never called unused."""
    words = [word for word in local.type if not _PLAIN_TYPE.fullmatch(word)]
    plain = words[-1:] == ["*"] or (BUILT_IN_TYPES - {"auto"}).issuperset(words)
    return "annotated" not in local.specifiers and (local.sort != "variable" or plain)
