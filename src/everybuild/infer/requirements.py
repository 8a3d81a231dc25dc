"""Restrict an inferred space to what the project says that it supports, and to its own macros."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from everybuild.model import Note, Project, Unchecked
from everybuild.preprocessor import Preprocessed
from everybuild.settings import Settings
from everybuild.space import Cond, Space, format_condition, implies, unite


@dataclass(frozen=True)
class Restriction:
    """A part of an inferred space that is left out, and why."""

    condition: str
    """What is left out."""
    why: str
    unchecked: Unchecked | None = None


def restrict_by_failures(project: Project) -> tuple[Space, list[Restriction]]:
    stated = [(refusal.when, _stated(refusal.at), None) for refusal in project.refusals if refusal.deliberate]
    return _restricted(project.space, stated)


def restrict_by_source(preprocessed: Preprocessed, settings: Settings) -> tuple[Space, list[Restriction]]:
    checked = (source for source in preprocessed.unit_sources.values() if source.unit.checked)
    summaries = {summary for source in checked for summary in source.summaries}
    space, errors = preprocessed.space, dict[Note, Cond]()
    macros = {space.axes[at].name: at for at in space.with_role("macro") if space.axes[at].name in settings.origins}
    macros.pop("NDEBUG", None)
    foreign: dict[str, str] = {}
    missing: dict[str, Cond] = {}
    for summary in summaries:
        for absence in summary.absences:
            if not absence.elsewhere:
                unite(missing, absence.header, space.in_any_pass(absence.when))
        for block, when in summary.blocks:
            if not block.file.name:
                foreign.update((change.text, block.file.path) for change in block.changes if change.kind == "define")
            elif block.guard:
                for text, line in zip(block.texts, block.starts, strict=True):
                    if text.startswith("#error"):
                        unite(errors, Note(block.file.name, line, text), space.in_any_pass(when))
    parts: list[tuple[Cond, str, Unchecked | None]] = []
    for name, at in macros.items():
        defined = space.cells[at][1]
        headers = sorted(header for header, when in missing.items() if implies(when, defined))
        # Another version of a library may define a macro of which this version has only similar names.
        family = re.match(r"[^_]+_[^_]+_(?=.)", name)
        relatives = [other for other in foreign if family and other.startswith(family[0])]
        if name in foreign or len(relatives) > 1:
            owner = foreign.get(name) or foreign[min(relatives)]
            parts.append((defined, f"it belongs to {owner.rpartition('/')[2]}", None))
        elif headers:
            why = f"{headers[0]} was not found: install what provides it, or add its directory to flags"
            parts.append((defined, f"it needs {headers[0]}", Unchecked(f"the code under {name}", why)))
    # An #error may depend on a macro that a missing header would have defined.
    blind = space.any(missing.values())
    ordered = sorted(errors.items(), key=lambda item: (space.count(item[1]), item[0].file, item[0].line))
    parts += [(when, _stated(at), None) for at, when in ordered if not implies(when, blind)]
    return _restricted(space, parts)


def _stated(at: Note) -> str:
    return f"{at.file}:{at.line} says {at.note}" if at.file else at.note


def _restricted(space: Space, parts: Sequence[tuple[Cond, str, Unchecked | None]]) -> tuple[Space, list[Restriction]]:
    """Takes these parts out of the space. An error in every configuration stays: it is a fault, not a requirement."""
    merged: dict[tuple[str, Unchecked | None], Cond] = {}
    for when, why, unchecked in parts:
        unite(merged, (why, unchecked), when)
    restrictions = []
    for (why, unchecked), when in merged.items():
        if (when & space.universe).satisfiable() and not implies(space.universe, when):
            restrictions.append(Restriction(format_condition(space, when), why, unchecked))
            space = space.restricted(~when)
    return space, restrictions
