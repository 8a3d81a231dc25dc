"""A call fits its function in some configurations and not in others.

A toolkit has added a parameter, or an architecture lacks an overload. Without types, three things can be told from the
source: the number of arguments, a plain `int` where a CUDA call now wants a struct, and an atomic function whose
overload for a plainly declared pointer is missing. Guard the call, or give it a fallback.
"""

import re
from collections.abc import Iterator

from everybuild.outline import Declaration, Outline, UnitSymbols, Use
from everybuild.outline.reach import fits
from everybuild.rules.context import Context, Suspect, note_at
from everybuild.space import Cond

KIND = "no-matching-overload"

_MAX_FOREIGN_BLOCKS = 60
_MAX_CALLERS = 4
_CUDA_CALL = re.compile(r"cu(da)?[A-Z]")
_A_TYPE_ENDS = re.compile(r"[\w*]\s+(?<!return )\Z")
_DEFAULTED = re.compile(r"=|\w\s*\(|\b_*[A-Z][A-Z_\d]{3,}\s*$")
"""A default argument, which a macro may spell."""


def suspects(context: Context) -> Iterator[Suspect]:
    for outline, view in context.first_views():
        for name, uses in outline.uses_by_name.items():
            calls = [(owner, use) for owner, use in uses if use.arguments not in (None, -1) and use.form != "member"]
            lacking = {count: _rejecting(view, name, count or 0) for count in {use.arguments for _, use in calls}}
            for owner, use in calls:
                message = f"no {name} takes {use.arguments} argument{'s' * (use.arguments != 1)}"
                yield from _suspects(context, view, outline, owner, use, lacking[use.arguments], message)
                for position, when in _now_structs(view, owner, use) if owner and _CUDA_CALL.match(name) else ():
                    message = f"{name} takes a struct as argument {position + 1}, and is given an int"
                    yield from _suspects(context, view, outline, owner, use, when, message)
                for type_, where in _pointees(view, owner, use) if owner and name.startswith("atomic") else ():
                    when = where & _lacking_overload(view, name, type_)
                    yield from _suspects(context, view, outline, owner, use, when, f"no {name} takes a {type_} *")


def _suspects(
    context: Context, view: UnitSymbols, outline: Outline, owner: Declaration | None, use: Use, when: Cond, message: str
) -> Iterator[Suspect]:
    if (use.when & when & ~view.opaque).satisfiable():
        for where, sure in zip(context.checked_where(view, owner, use), (True, False), strict=True):
            at = note_at(outline.file, use.line)
            yield Suspect(
                "no-matching-overload", message, at, where & when & ~view.opaque, view.unit, use.name, sure=sure
            )


def _rejecting(view: UnitSymbols, name: str, count: int) -> Cond:
    """Where the name is declared, but not for so many arguments; provided that somewhere else it is."""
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
    blocks = list(
        dict.fromkeys([*view.foreign_blocks(name), *(view.foreign_blocks(spelled) if spelled != name else ())])
    )
    if len(blocks) > _MAX_FOREIGN_BLOCKS:
        return space.false
    for block, when in blocks:
        declared |= when
        if any(
            _takes(_parameters(text, found.end()), count)
            for text in block.texts
            for found in re.finditer(rf"(?:{name}|{spelled})\b", text)
        ):
            taking |= when
    return declared & ~taking if taking.satisfiable() or spelled != name else space.false


def _parameters(text: str, at: int) -> list[str] | None:
    """A foreign parameter list, read as text. None for anything else that mentions the name: that may take anything."""
    found = re.compile(r"\s*\(((?:[^()<>]|\([^()]*\))*)\)").match(text, at)
    if not found or "..." in found[1]:
        return None
    return [part for part in re.sub(r"\([^()]*\)", "()", found[1]).split(",") if part.strip() not in ("", "void")]


def _takes(parameters: list[str] | None, count: int) -> bool:
    return parameters is None or sum(not _DEFAULTED.search(part) for part in parameters) <= count <= len(parameters)


def _now_structs(view: UnitSymbols, owner: Declaration, use: Use) -> Iterator[tuple[int, Cond]]:
    """The arguments that are plainly an int, with where every fitting declaration wants a struct in its place."""
    ints = {local.name for local in owner.body.locals.values() if local.type in (("int",), ("const", "int"))}
    positions = [at for at, word in enumerate(use.plain_arguments) if word in ints or word.isdigit()]
    fitting = [
        (parameters, when)
        for block, when in (view.foreign_blocks(use.name) if positions and not view.own(use.name) else ())
        for text in block.texts
        for found in re.finditer(rf"{use.name}\b", text)
        if _A_TYPE_ENDS.search(text, max(0, found.start() - 200), found.start())
        and _takes(parameters := _parameters(text, found.end()), use.arguments or 0)
    ]
    for at in positions:
        by_value = [
            (bool(each and re.fullmatch(r"\s*struct\s+\w+\s+\w+\s*", each[at])), when) for each, when in fitting
        ]
        others = view.space.any(when for is_struct, when in by_value if not is_struct)
        if others.satisfiable():
            yield at, view.space.any(when for is_struct, when in by_value if is_struct) & ~others


def _pointees(view: UnitSymbols, owner: Declaration, use: Use) -> list[tuple[str, Cond]]:
    """The types that the first argument may point to."""
    types = [local.type for local in owner.body.locals.values() if (local.name,) == use.plain_arguments[:1]]
    if len(types) != 1 or len(types[0]) != 2 or types[0][1] != "*":
        return []
    if owner.template and owner.template[1:] == types[0][:1]:
        return _instances(view, owner, _MAX_CALLERS)
    aliases = [placed.declaration for placed in view.own(types[0][0])]
    named = [(alias.type[0], alias.sure) for alias in aliases if alias.sort == "alias" and len(alias.type) == 1]
    return (
        named
        if len({alias.scope.names for alias in aliases}) == 1
        else [(types[0][0], view.space.true)] * (not aliases)
    )


def _instances(view: UnitSymbols, template: Declaration, depth: int) -> list[tuple[str, Cond]]:
    """The types that a template of one parameter is plainly given."""
    alike = [placed.declaration for placed in view.own(template.name)]
    if not depth or any(
        d.sort == "function" and (d.template_arguments or d.parameters != template.parameters) for d in alike
    ):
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


def _lacking_overload(view: UnitSymbols, name: str, type_: str) -> Cond:
    pattern = re.compile(rf"{name}\s*\(\s*{re.escape(type_)}\s*\*")
    blocks = list(view.foreign_blocks(name))
    having = view.space.any(when for block, when in blocks if any(map(pattern.search, block.texts)))
    own = [placed.declaration.when for placed in view.own(name)] + [change.when for change in view.changes(name)]
    return (
        view.space.any(when for _, when in blocks) & ~having & ~view.space.any(own) if having.satisfiable() else having
    )
