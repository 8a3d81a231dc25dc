"""The stages between the scope and the compilers: predict faults, and plan the tasks."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from everybuild.changes import history_of
from everybuild.engine.estimate import plan_of
from everybuild.engine.options import Options
from everybuild.engine.scope import Scope
from everybuild.engine.session import Session
from everybuild.errors import Unavailable
from everybuild.ledger.effect import without_effect
from everybuild.model import Plan, UncheckedRegion
from everybuild.plan import InputClasses, Planner
from everybuild.plan.policy import CoverPolicy
from everybuild.plan.shards import fingerprint, shards_of
from everybuild.project.requests import Pace
from everybuild.rules.prediction import NO_PREDICTION, PredictedCause, Prediction, clearest, predict
from everybuild.toolchains.services import Services

_SHARE_FOR_RULES = 3 / 4
"""When so much of a budget is spent, a plan that covers everything starts with the suspects that are known by then."""


@dataclass(frozen=True)
class PlannedWork:
    """The tasks of a run, with their summary for the report."""

    planner: Planner
    summary: Plan
    limits: tuple[UncheckedRegion, ...]
    """What these tasks will not check."""
    notes: tuple[str, ...]


def predicted_in(services: Services, classes: InputClasses, scope: Scope, options: Options, pace: Pace) -> Prediction:
    """The faults that the rules predict within the scope."""
    deadline = pace.deadline(_SHARE_FOR_RULES) if options.depth in ("cover", "exact") else math.inf
    if options.dry_run and not options.shard and options.depth in ("cover", "exact"):
        return NO_PREDICTION  # it would only reorder such a plan and add a few tasks
    if (affected := scope.affected) is None:
        return predict(services, classes.preprocessed, scope.targets, deadline)
    space, chosen = classes.space, {target for target in scope.targets if affected[target].satisfiable()}
    if not chosen:
        return NO_PREDICTION
    # The rules about a link look at all of its inputs.
    chosen.update([unit for link in chosen if not link.source for unit in classes.units_of(link)])
    whole = predict(services, classes.preprocessed, [target for target in scope.targets if target in chosen], deadline)

    def within(causes: Iterable[PredictedCause]) -> Iterator[PredictedCause]:
        for cause in causes:
            members = [replace(suspect, when=suspect.when & affected[suspect.target]) for suspect in cause.members]
            if members := [suspect for suspect in members if suspect.configurations(space).satisfiable()]:
                yield PredictedCause(members, space.any(suspect.configurations(space) for suspect in members))

    return replace(whole, sure=list(within(whole.sure)), unsure=list(within(whole.unsure)))


def planned_work(
    session: Session,
    classes: InputClasses,
    scope: Scope,
    prediction: Prediction,
    options: Options,
    policy: CoverPolicy,
    cores: int,
) -> PlannedWork:
    (services := session.services).events.status("planning")
    project, depth, notes = classes.project, options.depth, []
    policy = replace(policy, history=history_of(project.root)) if depth in ("cover", "exact") else policy
    causes = [*prediction.sure, *prediction.unsure]
    symbols = prediction.context.symbol_index if prediction.context else None
    checkpoint = services.processes.raise_if_stopped
    planner = Planner(
        classes, scope.targets, depth, causes, scope.affected, policy=policy, symbols=symbols, checkpoint=checkpoint
    )
    if options.shard_numbers:
        number, count = options.shard_numbers
        shards = shards_of(planner, count)
        planner.keep_only(shards.get(number - 1, []))
        notes.append(
            f"shard {number}/{count} has {len(planner.first_tasks):,} of the {sum(map(len, shards.values())):,} "
            f"compiles and links of plan {fingerprint(classes, shards)}; the rest was left out, and is not checked"
        )
    if depth == "predict" and project.real_job:  # a reproduce command comes from a real configure
        for suspect in (cause.first for cause in prediction.sure):
            with suppress(Unavailable):
                project.real_job(suspect.target.name, project.space.pick(clearest(classes.preprocessed, suspect)))
    summary = plan_of(services, planner, planner.sizes(), cores)
    limits = (*_limits(planner, prediction), *without_effect(classes.preprocessed, session.settings, services.toolbox))
    return PlannedWork(planner, summary, limits, tuple(notes))


def _limits(planner: Planner, prediction: Prediction) -> Iterator[UncheckedRegion]:
    project, space = planner.classes.project, planner.space
    if planner.depth in ("predict", "quick"):
        yield from prediction.gaps
    for unit in planner.units:
        problem = planner.classes.preprocessed.unit_sources[unit.name].problem
        if problem and planner.depth == "cover" and not planner.is_small(unit):
            yield UncheckedRegion(
                unit.when, unit.label, f"its regions are not known, since {problem}: use --depth exact"
            )
    if not space.any(
        each.when for part in (planner.targets, project.gaps, project.refusals) for each in part
    ).satisfiable():
        yield UncheckedRegion(space.universe, "the project", "it compiles nothing: see `ignore`, and its options")
