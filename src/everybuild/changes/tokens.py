"""Whether a patch changes what the compilers are given, in the configurations that built before.

Whatever cannot be analysed counts as a change. Line numbers do not count.
"""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from everybuild.changes.sequences import either_alone, mismatches, united
from everybuild.changes.sources import Expansions
from everybuild.model.places import SWITCHES
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.macros import TOKEN
from everybuild.preprocessor.scan import SourceFile
from everybuild.space import Cond, implies
from everybuild.space.sample import partition
from everybuild.toolchains.flags import split_defines

_CONTROLS_PREPROCESSOR = re.compile(r"\s*#\s*(if|el|endif|define|undef|pragma\s+once)")
_MAX_CASES = 256

_TokenLines = list[tuple[tuple[str, ...], Cond]]


def where_changed(before: Preprocessed, after: Preprocessed, edited: Collection[str], built: Cond) -> Cond:
    """The configurations of `built` in which some unit gets other tokens or flags."""
    changed: list[Cond] = []
    for name in before.unit_sources.keys() | after.unit_sources.keys():
        old, new = before.unit_sources.get(name), after.unit_sources.get(name)
        if old and new:
            changed.append(either_alone(old.unit.when, new.unit.when))
            changed += (where for _, where in mismatches(_flags(old), _flags(new)))
            changed += _in_source(after, old, new, edited, built & old.unit.when & new.unit.when)
        else:
            changed += (unit_source.unit.when for unit_source in (old, new) if unit_source)
    return before.space.in_any_pass(before.space.any(changed)) & built


def is_code(line: str) -> bool:
    """Whether a line gives the compiler tokens, or includes a file that may."""
    return bool(line.strip()) and not _CONTROLS_PREPROCESSOR.match(line)


def _flags(unit_source: UnitSource) -> Iterator[tuple[object, Cond]]:
    """Its command lines without the -D flags, which count only where the code expands their macro."""
    for case in unit_source.unit.cases:
        yield tuple(word for word in split_defines(case.command.argv, SWITCHES)[0] if word != SWITCHES), case.when


def _in_source(
    after: Preprocessed, old: UnitSource, new: UnitSource, edited: Collection[str], built: Cond
) -> list[Cond]:
    if not old.passes or not new.passes or old.problem or new.problem:
        return [built]
    files = [{file.name: file for file in unit_source.own_files if file.name in edited} for unit_source in (old, new)]
    if not any(files) and set(old.passes.defines) == set(new.passes.defines):
        return []
    changed = [where for _, where in mismatches(_code(old, edited), _code(new, edited))]
    for name in files[0].keys() | files[1].keys():
        changed += _in_lines(_lines(old, files[0].get(name), built), _lines(new, files[1].get(name), built), built)
    redefined = mismatches(_definitions(old), _definitions(new))
    if macros := united((key.partition(" ")[0], where) for key, where in redefined if (where & built).satisfiable()):
        changed += Expansions(after, macros, pasted=macros).of_changed(new, macros)
    return changed


def _code(unit_source: UnitSource, edited: Collection[str]) -> Iterator[tuple[object, Cond]]:
    """The blocks of the files that were not edited, by their text."""
    for block, where in unit_source.blocks.items():
        if block.texts and block.file.name not in edited:
            yield (block.first, *block.texts), where


def _definitions(unit_source: UnitSource) -> Iterator[tuple[str, Cond]]:
    assert unit_source.passes
    yield from unit_source.passes.defines
    for block, where in unit_source.blocks.items():
        for change in block.changes:
            yield f"{change.text} {change.kind} {change.macro and (change.macro.parameters, change.macro.text)}", where


def _lines(unit_source: UnitSource, file: SourceFile | None, built: Cond) -> _TokenLines:
    if not file:
        return []
    code = ((text, unit_source.blocks.get(file.body.inner(n))) for n, text in enumerate(file.lines, 1) if is_code(text))
    present = ((text, where & built) for text, where in code if where is not None)
    return [(tuple(TOKEN.findall(text)), where) for text, where in present if where.satisfiable()]


def _in_lines(old: _TokenLines, new: _TokenLines, built: Cond) -> list[Cond]:
    """Compare the tokens case by case. Aligning the lines, as `--since` does, could report one that only moved."""
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            del old[end], new[end]

    def tokens(lines: _TokenLines, case: Cond) -> list[str]:
        return [token for words, where in lines if implies(case, where) for token in words]

    cases = list(islice(partition(built, {where for _, where in (*old, *new)}), _MAX_CASES))
    return [case for case in cases if tokens(old, case) != tokens(new, case)] if len(cases) < _MAX_CASES else [built]
