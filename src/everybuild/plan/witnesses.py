"""Choose the build that confirms or refutes a suspect: its configuration, and how much of a link it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from everybuild.plan.classes import InputClasses, PartialLink, Task
from everybuild.plan.policy import CoverPolicy
from everybuild.rules import Suspect
from everybuild.rules.linking import members_of
from everybuild.rules.prediction import PredictedCause, clearest
from everybuild.space import Cond, implies
from everybuild.toolchains.kinds import base_name


def witness_of(classes: InputClasses, suspect: Suspect, causes: Sequence[PredictedCause], policy: CoverPolicy) -> Task:
    space, target = classes.space, suspect.target
    config = space.pick(_apart(classes, suspect, causes))
    task, point = classes.task_at(target, config), space.point(config)
    return task if target.source else replace(task, partial_link=_partial_link(classes, suspect, point, policy))


def other_places(classes: InputClasses, cause: PredictedCause, policy: CoverPolicy) -> Iterator[Suspect]:
    """The cause's suspects in further files, which the witnesses before them do not compile."""
    read: set[str | None] = set()
    count = 0
    for suspect in cause.members:
        if not suspect.target.source or count == policy.most_places:
            return
        if suspect.at.file not in read:
            if count:
                yield suspect
            files = classes.preprocessed.unit_sources[suspect.target.name].own_files
            read |= {suspect.at.file, *(file.name for file in files)}
            count += 1


def _apart(classes: InputClasses, suspect: Suspect, causes: Sequence[PredictedCause]) -> Cond:
    """Where no other fault is predicted in its units, if possible: one would hide it, or be mistaken for its cause."""
    space, where = classes.space, clearest(classes.preprocessed, suspect)
    units = set(classes.units_of(suspect.target))
    for cause in (cause for cause in causes if cause.first.sure and suspect not in cause.members):
        failing = space.any(other.configurations(space) for other in cause.members if other.target in units)
        if (rest := where & ~failing & space.universe).satisfiable():
            where = rest
    return where


def _partial_link(classes: InputClasses, suspect: Suspect, point: Cond, policy: CoverPolicy) -> PartialLink | None:
    symbol, unit_sources = base_name(suspect.subject), classes.preprocessed.unit_sources
    if not suspect.units or not symbol.isidentifier():
        return None
    members = members_of(classes.project, suspect.target)
    present = [name for name, when in members.every().items() if implies(point, when)]
    if len(present) <= policy.linked_whole_up_to or any(unit_sources[name].problem for name in present):
        return None
    units = set(suspect.units)
    if suspect.kind == "undefined-symbol":  # any unit that names the symbol may define it
        units |= {name for name, source in unit_sources.items() if any(symbol in f.words for f in source.own_files)}
    # The linker takes only the needed objects from a library, and a shared library may not link with some missing.
    is_direct = implies(point, members.objects.get(suspect.units[0], classes.space.false))
    is_shared = any(implies(point, members.shared[name]) for name in units & members.shared.keys())
    return PartialLink(symbol, frozenset(units)) if is_direct and not is_shared else None
