"""The build that decides a suspect: in which configuration, and how little of a link it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from everybuild.plan.classes import Classes, Excerpt, Task
from everybuild.rules import Suspect
from everybuild.rules.linking import members_of
from everybuild.rules.prediction import Forecast, clearest
from everybuild.space import Cond, implies
from everybuild.toolchains.kinds import base_name

_LINKED_WHOLE_UP_TO = 24
"""Units. A larger link is first tried with only those that have to do with the suspect's symbol."""
_MOST_PLACES = 3


def witness_of(classes: Classes, suspect: Suspect, forecasts: Sequence[Forecast]) -> Task:
    space, target = classes.space, suspect.target
    config = space.pick(_apart(classes, suspect, forecasts))
    task = classes.task_at(target, config)
    return task if target.source else replace(task, excerpt=_excerpt(classes, suspect, space.point(config)))


def other_places(classes: Classes, forecast: Forecast) -> Iterator[Suspect]:
    """Members in further files, of which the witnesses before them can say nothing."""
    read: set[str | None] = set()
    count = 0
    for suspect in forecast.members:
        if not suspect.target.source or count == _MOST_PLACES:
            return
        if suspect.at.file not in read:
            yield from [suspect] * bool(count)
            read.update([suspect.at.file], (f.name for f in classes.survey.readings[suspect.target.name].own_files))
            count += 1


def _apart(classes: Classes, suspect: Suspect, forecasts: Sequence[Forecast]) -> Cond:
    """Where no other fault is foreseen in its units, if possible: one would hide it, or be taken for its cause."""
    space, where = classes.space, clearest(classes.survey, suspect)
    units = set(classes.units_of(suspect.target))
    for forecast in (forecast for forecast in forecasts if forecast.first.sure and suspect not in forecast.members):
        failing = space.any(other.configurations(space) for other in forecast.members if other.target in units)
        if (rest := where & ~failing & space.universe).satisfiable():
            where = rest
    return where


def _excerpt(classes: Classes, suspect: Suspect, point: Cond) -> Excerpt | None:
    symbol, readings = base_name(suspect.subject), classes.survey.readings
    if not suspect.units or not symbol.isidentifier():
        return None
    members = members_of(classes.project, suspect.target)
    present = [name for name, when in members.every().items() if implies(point, when)]
    if len(present) <= _LINKED_WHOLE_UP_TO or any(readings[name].problem for name in present):
        return None
    units = set(suspect.units)
    if suspect.kind == "undefined-symbol":  # whatever names it may define it
        units.update(name for name, reading in readings.items() if any(symbol in f.words for f in reading.own_files))
    # A library gives only what something needs, and a shared one may not link when cut down.
    is_direct = implies(point, members.objects.get(suspect.units[0], classes.space.false))
    is_shared = any(implies(point, members.shared[name]) for name in units & members.shared.keys())
    return Excerpt(symbol, frozenset(units)) if is_direct and not is_shared else None
