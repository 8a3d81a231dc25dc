"""Whether a patch changes what the compilers are given, in the configurations that built before.

It errs on one side only: whatever it cannot follow counts as a change. Line numbers do not count.
"""

import re
from collections.abc import Collection
from itertools import islice

from everybuild.changes.sequences import either_alone, mismatches
from everybuild.model.places import SWITCHES
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.macros import TOKEN
from everybuild.preprocessor.scan import SourceFile
from everybuild.preprocessor.uses import MacroUses
from everybuild.space import Cond, implies, unite
from everybuild.space.sample import partition
from everybuild.toolchains.flags import split_defines

STEERS = re.compile(r"\s*#\s*(if|el|endif|define|undef|pragma\s+once)")
_MAX_CASES = 256

Lines = list[tuple[tuple[str, ...], Cond]]


def where_changed(before: Preprocessed, after: Preprocessed, edited: Collection[str], built: Cond) -> Cond:
    space = before.space
    changed = space.false
    for name in before.unit_sources.keys() | after.unit_sources.keys():
        old, new = before.unit_sources.get(name), after.unit_sources.get(name)
        if old and new:
            changed |= either_alone(old.unit.when, new.unit.when) | _in_flags(old, new, built)
            changed |= _in_source(after, old, new, edited, built & old.unit.when & new.unit.when)
        else:
            changed |= space.any(unit_source.unit.when for unit_source in (old, new) if unit_source)
    return space.in_any_pass(changed) & built


def _in_flags(old: UnitSource, new: UnitSource, built: Cond) -> Cond:
    """Those that define a macro count only if the code expands it."""
    changed = built & ~built
    sides: list[dict[object, Cond]] = [{}, {}]
    for unit_source, side in zip((old, new), sides, strict=True):
        for case in unit_source.unit.cases:
            words = split_defines(case.command.argv, SWITCHES)[0]
            unite(side, tuple(word for word in words if word != SWITCHES), case.when)
    for _, where in mismatches(sides[0].items(), sides[1].items()):
        changed |= where
    return changed


def _in_source(after: Preprocessed, old: UnitSource, new: UnitSource, edited: Collection[str], built: Cond) -> Cond:
    space = after.space
    if not old.passes or not new.passes or old.problem or new.problem:
        return built
    files = [{file.name: file for file in unit_source.own_files if file.name in edited} for unit_source in (old, new)]
    if not any(files) and set(old.passes.defines) == set(new.passes.defines):
        return space.false
    changed = space.any(where for _, where in mismatches(_code(old, edited).items(), _code(new, edited).items()))
    for name in files[0].keys() | files[1].keys():
        changed |= _in_lines(_lines(old, files[0].get(name), built), _lines(new, files[1].get(name), built), built)
    macros: dict[str, Cond] = {}
    for key, where in mismatches(_definitions(old).items(), _definitions(new).items()):
        if (where & built).satisfiable():
            unite(macros, str(key).partition(" ")[0], where)
    uses = MacroUses(after.library.macros, macros, macros) if macros else None
    for block, where in new.blocks.items() if uses else ():
        for name in uses.in_block(block) if uses and block.texts else ():
            changed |= where & macros[name]
    return changed


def _code(unit_source: UnitSource, edited: Collection[str]) -> dict[object, Cond]:
    """The blocks of the files that were not edited, by their text."""
    code: dict[object, Cond] = {}
    for block, where in unit_source.blocks.items():
        if block.texts and block.file.name not in edited:
            unite(code, (block.first, *block.texts), where)
    return code


def _definitions(unit_source: UnitSource) -> dict[object, Cond]:
    assert unit_source.passes
    found: dict[object, Cond] = {}
    for name, where in unit_source.passes.defines:
        unite(found, name, where)
    for block, where in unit_source.blocks.items():
        for change in block.changes:
            spelled = change.macro and (change.macro.parameters, change.macro.text)
            unite(found, f"{change.text} {change.kind} {spelled}", where)
    return found


def _lines(unit_source: UnitSource, file: SourceFile | None, built: Cond) -> Lines:
    lines: Lines = []
    for number, text in enumerate(file.lines if file else (), 1):
        if file and text.strip() and not STEERS.match(text):
            where = unit_source.blocks.get(file.body.inner(number))
            if where is not None and (where := where & built).satisfiable():
                lines.append((tuple(TOKEN.findall(text)), where))
    return lines


def _in_lines(old: Lines, new: Lines, built: Cond) -> Cond:
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            del old[end], new[end]
    cases = list(islice(partition(built, {where for _, where in (*old, *new)}), _MAX_CASES))
    changed = built & ~built
    for case in cases:
        before, after = ([t for tokens, where in side if implies(case, where) for t in tokens] for side in (old, new))
        changed |= case if before != after else changed
    return changed if len(cases) < _MAX_CASES else built
