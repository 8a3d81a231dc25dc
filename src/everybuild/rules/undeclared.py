"""A type, function, member, variable or macro exists in only some of the configurations that use it.

An intrinsic is missing on an old architecture, CUDA 13 has removed a member, HIP lacks a CUDA name, or an option guards
a declaration but not its use. What a toolkit declares is read from its own headers. Guard the use as the declaration is
guarded. A name that no configuration declares is predicted only if it is used under a guard and stands nowhere else,
as when a rename has missed a branch.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from everybuild.model import Note
from everybuild.outline import Declaration, Outline, UnitSymbols, Use
from everybuild.preprocessor.uses import MacroUses
from everybuild.rules.context import Context, Suspect, note_at
from everybuild.space import Cond, implies, unite

KIND = "undeclared"

_PERHAPS_BUILT_IN = re.compile(
    r"_[A-Z]|__(builtin|atomic|sync|is|has|nvvm|type|underlying|make|remove|u?int128|nv_is)_"
)
_OF_A_TOOLKIT = re.compile(r"__|cu[A-Z]|cuda|CUDA?_|cub(?:las|$)|hip|thrust$|nv[A-Z_]|atomic[A-Z]|make_[a-z]+\d")
_PLAIN_WORD = 8
_MAX_FILES_SKIMMED = 8
_MOST_PIECES = 3
"""Of a pasted name. With more, the single letters in any header spell every short name."""


@dataclass(frozen=True)
class _Lack:
    view: UnitSymbols
    outline: Outline
    name: str
    when: Cond
    declarations: tuple[Note, ...]
    """Where the project declares it in other configurations. Empty if only a foreign header does."""


def suspects(context: Context) -> Iterator[Suspect]:
    lacks = [lack for outline, views in context.viewers.items() for lack in _lacks(context, outline, views)]
    foreign = {lack.name for lack in lacks if not lack.declarations}
    uses = MacroUses(context.preprocessed.library.macros, foreign, (), _MOST_PIECES) if foreign else None
    for lack in lacks:
        when, label = lack.when, ""
        if uses and not lack.declarations:
            when, label = _beyond_doubt(lack, uses)
        for owner, use in lack.outline.uses_by_name[lack.name] if when.satisfiable() else ():
            if (use.when & when).satisfiable():
                found = _suspects(context, lack, owner, use, when, label)
                yield from (
                    (replace(suspect, sure=False) for suspect in found) if _may_be_absent(lack, use, when) else found
                )


def _may_be_absent(lack: _Lack, use: Use, when: Cond) -> bool:
    """Whether a header that is missing may have something of its own by the name of a toolkit's."""
    is_toolkits = _OF_A_TOOLKIT.match(use.qualifier or use.name) or (
        use.form == "member" and len(use.name) > _PLAIN_WORD
    )
    return not lack.declarations and not is_toolkits and (when & lack.view.opaque).satisfiable()


def _suspects(
    context: Context, lack: _Lack, owner: Declaration | None, use: Use, when: Cond, label: str
) -> Iterator[Suspect]:
    message = f"{'there is no member ' * (use.form == 'member')}{use.name}{' is not declared' * (use.form != 'member')}"
    at = note_at(lack.outline.file, use.line, label)
    for where, sure in zip(context.checked_where(lack.view, owner, use), (True, False), strict=True):
        if (where & when).satisfiable():
            yield Suspect(
                "undeclared", message, at, where & when, lack.view.unit, use.name, lack.declarations, sure=sure
            )


def _lacks(context: Context, outline: Outline, views: list[UnitSymbols]) -> Iterator[_Lack]:
    """A name that one unit supplies is looked up again only for a unit that lacks one of its providers."""
    needs: dict[str, Cond] = {}
    for name, uses in outline.uses_by_name.items():
        for _, use in uses if not _PERHAPS_BUILT_IN.match(name) else ():
            unite(needs, name, use.when)
    order = {name: at for at, name in enumerate(needs)}
    supplied: defaultdict[object, list[str]] = defaultdict(list)
    open_names = set(needs)
    for view in views:
        context.services.processes.raise_if_stopped()
        if not view.scope_of(outline.file):
            continue
        for provider in set(supplied).difference(view.parts):
            open_names.update(supplied.pop(provider))
        for name in sorted(open_names, key=order.__getitem__):
            providers: set[object] = set()
            lacking = _not_declared(view, name, needs[name], providers)
            lack = _judged(view, outline, name, lacking, providers) if lacking.satisfiable() else None
            if lack is None:
                open_names.remove(name)
                for provider in providers:
                    supplied[provider].append(name)
            elif lack.when.satisfiable():
                yield lack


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
    for index in view.indexes if name in view.symbol_index.macro_names else ():
        for change in index.changes.get(name, ()):
            providers.add(index)
            needed &= ~change.when if change.macro else needed
    if name in view.passes.table:
        providers.add(id(view.passes))
    return needed & ~view.defined(name)


def _judged(view: UnitSymbols, outline: Outline, name: str, lacking: Cond, providers: set[object]) -> _Lack | None:
    """None if foreign headers supply it."""
    space = view.space
    locals_ = [
        local
        for owner, use in outline.uses_by_name[name]
        if owner and use.form == "name" and (use.when & lacking).satisfiable() and name in owner.body.declared
        for local in owner.body.locals.values()
        if local.name == name and local.sort != "vague"
    ]
    notes = [note_at(outline.file, local.line, "declared here") for local in locals_[:1]]
    real = [placed for placed in view.own(name) if placed.declaration.sort != "vague"]
    notes += [note_at(placed.outline.file, placed.declaration.line, "declared here") for placed in real[:1]]
    macros = [change for change in view.changes(name) if change.macro and change.file and change.file.name]
    notes += [note_at(change.file, change.line, "defined here") for change in macros[:1] if change.file]
    mentioning = [index for index in view.with_foreign if name in index.foreign_words]
    providers.update(mentioning)
    mentioned = space.any(when for index in mentioning for when in index.mentions(name))
    if locals_:  # other functions' uses of the name are no business of this local
        lacking &= space.any(
            use.when for owner, use in outline.uses_by_name[name] if owner and name in owner.body.declared
        )
    if notes and (lacking & mentioned).satisfiable():
        mentioned = _declared_by_foreign(view, name, lacking, mentioned, only_variable=not real and not macros)
    lacking &= ~mentioned
    if not lacking.satisfiable():
        return None
    if not notes and not mentioned.satisfiable() and not view.changes(name):
        return _Lack(
            view, outline, name, lacking & ~view.opaque if _is_left_over(view, outline, name) else space.false, ()
        )
    if notes and not implies(view.passes.whole, view.opaque):
        lacking &= ~view.opaque  # the header that is missing there may be the one that declares it
    return _Lack(view, outline, name, lacking, tuple(notes))


def _is_left_over(view: UnitSymbols, outline: Outline, name: str) -> bool:
    """It is used in only some configurations, and each mention of it in the unit is plainly such a use."""
    file, uses = outline.file, [use for _, use in outline.uses_by_name[name]]
    used, present = (
        view.space.in_any_pass(view.space.any(c)) for c in ([u.when for u in uses], view.blocks(file).values())
    )
    if used == present or name.startswith("_") or any(use.form != "name" for use in uses):
        return False
    lines = {use.line for use in uses}
    word, declarator = (
        re.compile(rf"\b{name}\b"),
        re.compile(rf"(?:(?<!return)(?<!else)(?<=\w)\s+|[*&>\[,]\s*){name}\b"),
    )
    mentions = [(number, text) for number, text in enumerate(file.lines, 1) if name in text and word.search(text)]
    is_plain = (
        bool(mentions) and all(number in lines for number, _ in mentions) and not declarator.search(mentions[0][1])
    )
    return is_plain and not any(name in other.file.words for other in view.outlines if other is not outline)


def _declared_by_foreign(view: UnitSymbols, name: str, where: Cond, mentioned: Cond, only_variable: bool) -> Cond:
    """A common word stands in many headers that do not declare it."""
    files = list(dict.fromkeys(block.file for block, when in view.foreign_blocks(name) if (when & where).satisfiable()))
    if len(files) > _MAX_FILES_SKIMMED:
        return view.space.false if only_variable and name != "warpSize" else mentioned
    declared = [placed.declaration for placed in view.foreign(name, files)]
    doubtful = [view.outline(file).doubtful.get(name, view.space.false) for file in files]
    unplaced = any(not view.scope_of(file) for file in files)
    visible = (d.when for d in declared if not (d.scope.in_class and only_variable))
    return mentioned if unplaced else view.space.any([*visible, *doubtful])


def _beyond_doubt(lack: _Lack, uses: MacroUses) -> tuple[Cond, str]:
    """For a foreign name: some header must really declare it, and no macro may make it where it seems to lack."""
    view, name, when = lack.view, lack.name, lack.when
    files = list(dict.fromkeys(block.file for block, _ in view.foreign_blocks(name)))[:_MAX_FILES_SKIMMED]
    homes = [change.file for change in view.changes(name) if change.macro and change.file]
    homes = homes or [placed.outline.file for placed in view.foreign(name, files) if placed.declaration.sort != "vague"]
    if not homes and (files or view.changes(name)):
        return view.space.false, ""
    for index in view.indexes:
        for where, (_, blocks) in index.foreign.items():
            if (where & when).satisfiable() and any(name in uses.in_block(block) for block in blocks):
                when &= ~where
    if not homes:
        return when, "no configuration declares it"
    header = os.path.basename(homes[0].path)
    if (when & view.opaque).satisfiable():  # a missing header might include this one, unless that is there already
        entered = (b[f.body] for index in view.indexes for f, b in index.files.items() if f.path.endswith(f"/{header}"))
        when &= ~view.opaque | view.space.any(entered)
    return when, f"{header} declares it in other configurations"
