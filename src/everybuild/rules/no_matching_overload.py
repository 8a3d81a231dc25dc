"""A call matches its function in some configurations and not in others.

A toolkit has added a parameter, or an overload is missing on an architecture. Without types, three cases can be found
in the source: a wrong number of arguments, a plain `int` where a CUDA call now expects a struct, and a toolkit's
function with no overload for the simply declared type of its first argument. Guard the call, or give it a fallback.
"""

import re
from collections.abc import Iterator
from typing import Final

from everybuild.outline import Declaration, UnitSymbols, Use, note_at
from everybuild.outline.reach import fits
from everybuild.outline.tokens import BUILT_IN_TYPES, QUALIFIERS
from everybuild.rules.context import Context, Suspect
from everybuild.space import Cond

KIND: Final = "no-matching-overload"

_MAX_FOREIGN_BLOCKS = 60
_MAX_CALLERS = 4
_CUDA_CALL = re.compile(r"cu(da)?[A-Z]")
_INTRINSIC = re.compile(r"atomic|__(?!builtin)[a-z]|h2?[a-z]+\d*$")
_A_TYPE_ENDS = re.compile(r"[\w*]\s+(?<!return )\Z")
_STRUCT = re.compile(r"\s*struct\s+\w+\s+\w+\s*")
_DEFAULTED = re.compile(r"=|\w\s*\(|\b_*[A-Z][A-Z_\d]{3,}\s*$")
"""A default argument, which a macro may spell."""


def suspects(context: Context) -> Iterator[Suspect]:
    for outline, view in context.first_views():
        for name, uses in outline.uses_by_name.items():
            calls = [(owner, use) for owner, use in uses if use.arguments not in (None, -1) and use.form != "member"]
            rejecting = {count: _rejecting(view, name, count or 0) for count in {use.arguments for _, use in calls}}
            for owner, use in calls:
                for message, when in _mismatches(view, owner, use, rejecting[use.arguments]):
                    if (use.when & (when := when & ~view.opaque)).satisfiable():
                        at = note_at(outline.file, use.line)
                        for where, sure in zip(context.checked_where(view, owner, use), (True, False), strict=True):
                            yield Suspect(KIND, message, at, where & when, view.unit, name, sure=sure)


def _mismatches(view: UnitSymbols, owner: Declaration | None, use: Use, rejecting: Cond) -> Iterator[tuple[str, Cond]]:
    yield f"no {use.name} takes {use.arguments} {'argument' if use.arguments == 1 else 'arguments'}", rejecting
    if owner and _CUDA_CALL.match(use.name):
        for position, when in _now_structs(view, owner, use):
            yield f"{use.name} takes a struct as argument {position + 1}, and is given an int", when
    if owner and _INTRINSIC.match(use.name):
        for type_, star, where in _first_types(view, owner, use):
            yield (
                f"no {use.name} takes a {type_} {star}".strip(),
                where & _missing_overload(view, use.name, type_, star),
            )


def _rejecting(view: UnitSymbols, name: str, count: int) -> Cond:
    """Where no declaration of the name takes this many arguments, provided that one does in another configuration."""
    space = view.space
    taking = declared = space.any(change.when for change in view.changes(name) if change.macro)
    for outline in view.declaring(name):
        for d in outline.by_name.get(name, ()):
            declared |= d.when
            if d.sort != "function" or (d.least_arguments <= count and fits(d, Use(name, 0, d.when, arguments=count))):
                taking |= d.when
        taking |= outline.doubtful.get(name, space.false)
    if taking == view.passes.whole:
        return space.false
    spelled = re.sub(r"_v\d+$", "", name)  # a macro chooses among versions of one function, also in its declaration
    blocks = dict.fromkeys([*view.foreign_blocks(name), *view.foreign_blocks(spelled)])
    if len(blocks) > _MAX_FOREIGN_BLOCKS:
        return space.false
    for block, when in blocks:
        declared |= when
        mentions = ((text, m.end()) for text in block.texts for m in re.finditer(rf"({name}|{spelled})\b", text))
        if any(_takes(_parameters(*mention), count) for mention in mentions):
            taking |= when
    return declared & ~taking if taking.satisfiable() or spelled != name else space.false


def _parameters(text: str, at: int) -> list[str] | None:
    """Splits the parameter list at `at` in a header's text. None if there is no simple list: any call may match."""
    found = re.compile(r"\s*\(((?:[^()<>]|\([^()]*\))*)\)").match(text, at)
    if not found or "..." in found[1]:
        return None
    return [part for part in re.sub(r"\([^()]*\)", "()", found[1]).split(",") if part.strip() not in ("", "void")]


def _takes(parameters: list[str] | None, count: int) -> bool:
    return parameters is None or sum(not _DEFAULTED.search(part) for part in parameters) <= count <= len(parameters)


def _now_structs(view: UnitSymbols, owner: Declaration, use: Use) -> Iterator[tuple[int, Cond]]:
    """The position of each plain int argument, and where every matching declaration expects a struct there."""
    ints = {local.name for local in owner.body.locals.values() if local.type in (("int",), ("const", "int"))}
    positions = [at for at, word in enumerate(use.plain_arguments) if word in ints or word.isdigit()]
    if not positions or view.own(use.name):
        return
    fitting = [
        (parameters, when)
        for block, when in view.foreign_blocks(use.name)
        for text in block.texts
        for found in re.finditer(rf"{use.name}\b", text)
        if _A_TYPE_ENDS.search(text, max(0, found.start() - 200), found.start())
        and _takes(parameters := _parameters(text, found.end()), use.arguments or 0)
    ]
    for at in positions:
        by_value = [(bool(each and _STRUCT.fullmatch(each[at])), when) for each, when in fitting]
        others = view.space.any(when for is_struct, when in by_value if not is_struct)
        if others.satisfiable():
            yield at, view.space.any(when for is_struct, when in by_value if is_struct) & ~others


def _first_types(view: UnitSymbols, owner: Declaration, use: Use) -> list[tuple[str, str, Cond]]:
    """The types that the first argument may have, each with `*` if it points to one."""
    types = [local.type for local in owner.body.locals.values() if (local.name,) == use.plain_arguments[:1]]
    words = [word for word in types[0] if word not in QUALIFIERS and word != "&"] if len(types) == 1 else []
    if not words or words[1:] not in ([], ["*"]):
        return []
    return [(name, "".join(words[1:]), when) for name, when in _meanings(view, owner, words[0])]


def _meanings(view: UnitSymbols, owner: Declaration, type_: str) -> list[tuple[str, Cond]]:
    if owner.template and owner.template[1:] == (type_,):
        return _instances(view, owner, _MAX_CALLERS)
    aliases = [placed.declaration for placed in view.own(type_)]
    if not aliases:
        return [] if type_ in owner.scope.known else [(type_, view.space.true)]
    named = [(alias.type[0], alias.sure) for alias in aliases if alias.sort == "alias" and len(alias.type) == 1]
    return named if len({alias.scope.names for alias in aliases}) == 1 else []


def _instances(view: UnitSymbols, template: Declaration, depth: int) -> list[tuple[str, Cond]]:
    """The types that are explicitly given to a template with one parameter."""
    alike = [placed.declaration for placed in view.own(template.name)]
    others = (d for d in alike if d.template_arguments or d.parameters != template.parameters)
    if not depth or any(d.sort == "function" for d in others):
        return []
    instances = [("".join(d.template_arguments), d.when) for d in alike if d.sort == "instantiation" and d.is_root]
    for outline in view.outlines:
        for caller, use in outline.uses_by_name.get(template.name, ()):
            if caller and use.gate is None and len(use.template_arguments) == 1:
                if caller.template and caller.template[1:] == use.template_arguments:
                    instances += [(type_, when & use.when) for type_, when in _instances(view, caller, depth - 1)]
                elif not caller.is_template:
                    instances.append((use.template_arguments[0], use.when))
    return instances


def _missing_overload(view: UnitSymbols, name: str, type_: str, star: str) -> Cond:
    """A value may be converted to a built-in type, and a template takes anything."""
    if not star and type_ in BUILT_IN_TYPES:
        return view.space.false
    blocks = view.foreign_blocks(name)

    def taking(types: str) -> Cond:
        pattern = re.compile(rf"{name}\s*\(\s*(?:const\s+|volatile\s+)*(?:{types})\b\s*(?:const\s*)?{re.escape(star)}")
        return view.space.any(when for block, when in blocks if any(map(pattern.search, block.texts)))

    if (having := taking(f"_*{re.escape(type_.lstrip('_'))}")).satisfiable():
        having |= taking(r"_*[A-Z]\w*" if star else rf"_*[A-Z]\w*|{'|'.join(BUILT_IN_TYPES)}")
    own = [placed.declaration.when for placed in view.own(name)] + [change.when for change in view.changes(name)]
    mentioned = view.space.any(when for _, when in blocks)
    return mentioned & ~having & ~view.space.any(own) if having.satisfiable() else having
