"""The build that decides a suspect: in which configuration, and how little of a link it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from everybuild.plan.classes import InputClasses, PartialLink, Task
from everybuild.rules import Suspect
from everybuild.rules.linking import members_of
from everybuild.rules.prediction import PredictedCause, clearest
from everybuild.space import Cond, implies
from everybuild.toolchains.kinds import base_name

_LINKED_WHOLE_UP_TO = 24
"""Units. A larger link is first tried with only those that have to do with the suspect's symbol."""
_MOST_PLACES = 3


def witness_of(classes: InputClasses, suspect: Suspect, predicted_causes: Sequence[PredictedCause]) -> Task:
    space, target = classes.space, suspect.target
    config = space.pick(_apart(classes, suspect, predicted_causes))
    task = classes.task_at(target, config)
    return task if target.source else replace(task, partial_link=_partial_link(classes, suspect, space.point(config)))


def other_places(classes: InputClasses, predicted: PredictedCause) -> Iterator[Suspect]:
    """Members in further files, of which the witnesses before them can say nothing."""
    read: set[str | None] = set()
    count = 0
    for suspect in predicted.members:
        if not suspect.target.source or count == _MOST_PLACES:
            return
        if suspect.at.file not in read:
            yield from [suspect] * bool(count)
            read.update(
                [suspect.at.file], (f.name for f in classes.preprocessed.unit_sources[suspect.target.name].own_files)
            )
            count += 1


def _apart(classes: InputClasses, suspect: Suspect, predicted_causes: Sequence[PredictedCause]) -> Cond:
    """Where no other fault is foreseen in its units, if possible: one would hide it, or be taken for its cause."""
    space, where = classes.space, clearest(classes.preprocessed, suspect)
    units = set(classes.units_of(suspect.target))
    for predicted in (
        predicted for predicted in predicted_causes if predicted.first.sure and suspect not in predicted.members
    ):
        failing = space.any(other.configurations(space) for other in predicted.members if other.target in units)
        if (rest := where & ~failing & space.universe).satisfiable():
            where = rest
    return where


def _partial_link(classes: InputClasses, suspect: Suspect, point: Cond) -> PartialLink | None:
    symbol, unit_sources = base_name(suspect.subject), classes.preprocessed.unit_sources
    if not suspect.units or not symbol.isidentifier():
        return None
    members = members_of(classes.project, suspect.target)
    present = [name for name, when in members.every().items() if implies(point, when)]
    if len(present) <= _LINKED_WHOLE_UP_TO or any(unit_sources[name].problem for name in present):
        return None
    units = set(suspect.units)
    if suspect.kind == "undefined-symbol":  # whatever names it may define it
        units.update(
            name for name, unit_source in unit_sources.items() if any(symbol in f.words for f in unit_source.own_files)
        )
    # A library gives only what something needs, and a shared one may not link when cut down.
    is_direct = implies(point, members.objects.get(suspect.units[0], classes.space.false))
    is_shared = any(implies(point, members.shared[name]) for name in units & members.shared.keys())
    return PartialLink(symbol, frozenset(units)) if is_direct and not is_shared else None
