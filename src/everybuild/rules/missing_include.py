"""A header is included where it does not exist, although other configurations have it.

Usually a version test is wrong, or a header of a newer toolkit is included with no test. A header that no configuration
has, or one from a package that is not installed, is unchecked instead, and prediction goes on without it.
"""

from collections.abc import Iterator
from typing import Final

from everybuild.model import Phase, UncheckedRegion
from everybuild.outline import note_at
from everybuild.preprocessor.headers import excuse_for
from everybuild.rules.context import Context, Suspect

KIND: Final = "missing-include"


def suspects(context: Context) -> Iterator[Suspect]:
    space = context.space
    for view in context.views:
        excused = space.false
        for block, line, header, when, _ in view.absences:
            if not (when := when & ~excused).satisfiable():  # the compiler has stopped at an earlier one
                continue
            toolkit = space.toolchain(space.pick(when))
            if why := excuse_for(context.project, view.unit_source, header, toolkit):
                context.gaps.append(UncheckedRegion(space.in_any_pass(when), view.unit.label, why))
                excused |= when
                continue
            at = note_at(block.file, line)
            if not block.file.name and (entry := view.entry(block.file, when)):
                at = note_at(entry.block.file, entry.line, f"{at.file}:{line} includes it")
            elif not block.file.name:
                continue
            message = f"{header} not found"
            yield Suspect(KIND, message, at, when, view.unit, header, phase=Phase.PREPROCESS)
