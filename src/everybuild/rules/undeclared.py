"""A type, function, member, variable or macro exists in only some of the configurations that use it.

An intrinsic is missing on an old architecture, CUDA 13 has removed a member, a CUDA name is missing in HIP, or an
option guards a declaration but not its use. What a toolkit declares is read from its own headers. Give the use the same
guard as the declaration. A name that no configuration declares is predicted only if it is used under a guard and
appears nowhere else, as when a rename has missed a branch.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from everybuild.model import Note
from everybuild.model.report import DeclaredHere
from everybuild.outline import Outline, UnitSymbols, Use, note_at
from everybuild.preprocessor.scan import WORD
from everybuild.preprocessor.uses import MacroUses
from everybuild.rules.context import Context, Suspect
from everybuild.rules.namespaces import gone_from_namespaces
from everybuild.space import Cond, implies

KIND: Final = "undeclared"

_PERHAPS_BUILT_IN = re.compile(
    r"_[A-Z]|__(builtin|atomic|sync|is|has|nvvm|type|underlying|make|remove|u?int128|nv_is)_"
)
_OF_A_TOOLKIT = re.compile(r"__|cu[A-Z]|cuda|CUDA?_|cub(?:las|$)|hip|thrust$|nv[A-Z_]|atomic[A-Z]|make_[a-z]+\d")
_PROBE = re.compile(r"\brequires\b[^{;]*+\{(?:[^{}]++|\{[^{}]*+\})*+|(?:\bdeclval|->\s*decltype)\b[^;{]*+")
_PLAIN_WORD = 8
_MAX_FILES_SKIMMED = 8
_MAX_PIECES = 3
"""The most parts of a name made with `##`. With more, the single letters in any header spell every short name."""


@dataclass(frozen=True)
class _Undeclared:
    view: UnitSymbols
    outline: Outline
    name: str
    when: Cond
    declarations: tuple[Note, ...]
    """Where the project declares it in other configurations. Empty if only a toolkit or system header does."""


def suspects(context: Context) -> Iterator[Suspect]:
    yield from _of_names(context)
    for outline, view in context.first_views():
        for owner, use, when in gone_from_namespaces(view, outline):
            at = note_at(outline.file, use.line, f"other versions of {use.qualifier} have it")
            for where, sure in zip(context.checked_where(view, owner, use), (True, False), strict=True):
                message = f"{use.qualifier} has no member {use.name}"
                yield Suspect(KIND, message, at, where & when, view.unit, use.name, sure=sure)


def _of_names(context: Context) -> Iterator[Suspect]:
    found = [item for outline, views in context.viewers.items() for item in _undeclared(context, outline, views)]
    foreign = {item.name for item in found if not item.declarations}
    uses = MacroUses(context.preprocessed.library.macros, foreign, (), _MAX_PIECES) if foreign else None
    for item in found:
        when, label = item.when, ""
        if uses and not item.declarations:
            when, label = _surely_missing(item, uses)
        for owner, use in item.outline.uses_by_name[item.name]:
            if (use.when & when).satisfiable():
                message = f"there is no member {use.name}" if use.form == "member" else f"{use.name} is not declared"
                at, certain = note_at(item.outline.file, use.line, label), not _may_be_another_name(item, use, when)
                certain &= use.form == "name" or not _is_probed(context, item)
                for where, sure in zip(context.checked_where(item.view, owner, use), (certain, False), strict=True):
                    if (where := where & when).satisfiable():
                        yield Suspect(KIND, message, at, where, item.view.unit, use.name, item.declarations, sure=sure)


def _is_probed(context: Context, item: _Undeclared) -> bool:
    """Whether the code tests if a type has this member. Without types, it is not known which uses that test guards."""
    for file in (outline.file for outline in item.view.outlines if item.name in outline.file.words):
        if (key := ("probed", file)) not in context.shared:
            context.shared[key] = {
                word for test in _PROBE.findall("\n".join(file.lines)) for word in WORD.findall(test)
            }
        if item.name in context.shared[key]:
            return True
    return False


def _may_be_another_name(item: _Undeclared, use: Use, when: Cond) -> bool:
    """Whether a missing header may declare something of its own that has the same name as the toolkit's."""
    is_long_member = use.form == "member" and len(use.name) > _PLAIN_WORD
    is_toolkits = is_long_member or _OF_A_TOOLKIT.match(use.qualifier or use.name)
    return not item.declarations and not is_toolkits and (when & item.view.opaque).satisfiable()


def _undeclared(context: Context, outline: Outline, views: list[UnitSymbols]) -> Iterator[_Undeclared]:
    """Finds the names that a file uses undeclared. A name is looked up again only in a unit with other providers."""
    needs: dict[str, Cond] = {}
    for name, uses in outline.uses_by_name.items():
        if not _PERHAPS_BUILT_IN.match(name):
            needs[name] = context.space.any(use.when for _, use in uses)
    order = {name: at for at, name in enumerate(needs)}
    supplied: defaultdict[object, list[str]] = defaultdict(list)
    open_names = set(needs)
    for view in views:
        context.checkpoint()
        if not view.scope_of(outline.file):
            continue
        for provider in set(supplied).difference(view.parts):
            open_names.update(supplied.pop(provider))
        for name in sorted(open_names, key=order.__getitem__):
            providers: set[object] = set()
            absent = _not_declared(view, name, needs[name], providers)
            item = _judge(view, outline, name, absent, providers) if absent.satisfiable() else None
            if item is None:
                open_names.remove(name)
                for provider in providers:
                    supplied[provider].append(name)
            elif item.when.satisfiable():
                yield item


def _not_declared(view: UnitSymbols, name: str, needed: Cond, providers: set[object]) -> Cond:
    """Where the project neither declares the name nor defines it as a macro."""
    for outline in view.declaring(name):
        providers.add(outline)
        if not (needed := needed & ~outline.declared[name]).satisfiable():
            return needed
    for outline in view.unplaced:
        if name in outline.file.words:
            providers.add(outline)
            return view.space.false
    if name in view.symbol_index.macro_names:
        changing = [index for index in view.indexes if name in index.changes]
        providers.update(changing)
        needed &= ~view.space.any(c.when for index in changing for c in index.changes[name] if c.macro)
    if name in view.passes.table:
        providers.add(id(view.passes))
    return needed & ~view.defined(name)


def _judge(view: UnitSymbols, outline: Outline, name: str, absent: Cond, providers: set[object]) -> _Undeclared | None:
    """Where `name` is used but undeclared, or None if toolkit or system headers supply it."""
    space = view.space
    locals_ = [
        local
        for owner, use in outline.uses_by_name[name]
        if owner and use.form == "name" and (use.when & absent).satisfiable() and name in owner.body.declared
        for local in owner.body.locals.values()
        if local.name == name and local.sort != "vague"
    ]
    notes = [note_at(outline.file, local.line, "declared here", DeclaredHere) for local in locals_[:1]]
    real = [placed for placed in view.own(name) if placed.declaration.sort != "vague"]
    notes += [placed.note("declared here", DeclaredHere) for placed in real[:1]]
    macros = [change for change in view.changes(name) if change.macro and change.file and change.file.name]
    notes += [note_at(change.file, change.line, "defined here") for change in macros[:1] if change.file]
    mentioning = [index for index in view.with_foreign if name in index.foreign_words]
    providers.update(mentioning)
    mentioned = space.any(when for index in mentioning for when in index.mentions(name))
    if locals_:  # other functions' uses of the name do not concern this local
        uses = outline.uses_by_name[name]
        absent &= space.any(use.when for owner, use in uses if owner and name in owner.body.declared)
    if notes and (absent & mentioned).satisfiable():
        mentioned = _declared_by_foreign(view, name, absent, mentioned, only_variable=not real and not macros)
    absent &= ~mentioned
    if not absent.satisfiable():
        return None
    if not notes and not mentioned.satisfiable() and not view.changes(name):
        absent = absent & ~view.opaque if _is_left_over(view, outline, name) else space.false
    elif notes and not implies(view.passes.whole, view.opaque):
        absent &= ~view.opaque  # the header that is missing there may be the one that declares it
    return _Undeclared(view, outline, name, absent, tuple(notes))


def _is_left_over(view: UnitSymbols, outline: Outline, name: str) -> bool:
    """Whether the name is used in only some configurations, and every mention of it in the unit is such a use."""
    file, uses = outline.file, [use for _, use in outline.uses_by_name[name]]
    used = view.space.in_any_pass(view.space.any(use.when for use in uses))
    present = view.space.in_any_pass(view.space.any(view.blocks(file).values()))
    if used == present or name.startswith("_") or any(use.form != "name" for use in uses):
        return False
    lines = {use.line for use in uses}
    word = re.compile(rf"\b{name}\b")
    declarator = re.compile(rf"(?:(?<!return)(?<!else)(?<=\w)\s+|[*&>\[,]\s*){name}\b")
    mentions = {number: text for number, text in enumerate(file.lines, 1) if name in text and word.search(text)}
    is_plain = bool(mentions) and mentions.keys() <= lines and not declarator.search(mentions[min(mentions)])
    return is_plain and not any(name in other.file.words for other in view.outlines if other is not outline)


def _declared_by_foreign(view: UnitSymbols, name: str, where: Cond, mentioned: Cond, only_variable: bool) -> Cond:
    """Where a toolkit or system header declares the name. Many headers contain a common word without declaring it."""
    files = list(dict.fromkeys(block.file for block, when in view.foreign_blocks(name) if (when & where).satisfiable()))
    if len(files) > _MAX_FILES_SKIMMED:
        return view.space.false if only_variable and name != "warpSize" else mentioned
    declared = [placed.declaration for placed in view.foreign(name, files)]
    doubtful = [view.outline(file).doubtful.get(name, view.space.false) for file in files]
    unplaced = any(not view.scope_of(file) for file in files)
    visible = (d.when for d in declared if not (d.scope.in_class and only_variable))
    return mentioned if unplaced else view.space.any([*visible, *doubtful])


def _surely_missing(item: _Undeclared, uses: MacroUses) -> tuple[Cond, str]:
    """Where a toolkit's name is surely missing, and a label. A header must declare it, and no macro may produce it."""
    view, name, when = item.view, item.name, item.when
    files = list(dict.fromkeys(block.file for block, _ in view.foreign_blocks(name)))[:_MAX_FILES_SKIMMED]
    headers = [change.file for change in view.changes(name) if change.macro and change.file]
    headers = headers or [p.outline.file for p in view.foreign(name, files) if p.declaration.sort != "vague"]
    if not headers and (files or view.changes(name)):
        return view.space.false, ""
    for index in view.indexes:
        for where, (_, blocks) in index.foreign.items():
            if (where & when).satisfiable() and any(name in uses.in_block(block) for block in blocks):
                when &= ~where
    if not headers:
        return when, "no configuration declares it"
    header = os.path.basename(headers[0].path)
    if (when & view.opaque).satisfiable():  # a missing header might include this one, unless it is included already
        entered = (b[f.body] for index in view.indexes for f, b in index.files.items() if f.path.endswith(f"/{header}"))
        when &= ~view.opaque | view.space.any(entered)
    return when, f"{header} declares it in other configurations"
