"""A local variable, alias, parameter or static function is used in only some configurations, and warnings are errors.

It counts only under flags that make that warning an error, such as `-Wall -Werror` or nvcc's `-Werror=all-warnings`.
Give the declaration the guard of its uses.
"""

import re
from collections.abc import Iterator
from typing import Final

from everybuild.outline import Declaration, Outline, UnitSymbols, note_at
from everybuild.outline.tokens import BUILT_IN_TYPES
from everybuild.rules.context import Context, Suspect
from everybuild.space import Cond, unite
from everybuild.toolchains.warnings import fatal_if_unused

KIND: Final = "unused"

_SILENCES = re.compile(
    r"#pragma.*(diagnostic\s+(ignored|warning).*unused|diag_suppress.*(177|referenced)|system_header)"
)
_PLAIN_TYPE = re.compile(r"u?int\d+_t|size_t|const")


def suspects(context: Context) -> Iterator[Suspect]:
    by_passes: dict[int, dict[str, Cond]] = {}
    for outline, view in context.first_views():
        if (fatal := by_passes.get(id(view.passes))) is None:
            fatal = by_passes[id(view.passes)] = {}
            for preprocessor, where in view.passes.each:
                for sort in fatal_if_unused(preprocessor):
                    unite(fatal, sort, where)
        if not fatal:
            continue
        for declaration, when in _unused(context, view, outline):
            when &= fatal.get(declaration.sort, context.space.false)
            when &= ~outline.doubtful.get(declaration.name, context.space.false)
            if when.satisfiable():
                message = f"the {declaration.sort} {declaration.name} is never used"
                at, sure = note_at(outline.file, declaration.line), not _is_silenced(view, outline)
                yield Suspect(KIND, message, at, when, view.unit, declaration.name, sure=sure)


def _is_silenced(view: UnitSymbols, outline: Outline) -> bool:
    own = any(_SILENCES.match(text) for block in outline.file.blocks for text in block.texts)
    as_system = "-isystem" in view.passes.each[0][0].flags.with_folders and outline.file not in view.indexes[0].files
    return own or as_system


def _unused(context: Context, view: UnitSymbols, outline: Outline) -> Iterator[tuple[Declaration, Cond]]:
    space = view.space
    for function in {d.body: d for d in outline.declarations if d.sort == "function" and d.defines}.values():
        used: dict[str, Cond] = {}
        for use in function.body.uses.values():
            unite(used, use.name, use.when)
        for local in function.body.locals.values():
            if local.sort == "vague":
                unite(used, local.name, local.when)
        for local in function.body.locals.values():
            unused = local.when & ~used[local.name] if local.name in used else space.false
            if local.sort != "vague" and unused.satisfiable() and _causes_warning(local):
                yield local, unused & context.reach(view, surely=True).of(function) if function.is_template else unused
        internal = "static" in function.specifiers and function.is_internal and not function.is_template
        if internal and outline.file in view.indexes[0].files and "annotated" not in function.specifiers:
            uses = [use.when for other in view.outlines for _, use in other.uses_by_name.get(function.name, ())]
            uses += [other.doubtful[function.name] for other in view.outlines if function.name in other.doubtful]
            unwarned = view.defined("__GNUC__") & ~view.defined("__clang__") & ~view.defined("__CUDACC__")
            unused = function.when & ~space.any(uses) & ~(unwarned if function.is_inline else space.false)
            if uses:  # nvcc warns of host functions only in the host pass, and of device functions only in the others
                side = space.passes[0] if function.space == {"__host__"} else ~space.passes[0]
                yield function, unused & side


def _causes_warning(local: Declaration) -> bool:
    """Whether compilers warn if it is unused. They do not for an object whose constructor does something."""
    words = [word for word in local.type if not _PLAIN_TYPE.fullmatch(word)]
    plain = words[-1:] == ["*"] or (BUILT_IN_TYPES - {"auto"}).issuperset(words)
    return "annotated" not in local.specifiers and (local.sort != "variable" or plain)
