"""Run every rule, and gather the suspects by cause."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from everybuild.model import Events, Gap, Target
from everybuild.model.report import Hazard
from everybuild.rules import RULES
from everybuild.rules.context import Context, Suspect
from everybuild.rules.hazards import hazards
from everybuild.source import Survey
from everybuild.source.guards import Guards
from everybuild.source.limits import PastLimit, cause_of, widen
from everybuild.source.scan import WORD
from everybuild.source.survey import deep_work
from everybuild.space import Cond, implies

_DERAILING = ("unbalanced", "missing-include", "static-error", "unsupported-arch")
"""Where a unit has one of these, what else seems wrong with it is likely its aftermath."""


@dataclass(eq=False)
class Forecast:
    """One predicted cause."""

    members: list[Suspect]
    when: Cond
    """By configuration, whatever the pass."""

    @property
    def first(self) -> Suspect:
        return self.members[0]


@dataclass(frozen=True)
class Prediction:
    sure: list[Forecast]
    unsure: list[Forecast]
    hazards: list[Hazard]
    gaps: list[Gap]
    context: Context | None = None
    """What the rules were given, for whoever proposes edits."""


def predict(survey: Survey, events: Events, targets: Sequence[Target]) -> Prediction:
    space = survey.space
    suspects: list[Suspect] = []
    derailed: dict[Target, Cond] = {}
    with deep_work():
        context = Context(survey, set(targets))
        for rule in RULES:
            events.status(f"predicting: {rule.KIND}")
            survey.site.toolbox.processes.raise_if_stopped()
            try:
                found = list(rule.suspects(context))
            except (PastLimit, RecursionError, MemoryError) as error:
                why = f"it was not predicted, since the source {cause_of(error)}: use --depth cover"
                context.gaps.append(Gap(space.universe, rule.KIND, why))
                found = []
            space.make_room()
            found = [s for s in found if (s.when & ~derailed.get(s.target, space.false)).satisfiable()]
            found = [replace(s, sure=False) if s.sure and _rests_on_a_missing_header(context, s) else s for s in found]
            for suspect in found:
                if suspect.sure and suspect.kind in _DERAILING:
                    with suppress(PastLimit):  # at worst, some aftermath is reported too
                        widen(derailed, suspect.target, space.in_any_pass(suspect.when))
            suspects += found
        risks = hazards(context)
    sure = _by_cause(survey, [suspect for suspect in suspects if suspect.sure])
    unsure = _by_cause(survey, [suspect for suspect in suspects if not suspect.sure])
    unsure = [f for f in unsure if not any(_is_named_alike(f.first, s.first) and implies(f.when, s.when) for s in sure)]
    unread = [reading for reading in survey.readings.values() if reading.problem and reading.unit in context.targets]
    gaps = [Gap(r.unit.when, r.unit.label, f"it was not read, since {r.problem}: use --depth exact") for r in unread]
    for outline, views in context.viewers.items():
        if outline.problem:
            why = f"its declarations could not be made out, since it {outline.problem}: use --depth cover"
            gaps.append(Gap(views[0].unit.when, outline.file.name or "", why))
    return Prediction(sure, unsure, risks, [*context.gaps, *gaps], context)


def clearest(survey: Survey, suspect: Suspect) -> Cond:
    """Its configurations, but for those in which a missing header would stop the compiler first, if that leaves any."""
    space, reading = survey.space, survey.readings.get(suspect.target.name)
    where = suspect.configurations(space)
    absences = (absence.when for summary in (reading.summaries if reading else ()) for absence in summary.absences)
    clear = where & ~space.in_any_pass(space.any(absences)) & space.universe
    return clear if clear.satisfiable() else where


def _rests_on_a_missing_header(context: Context, suspect: Suspect) -> bool:
    """Whether a guard around it tests a macro that nothing defines, where a header is missing that might."""
    view = context.atlas.views.get(suspect.target.name)
    if not view or not (view.opaque & suspect.when).satisfiable():
        return False
    for place in (suspect.at, *suspect.related):
        file = context.survey.library.known(str(context.project.root / place.file))
        block = file.body.inner(place.line) if file else None
        while block and block.parent:
            tested = (word for branch in block.siblings if branch.guard for word in WORD.findall(branch.guard.text))
            if any(word[0].isupper() and word not in context.atlas.macro_names for word in tested):
                return True
            block = block.parent
    return False


def _is_named_alike(a: Suspect, b: Suspect) -> bool:
    return a.kind == b.kind and (
        (a.at.file, a.at.line) == (b.at.file, b.at.line) or (bool(a.subject) and a.subject == b.subject)
    )


def _by_cause(survey: Survey, suspects: list[Suspect]) -> list[Forecast]:
    """One name or place is one cause. So are suspects that fail together under one guard, or for one declaration's."""
    space = survey.space
    by_name: dict[object, Forecast] = {}
    for suspect in sorted(suspects, key=lambda suspect: (suspect.phase, suspect.at.file, suspect.at.line)):
        when = suspect.configurations(space)
        named = suspect.subject and suspect.kind not in ("unused", "redefinition")
        key: object = (suspect.kind, suspect.subject if named else (suspect.at.file, suspect.at.line))
        if when.satisfiable():
            forecast = by_name.setdefault(key, Forecast([], space.false))
            forecast.members.append(suspect)
            forecast.when |= when
    forecasts = list(by_name.values())
    for of_declaration in (True, False):
        together: dict[object, Forecast] = {}
        for forecast in forecasts:
            key = (forecast.first.kind, _tie(survey, forecast, of_declaration), forecast.when)
            if (known := together.setdefault(key, forecast)) is not forecast:
                known.members += forecast.members
        forecasts = list(together.values())
    for forecast in forecasts:  # the place that fails most widely speaks for the cause
        forecast.members.sort(key=lambda suspect: -space.count(space.in_any_pass(suspect.when)))
    return forecasts


def _tie(survey: Survey, forecast: Forecast, of_declaration: bool) -> object:
    """What suspects of one cause share: a link, a guard, a foreign header, or a file of assembly."""
    first = forecast.first
    if not (reading := survey.readings.get(first.target.name)):
        return first.target
    place = first.related[0] if of_declaration and first.kind == "undeclared" and first.related else first.at
    file = survey.library.known(str(survey.project.root / place.file))
    guard = file and Guards(survey.space, [reading]).innermost(file, place.line)
    return guard or first.at.note or (file if first.kind == "unsupported-instruction" else forecast)
