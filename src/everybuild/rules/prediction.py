"""Run every rule, and gather the suspects by cause."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from everybuild.model import Target, UncheckedRegion
from everybuild.model.kinds import FAULT_KINDS
from everybuild.model.report import Hazard
from everybuild.preprocessor import Preprocessed
from everybuild.preprocessor.guards import Guards
from everybuild.preprocessor.limits import PastLimit, cause_of, widen
from everybuild.preprocessor.scan import WORD
from everybuild.preprocessor.units import deep_work
from everybuild.rules import RULES
from everybuild.rules.context import Context, Suspect
from everybuild.rules.hazards import hazards
from everybuild.space import Cond, implies
from everybuild.toolchains.services import Services

_DERAILING = tuple(name for name, kind in FAULT_KINDS.items() if kind.hides_suspects)
"""Where a unit has one of these, what else seems wrong with it is likely its aftermath."""


@dataclass(eq=False)
class PredictedCause:
    """One predicted cause."""

    members: list[Suspect]
    when: Cond
    """By configuration, whatever the pass."""

    @property
    def first(self) -> Suspect:
        return self.members[0]


@dataclass(frozen=True)
class Prediction:
    sure: list[PredictedCause]
    unsure: list[PredictedCause]
    hazards: list[Hazard]
    gaps: list[UncheckedRegion]
    context: Context | None = None
    """What the rules were given, for whoever proposes edits."""


NO_PREDICTION = Prediction([], [], [], [])


def predict(services: Services, preprocessed: Preprocessed, targets: Sequence[Target]) -> Prediction:
    space = preprocessed.space
    suspects: list[Suspect] = []
    derailed: dict[Target, Cond] = {}
    with deep_work():
        context = Context(services, preprocessed, set(targets))
        for rule in RULES:
            services.events.status(f"predicting: {rule.KIND}")
            services.processes.raise_if_stopped()
            try:
                found = list(rule.suspects(context))
            except (PastLimit, RecursionError, MemoryError) as error:
                why = f"it was not predicted, since the source {cause_of(error)}: use --depth cover"
                context.gaps.append(UncheckedRegion(space.universe, rule.KIND, why))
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
    sure = _by_cause(preprocessed, [suspect for suspect in suspects if suspect.sure])
    unsure = _by_cause(preprocessed, [suspect for suspect in suspects if not suspect.sure])
    unsure = [f for f in unsure if not any(_is_named_alike(f.first, s.first) and implies(f.when, s.when) for s in sure)]
    unread = [
        unit_source
        for unit_source in preprocessed.unit_sources.values()
        if unit_source.problem and unit_source.unit in context.targets
    ]
    gaps = [
        UncheckedRegion(r.unit.when, r.unit.label, f"it was not read, since {r.problem}: use --depth exact")
        for r in unread
    ]
    for outline, views in context.viewers.items():
        if outline.problem:
            why = f"its declarations could not be made out, since it {outline.problem}: use --depth cover"
            gaps.append(UncheckedRegion(views[0].unit.when, outline.file.name or "", why))
    return Prediction(sure, unsure, risks, [*context.gaps, *gaps], context)


def clearest(preprocessed: Preprocessed, suspect: Suspect) -> Cond:
    """Its configurations, but for those in which a missing header would stop the compiler first, if that leaves any."""
    space, unit_source = preprocessed.space, preprocessed.unit_sources.get(suspect.target.name)
    where = suspect.configurations(space)
    absences = (
        absence.when for summary in (unit_source.summaries if unit_source else ()) for absence in summary.absences
    )
    clear = where & ~space.in_any_pass(space.any(absences)) & space.universe
    return clear if clear.satisfiable() else where


def _rests_on_a_missing_header(context: Context, suspect: Suspect) -> bool:
    """Whether a guard around it tests a macro that nothing defines, where a header is missing that might."""
    view = context.symbol_index.views.get(suspect.target.name)
    if not view or not (view.opaque & suspect.when).satisfiable():
        return False
    for place in (suspect.at, *suspect.related):
        file = context.preprocessed.library.known(str(context.project.root / place.file))
        block = file.body.inner(place.line) if file else None
        while block and block.parent:
            tested = (word for branch in block.siblings if branch.guard for word in WORD.findall(branch.guard.text))
            if any(word[0].isupper() and word not in context.symbol_index.macro_names for word in tested):
                return True
            block = block.parent
    return False


def _is_named_alike(a: Suspect, b: Suspect) -> bool:
    return a.kind == b.kind and (
        (a.at.file, a.at.line) == (b.at.file, b.at.line) or (bool(a.subject) and a.subject == b.subject)
    )


def _by_cause(preprocessed: Preprocessed, suspects: list[Suspect]) -> list[PredictedCause]:
    """One name or place is one cause. So are suspects that fail together under one guard, or for one declaration's."""
    space = preprocessed.space
    by_name: dict[object, PredictedCause] = {}
    for suspect in sorted(suspects, key=lambda suspect: (suspect.phase, suspect.at.file, suspect.at.line)):
        when = suspect.configurations(space)
        named = suspect.subject and suspect.kind not in ("unused", "redefinition")
        key: object = (suspect.kind, suspect.subject if named else (suspect.at.file, suspect.at.line))
        if when.satisfiable():
            predicted = by_name.setdefault(key, PredictedCause([], space.false))
            predicted.members.append(suspect)
            predicted.when |= when
    predicted_causes = list(by_name.values())
    for of_declaration in (True, False):
        together: dict[object, PredictedCause] = {}
        for predicted in predicted_causes:
            key = (predicted.first.kind, _tie(preprocessed, predicted, of_declaration), predicted.when)
            if (known := together.setdefault(key, predicted)) is not predicted:
                known.members += predicted.members
        predicted_causes = list(together.values())
    for predicted in predicted_causes:  # the place that fails most widely speaks for the cause
        predicted.members.sort(key=lambda suspect: -space.count(space.in_any_pass(suspect.when)))
    return predicted_causes


def _tie(preprocessed: Preprocessed, predicted: PredictedCause, of_declaration: bool) -> object:
    """What suspects of one cause share: a link, a guard, a foreign header, or a file of assembly."""
    first = predicted.first
    if not (unit_source := preprocessed.unit_sources.get(first.target.name)):
        return first.target
    place = first.related[0] if of_declaration and first.kind == "undeclared" and first.related else first.at
    file = preprocessed.library.known(str(preprocessed.project.root / place.file))
    guard = file and Guards(preprocessed.space, [unit_source]).innermost(file, place.line)
    return guard or first.at.note or (file if first.kind == "unsupported-instruction" else predicted)
