"""Restrict an inferred space to what the project says that it supports, and to its own macros."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from everybuild.infer.vendors import Need, Tie
from everybuild.model import Note, Project, Unchecked, UncheckedRegion
from everybuild.preprocessor import Preprocessed
from everybuild.settings import Settings
from everybuild.space import ARCH, TOOLKIT, Cond, Space, format_condition, implies, unite
from everybuild.space.names import DEFAULT_ARCH


@dataclass(frozen=True)
class Restriction:
    """A part of an inferred space that is left out, and why."""

    condition: str
    """What is left out."""
    why: str
    unchecked: Unchecked | None = None


class DefaultBuild:
    """What a user gets who sets nothing. A requirement that this breaks is a fault of the project."""

    def __init__(self, project: Project, settings: Settings, archs: Sequence[str]) -> None:
        """`archs` are those that the project builds when it is given none."""
        space = project.space
        known = [at for at, axis in enumerate(space.axes) if axis.role == "macro" or axis.name in settings.defaults]
        own = [at for at, key in enumerate(space.axes[ARCH].keys) if key == DEFAULT_ARCH or key in archs]
        self._builds: dict[str, list[tuple[Cond, list[Cond]]]] = {}
        self._whole: dict[str, Cond] = {}
        for at in space.values_in(space.universe, TOOLKIT) if project.build_files else ():
            of_toolkit = space.universe & space.cells[TOOLKIT][at]
            unite(self._whole, space.toolkits[at].platform, of_toolkit)
            whole = of_toolkit & space.agreeing(space.pick(of_toolkit), known)
            builds = [build for arch in own if (build := whole & space.cells[ARCH][arch]).satisfiable()]
            self._builds.setdefault(space.toolkits[at].platform, []).append((whole, builds))

    def breaks(self, when: Cond) -> bool:
        """True if it does with every toolkit, or by its architectures. Else the requirement is one on the toolkit."""
        for vendor, toolkits in self._builds.items():
            broken = [whole for whole, builds in toolkits if any(implies(build, when) for build in builds)]
            is_always = len(broken) == len(toolkits) and not implies(self._whole[vendor], when)
            if is_always or any(not implies(whole, when) for whole in broken):
                return True
        return False


def restrict_by_ties(space: Space, ties: Sequence[Tie | Need]) -> tuple[Space, list[Restriction]]:
    return _restricted(space, [(tie.broken(space), tie.why, None) for tie in ties])


def restrict_by_tools(space: Space, gaps: Iterable[UncheckedRegion]) -> tuple[Space, list[Restriction]]:
    return _restricted(space, sorted(((gap.when, gap.why, None) for gap in gaps if gap.outside), key=lambda p: p[1]))


def restrict_by_failures(project: Project, default: DefaultBuild) -> tuple[Space, list[Restriction]]:
    space, refusals = project.space, dict[Note, Cond]()
    for refusal in (refusal for refusal in project.refusals if refusal.deliberate):
        unite(refusals, refusal.at, refusal.when)
    # A build that stops only where it is given no architecture asks for one, and is not broken.
    chosen = space.among(ARCH, [at for at, key in enumerate(space.axes[ARCH].keys) if key != DEFAULT_ARCH])
    stated = (item for item in refusals.items() if not ((item[1] & chosen).satisfiable() and default.breaks(item[1])))
    first: dict[tuple[str, int], Note] = {}  # one message may quote each value that it refuses
    return _restricted(space, [(w, _stated(first.setdefault((at.file, at.line), at)), None) for at, w in stated])


def restrict_by_headers(preprocessed: Preprocessed, space: Space, vendors: Set[str]) -> tuple[Space, list[Restriction]]:
    """For `vendors` the build takes no architecture. So no user meets one that a library's header refuses."""
    errors: dict[str, Cond] = {}
    fixed = space.among(TOOLKIT, [at for at, key in enumerate(space.toolkits) if key.platform in vendors])
    own = space.among(ARCH, [at for at, key in enumerate(space.axes[ARCH].keys) if key == DEFAULT_ARCH])
    sources = preprocessed.unit_sources.values() if (fixed & own & space.universe).satisfiable() else ()
    for summary in {summary for source in sources for summary in source.summaries}:
        for block, when in summary.errors:
            for text in block.texts if block.guard and not block.file.name else ():
                if text.startswith("#error"):
                    unite(errors, f"{os.path.basename(block.file.path)} says {text}", space.in_any_pass(when) & fixed)
    unmet = (item for item in sorted(errors.items()) if not (item[1] & own & space.universe).satisfiable())
    chosen = space.universe & ~own  # an #error that no other architecture avoids is about something else
    return _restricted(space, [(when & space.forget(chosen & ~when, [ARCH]), why, None) for why, when in unmet])


def restrict_by_packages(
    preprocessed: Preprocessed, space: Space, fetched: Mapping[str, Path]
) -> tuple[Space, list[Restriction]]:
    """A fetched package may need a header that only some toolkits have. The project did not choose that release."""
    parts: list[tuple[Cond, str, Unchecked | None]] = []
    for summary in {summary for source in preprocessed.unit_sources.values() for summary in source.summaries}:
        for absence in (absence for absence in summary.absences if absence.elsewhere):
            includer, when = Path(absence.block.file.path).resolve(), space.in_any_pass(absence.when)
            owners = (name for name, folder in fetched.items() if includer.is_relative_to(folder.resolve()))
            parts += [(when, f"the {name} that was fetched needs {absence.header}", None) for name in owners]
    return _restricted(space, sorted(parts, key=lambda part: part[1]))


def restrict_by_source(
    preprocessed: Preprocessed, settings: Settings, default: DefaultBuild
) -> tuple[Space, list[Restriction]]:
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
            unchecked = None if preprocessed.project.build_files else Unchecked(f"the code under {name}", why)
            parts.append((defined, f"it needs {headers[0]}", unchecked))
    # An #error may depend on a macro that a missing header would have defined.
    blind = space.any(missing.values())
    ordered = sorted(errors.items(), key=lambda item: (space.count(item[1]), item[0].file, item[0].line))
    parts += [
        (when, _stated(at), None) for at, when in ordered if not implies(when, blind) and not default.breaks(when)
    ]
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
