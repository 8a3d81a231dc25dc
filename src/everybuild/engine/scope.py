"""The share of the work that one run takes: all of it, what a change affects, one shard, or a shard of that."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from everybuild.changes import Revision, history_of, revision_of
from everybuild.engine.session import Session, StrPath
from everybuild.engine.since import ChangeImpact
from everybuild.errors import EverybuildError
from everybuild.model import Events, Finding, Target, Unchecked
from everybuild.model.report import Depth
from everybuild.plan import InputClasses, Planner
from everybuild.plan.planner import CoverPolicy
from everybuild.plan.shards import fingerprint, shards_of
from everybuild.report.style import counted
from everybuild.rules.prediction import PredictedCause, Prediction, predict
from everybuild.space import format_condition
from everybuild.store.cache import cache_home


class Share:
    def __init__(
        self, revision: Revision | None = None, shard: tuple[int, int] | None = None, config: Path | None = None
    ) -> None:
        self.revision, self.shard, self.config = revision, shard, config
        self.change: ChangeImpact | None = None
        self.notes: list[str] = []
        self.left_out: tuple[Unchecked, ...] = ()

    @property
    def title(self) -> str:
        parts = [f"shard {self.shard[0]}/{self.shard[1]}"] if self.shard else []
        return " of ".join([*parts, *([f"what changed since {self.revision.title}"] if self.revision else [])])

    def settle(
        self, session: Session, classes: InputClasses, targets: Sequence[Target], depth: Depth, events: Events
    ) -> None:
        if not self.revision:
            return
        self.change = ChangeImpact(self.revision, session, classes.preprocessed, self.config, depth == "exact", events)
        if self.change.doubt:
            self.notes.append(f"--since leaves nothing out, because {self.change.doubt}")
            return
        space, affected = classes.space, self.change.affected
        why, spelled = f"its input is the same as in {self.revision.title}", cache(partial(format_condition, space))
        rest = ((target, target.when & ~affected[target]) for target in targets)
        self.left_out = tuple(Unchecked(t.label, why, spelled(when)) for t, when in rest if when.satisfiable())
        units = [target for target in targets if target.source]
        touched = [unit for unit in units if affected[unit].satisfiable()]
        where = space.any(affected[target] for target in targets)
        reach = f" in {counted(space.count(where), 'configuration')} ({spelled(where)})" if where.satisfiable() else ""
        self.notes.append(
            f"{counted(len(self.revision.files), 'file')} changed since {self.revision.title}, which affects "
            f"{len(touched):,} of {counted(len(units), 'unit')}{reach}"
            + "; the rest was left out, and is not checked"
            * bool(self.left_out)
        )

    def prediction(self, classes: InputClasses, targets: Sequence[Target], events: Events) -> Prediction:
        if not self.change:
            return predict(classes.preprocessed, events, targets)
        space, affected = classes.space, self.change.affected
        chosen = {target for target in targets if affected[target].satisfiable()}
        if not chosen:
            return Prediction([], [], [], [])
        # The rules about a link look at all that it takes.
        chosen.update([unit for link in chosen if not link.source for unit in classes.units_of(link)])
        whole = predict(classes.preprocessed, events, [target for target in targets if target in chosen])

        def within(predicted_causes: Iterable[PredictedCause]) -> list[PredictedCause]:
            kept = []
            for predicted in predicted_causes:
                members = [
                    replace(suspect, when=suspect.when & affected[suspect.target]) for suspect in predicted.members
                ]
                if members := [suspect for suspect in members if suspect.configurations(space).satisfiable()]:
                    kept.append(
                        PredictedCause(members, space.any(suspect.configurations(space) for suspect in members))
                    )
            return kept

        return replace(whole, sure=within(whole.sure), unsure=within(whole.unsure))

    def planner(
        self,
        classes: InputClasses,
        targets: Sequence[Target],
        depth: Depth,
        predicted_causes: Sequence[PredictedCause],
        policy: CoverPolicy,
    ) -> Planner:
        scopes = self.change.affected if self.change else None
        history = history_of(classes.project.root) if depth in ("cover", "exact") else []
        # All shards must cut the same plan, whatever their budgets.
        policy = replace(policy, history=history, hurried=policy.hurried and not self.shard)
        planner = Planner(classes, targets, depth, predicted_causes, scopes, policy=policy)
        if self.shard:
            number, count = self.shard
            shards = shards_of(planner, count)
            whole = [task for tasks in shards.values() for task in tasks]
            planner.keep_only(shards.get(number - 1, []))
            self.notes.append(
                f"shard {number}/{count} has {len(planner.first_tasks):,} of the {len(whole):,} compiles and links of "
                f"plan {fingerprint(classes, shards)}; the rest was left out, and is not checked"
            )
        return planner

    def without_old(self, findings: Iterable[Finding]) -> list[Finding]:
        """The build files are read for the whole space, so their errors are met whatever the change is."""
        return [f for f in findings if f.units or not self.change or f.location not in self.change.old_refusals]


def share_of(root: Path, since: str | None, shard: str | None, config: StrPath | None, depth: Depth) -> Share:
    """Refuses early, before any toolkit is downloaded."""
    numbers = None
    if shard is not None:
        found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(shard))
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise EverybuildError(f"--shard: `{shard}` is no shard; write I/N with I from 1 to N, as in 2/4")
        if depth == "predict":
            raise EverybuildError("--shard divides the builds, and depth predict has none: drop one of the two")
        numbers = int(found[1]), int(found[2])
    revision = None if since is None else revision_of(root, since, cache_home())
    return Share(revision, numbers, None if config is None else Path(config))
