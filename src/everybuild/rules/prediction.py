"""Run every rule, and group the suspects by cause."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from everybuild.model import Target, UncheckedRegion
from everybuild.model.kinds import FAULT_KINDS
from everybuild.model.report import Hazard
from everybuild.outline import Outline, UnitSymbols
from everybuild.preprocessor import Preprocessed
from everybuild.preprocessor.guards import Guards
from everybuild.preprocessor.limits import PastLimit, cause_of, widen
from everybuild.preprocessor.scan import WORD
from everybuild.preprocessor.units import deep_work
from everybuild.rules import RULES
from everybuild.rules.context import Context, OutOfTime, Suspect
from everybuild.rules.hazards import hazards
from everybuild.space import Cond, implies
from everybuild.toolchains.services import Services

_DERAILING = tuple(name for name, kind in FAULT_KINDS.items() if kind.hides_suspects)
"""Where a unit has one of these, what else seems wrong with it is likely its aftermath."""


@dataclass(eq=False)
class PredictedCause:
    """The suspects that have one cause, and are reported as one finding."""

    members: list[Suspect]
    when: Cond
    """The configurations in which it fails, in any pass."""

    @property
    def first(self) -> Suspect:
        return self.members[0]


@dataclass(frozen=True)
class Prediction:
    """All that the rules found in a project."""

    sure: list[PredictedCause]
    unsure: list[PredictedCause]
    hazards: list[Hazard]
    gaps: list[UncheckedRegion]
    context: Context | None = None
    """The rules' input, which `fix` uses to propose edits."""


NO_PREDICTION = Prediction([], [], [], [])


def predict(
    services: Services, preprocessed: Preprocessed, targets: Sequence[Target], deadline: float = math.inf
) -> Prediction:
    """At the `deadline` the rest of the rules is left out. Give one only if compiles will check all the same."""
    suspects, risks, outlines = list[Suspect](), list[Hazard](), dict[Outline, list[UnitSymbols]]()
    with deep_work(), suppress(OutOfTime):
        context = Context(services, preprocessed, set(targets), deadline=deadline)
        for found in _by_rule(context):
            suspects += found
        risks, outlines = hazards(context), context.viewers
    context.deadline = math.inf  # `fix` goes on with it
    sure = _by_cause(preprocessed, [suspect for suspect in suspects if suspect.sure])
    unsure = _by_cause(preprocessed, [suspect for suspect in suspects if not suspect.sure])
    unsure = [f for f in unsure if not any(_is_named_alike(f.first, s.first) and implies(f.when, s.when) for s in sure)]
    for source in preprocessed.unit_sources.values():
        if source.problem and source.unit in context.targets:
            why = f"it was not read, since {source.problem}: use --depth exact"
            context.gaps.append(UncheckedRegion(source.unit.when, source.unit.label, why))
    for outline, views in outlines.items():
        if outline.problem:
            why = f"its declarations could not be parsed, since it {outline.problem}: use --depth cover"
            context.gaps.append(UncheckedRegion(views[0].unit.when, outline.file.name or "", why))
    return Prediction(sure, unsure, risks, list(context.gaps), context)


def _by_rule(context: Context) -> Iterator[list[Suspect]]:
    space, derailed = context.space, dict[Target, Cond]()
    for rule in RULES:
        context.services.events.status(f"predicting: {rule.KIND}")
        context.checkpoint()
        try:
            found = list(rule.suspects(context))
        except (PastLimit, RecursionError, MemoryError) as error:
            why = f"it was not predicted, since the source {cause_of(error)}: use --depth cover"
            context.gaps.append(UncheckedRegion(space.universe, rule.KIND, why))
            found = []
        space.make_room()
        found = [s for s in found if (s.when & ~derailed.get(s.target, space.false)).satisfiable()]
        found = [replace(s, sure=False) if s.sure and _depends_on_missing_header(context, s) else s for s in found]
        for suspect in found:
            if suspect.sure and suspect.kind in _DERAILING:
                with suppress(PastLimit):  # at worst, some follow-on errors are reported too
                    widen(derailed, suspect.target, space.in_any_pass(suspect.when))
        yield found


def clearest(preprocessed: Preprocessed, suspect: Suspect) -> Cond:
    """The suspect's configurations, without those in which a missing header stops the compiler first, if any remain."""
    space, unit_source = preprocessed.space, preprocessed.unit_sources.get(suspect.target.name)
    where = suspect.configurations(space)
    summaries = unit_source.summaries if unit_source else ()
    absences = (absence.when for summary in summaries for absence in summary.absences)
    clear = where & ~space.in_any_pass(space.any(absences)) & space.universe
    return clear if clear.satisfiable() else where


def _depends_on_missing_header(context: Context, suspect: Suspect) -> bool:
    """Whether a guard around the suspect tests a macro that nothing defines, but that a missing header might."""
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
    same_place = (a.at.file, a.at.line) == (b.at.file, b.at.line)
    return a.kind == b.kind and (same_place or (bool(a.subject) and a.subject == b.subject))


def _by_cause(preprocessed: Preprocessed, suspects: list[Suspect]) -> list[PredictedCause]:
    """Groups suspects by name or place, then joins groups that fail together under the same guard."""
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
    causes = list(by_name.values())
    for of_declaration in (True, False):
        together: dict[object, PredictedCause] = {}
        for predicted in causes:
            key = (predicted.first.kind, _tie(preprocessed, predicted, of_declaration), predicted.when)
            if (known := together.setdefault(key, predicted)) is not predicted:
                known.members += predicted.members
        causes = list(together.values())
    for predicted in causes:  # report the place that fails in the most configurations
        predicted.members.sort(key=lambda suspect: -space.count(space.in_any_pass(suspect.when)))
    return causes


def _tie(preprocessed: Preprocessed, predicted: PredictedCause, of_declaration: bool) -> object:
    """What suspects of one cause share: a link, a guard, a toolkit header, or a file with assembly."""
    first = predicted.first
    if not (unit_source := preprocessed.unit_sources.get(first.target.name)):
        return first.target
    place = first.related[0] if of_declaration and first.kind == "undeclared" and first.related else first.at
    file = preprocessed.library.known(str(preprocessed.project.root / place.file))
    guard = file and Guards(preprocessed.space, [unit_source]).innermost(file, place.line)
    return guard or first.at.note or (file if first.kind == "unsupported-instruction" else predicted)
