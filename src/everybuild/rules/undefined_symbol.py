"""Generated code uses a function whose definition is missing in some configurations.

The build files leave out its source, or a guard leaves out its definition or its explicit instantiation, while the call
stays. Or one file declares it `extern "C"` and the other does not.
A `__device__` function in another translation unit needs separable compilation. From CUDA 13 on, so does a
kernel template that is launched in one unit and instantiated in another. A shared library that allows undefined symbols
still links, but fails to load. That is reported as a hazard.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Final, NamedTuple

from everybuild.model import Location, Note, Phase, Target
from everybuild.model.report import DeclaredHere, Hazard
from everybuild.outline import Declaration, Outline, UnitSymbols, Use, note_at
from everybuild.outline.records import Words
from everybuild.rules.context import Context, Suspect
from everybuild.rules.linking import Members, c_linkage, members_of, separable, where_archive, where_flag
from everybuild.space import Cond, format_condition, implies

KIND: Final = "undefined-symbol"

_ELSEWHERE = "a definition that this compile or link does not include"


class _Provider(NamedTuple):
    view: UnitSymbols
    outline: Outline
    declaration: Declaration


class _Need(NamedTuple):
    outline: Outline
    use: Use
    prototype: Note
    surely: Cond
    perhaps: Cond


def suspects(context: Context) -> Iterator[Suspect]:
    providers: defaultdict[str, list[_Provider]] = defaultdict(list)
    for view in context.symbol_index.views.values() if context.links else context.views:
        for outline in view.outlines:
            for d in outline.offers:
                providers[d.name].append(_Provider(view, outline, d))
    for view in context.views:
        yield from _of_device_calls(context, view, providers)
    for link in (link for link in context.links if not link.user):  # it lacks the library's compiled part
        yield from _of_link(context, link, providers)


def _needs(context: Context, view: UnitSymbols, name: str, host: bool) -> Iterator[_Need]:
    """The uses of a function that the unit declares and does not define."""
    space = view.space
    if not (uses := [(o, owner, use) for o in view.outlines for owner, use in o.uses_by_name.get(name, ()) if owner]):
        return
    alike = view.own(name)
    prototypes = [p for p in alike if _is_prototype(p.declaration) and (p.declaration.space != {"__device__"}) == host]
    if not prototypes or any("virtual" in p.declaration.specifiers for p in prototypes):
        return
    defined = [p.declaration.when for p in alike if p.declaration.defines or p.declaration.sort != "function"]
    defined += [when for _, when in view.foreign_blocks(name)] + [c.when for c in view.changes(name) if c.macro]
    side = space.passes[0] if host else ~space.passes[0]
    wanted = space.any(p.declaration.when for p in prototypes) & ~space.any(defined) & side
    prototype = prototypes[0].note("declared here", DeclaredHere)
    for outline, owner, use in uses:
        elsewhere = owner.space == {"__host__"} if not host else "__host__" not in owner.space
        if (use.when & wanted).satisfiable() and not elsewhere and use.gate != frozenset() and owner.name != name:
            perhaps = use.when & wanted & context.reach(view, surely=False).of(owner)
            surely = context.reach(view, surely=True).of(owner) if use.gate is None else _chosen(view, owner, use)
            yield _Need(outline, use, prototype, space.in_any_pass(surely & perhaps), space.in_any_pass(perhaps))


def _is_prototype(declaration: Declaration) -> bool:
    return declaration.sort == "function" and not declaration.defines and "weak" not in declaration.specifiers


def _chosen(view: UnitSymbols, owner: Declaration, use: Use) -> Cond:
    """Where a template's branch for certain types is taken: where the unit itself names those types."""
    if not owner.is_template or not use.gate or use.gate.isdisjoint(owner.scope.known):
        return view.space.false
    if not (source := next((outline for outline in view.outlines if outline.file in view.indexes[0].files), None)):
        return view.space.false
    types = [w for w in use.gate - owner.scope.known if any(p.declaration.sort == "alias" for p in view.own(w))]
    uses = [use for declaration in source.declarations for use in declaration.body.uses.values()]
    named = [view.space.any(use.when for use in uses if use.name == w) for w in types if w in source.file.words]
    return view.space.all(named) if named else view.space.false


def _suspects(
    target: Target, need: _Need, when: Cond, providers: list[_Provider], more: list[Note], phase: Phase
) -> Iterator[Suspect]:
    use = need.use
    name = use.name + (f"<{' '.join(use.template_arguments)}>".replace(" ,", ",") if use.template_arguments else "")
    others = [note_at(p.outline.file, p.declaration.line, _ELSEWHERE) for p in providers]
    message = f"{name} is used, but its definition is missing"
    at, related = note_at(need.outline.file, use.line), (need.prototype, *others[:1], *more)
    for where, sure in ((need.surely, True), (need.perhaps, False)):
        yield Suspect(KIND, message, at, where & when, target, name, related, phase, sure)


def _of_device_calls(context: Context, view: UnitSymbols, providers: dict[str, list[_Provider]]) -> Iterator[Suspect]:
    names = {name for outline in view.outlines for name in outline.device_prototypes if name in providers}
    for name in sorted(names):
        for need in _needs(context, view, name, host=False):
            yield from _suspects(view.unit, need, ~separable(view), providers[name], [], Phase.ASSEMBLE)


def _of_link(context: Context, link: Target, providers: dict[str, list[_Provider]]) -> Iterator[Suspect]:
    project, space = context.project, context.space
    whole = link.when & ~where_archive(project, link) & ~where_flag(project, link, "-dlink", "--hip-link -r")
    lenient = where_flag(project, link, " -shared") & ~where_flag(project, link, "--no-undefined", "-z defs")
    members = members_of(project, link)
    present = members.every()
    if not whole.satisfiable() or not all(name in context.symbol_index.views for name in present):
        return
    for view in map(context.symbol_index.views.__getitem__, present):
        whole &= ~space.any(when for _, when in view.passes.refusals)  # a unit with rejected flags was not read

    @cache
    def provided(name: str, arguments: Words) -> tuple[Cond, list[_Provider]]:
        """Where the link has a definition, and the definitions that it has in any configuration."""
        alike = [p for p in providers[name] if p.view.unit.name in present and _gives(p.declaration, arguments)]
        wheres = (_where_defined(p) & present[p.view.unit.name] for p in alike)
        return space.any(wheres), alike

    at_risk = {name for name, offers in providers.items() if offers[0].declaration.sort == "instantiation"}
    at_risk |= {name for name in providers if provided(name, ())[1] and not implies(whole, provided(name, ())[0])}
    has_plain_name = context.shared.setdefault("C linkage", cache(c_linkage))

    def mismatched(view: UnitSymbols, name: str) -> Cond:
        """Where no definition in the link has the linkage that the unit expects."""
        own, alike = has_plain_name(view, name), provided(name, ())[1]
        others = ((has_plain_name(p.view, name), present[p.view.unit.name]) for p in alike)
        agreeing = space.any(there & ((own & other) | (~own & ~other)) for other, there in others)
        return view.unit.when & provided(name, ())[0] & ~agreeing

    for unit in {**members.objects, **members.archived}:
        context.checkpoint()
        view = context.symbol_index.views[unit]
        used = {name for outline in view.outlines for name in outline.uses_by_name.keys() & providers.keys()}
        for name in sorted(name for name in used if name in at_risk or mismatched(view, name).satisfiable()):
            for need in _needs(context, view, name, host=False):
                given, alike = provided(name, ())
                when = whole & members.objects.get(unit, space.false) & separable(view) & ~given
                yield from _suspects(link, need, when, alike, [], Phase.LINK) if alike else ()
            for need in _needs(context, view, name, host=True):
                given, alike = provided(name, need.use.template_arguments)
                lacking = ~given | mismatched(view, name)
                when = whole & _where_linked(context, members, unit) & lacking if alike else space.false
                absent = [p.view.unit for p in alike if (when & ~p.view.unit.when).satisfiable()]
                more = project.mentions(absent[0]) if absent else []
                units = (unit, *(p.view.unit.name for p in providers[name]))
                for suspect in _suspects(link, need, when, alike, more, Phase.LINK):
                    yield replace(suspect, when=suspect.when & ~lenient, units=units)
                    if suspect.sure and (unloadable := suspect.when & lenient).satisfiable():
                        text = f"{link.label} links but does not load when {format_condition(space, unloadable)}"
                        at = Location(suspect.at.file, suspect.at.line)
                        context.hazards.append(Hazard("fails-to-load", f"{text}: {suspect.message}", at))


def _gives(declaration: Declaration, arguments: Words) -> bool:
    return not arguments or not declaration.template_arguments or declaration.template_arguments == arguments


def _where_defined(provider: _Provider) -> Cond:
    """Where other units can link against a definition. nvcc may make a kernel template's launcher local to its unit."""
    view, space, function = provider.view, provider.view.space, provider.declaration
    defined = space.in_any_pass(function.when) if function.space == {"__device__"} else space.in_pass(function.when, 0)
    if function.sort != "instantiation" or "__global__" not in function.specifiers:
        return defined
    local = (where for p, where in view.passes.each if any("--static-host-stub" in s.argv for s in p.recipe.stages))
    return defined & (~space.in_any_pass(space.any(local)) | separable(view))


def _where_linked(context: Context, members: Members, unit: str) -> Cond:
    """Where a unit's object gets into the link: directly, or from a library because a direct one needs it."""
    space, views = context.space, context.symbol_index.views
    linked = members.objects.get(unit, space.false)
    names = {d.name for outline in views[unit].outlines for d in outline.exports} if unit in members.archived else set()
    for other, there in members.objects.items():
        for name in names:
            if any(name in outline.uses_by_name for outline in views[other].outlines):
                linked |= (
                    space.in_pass(context.reach(views[other], surely=True).mentions(name), 0)
                    & there
                    & members.archived[unit]
                )
    return linked
