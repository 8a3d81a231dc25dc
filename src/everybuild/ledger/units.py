"""How far the run got with each translation unit, as conditions."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from everybuild.ledger.entries import Run
from everybuild.model import Phase, Target, UncheckedRegion
from everybuild.model.kinds import FAULT_KINDS
from everybuild.space import Cond, unite


class Reach(NamedTuple):
    """The configurations of a unit, or of some code, by what happened in them."""

    present: Cond
    """A file that is not ignored compiles it."""
    asked: Cond
    seen: Cond
    """The front end has read it to the end."""
    passed: Cond
    failed: Cond
    pending: Cond
    open_gap: Cond
    known_gap: Cond

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(*(mine | theirs for mine, theirs in zip(self, other, strict=True)))

    def within(self, where: Cond) -> "Reach":
        return Reach(*(part & where for part in self))


def reaches_of(run: Run, gaps: Sequence[UncheckedRegion], accepted: Container[tuple[str, str]]) -> dict[Target, Reach]:
    """`accepted` has the thing and the reason of each known gap."""
    evidence, space = run.evidence, run.evidence.space
    failed: dict[Target, Cond] = {}
    derailed: dict[Target, Cond] = {}
    for stage in evidence.failed_stages:
        unite(failed, stage.task.target, stage.task.when)
        is_fatal = any(
            FAULT_KINDS[error.kind].hides_suspects and error.kind != "static-error" for error in stage.errors
        )
        if is_fatal or stage.failure.phase == Phase.PREPROCESS:
            unite(derailed, stage.task.target, stage.task.when)
    by_label: defaultdict[tuple[str, bool], list[Cond]] = defaultdict(list)
    for gap in gaps:
        by_label[gap.what, (gap.what, gap.why) in accepted].append(gap.when)

    def reach(unit: Target) -> Reach:
        asked = run.asked.scopes.get(unit, space.false) & space.universe
        seen = evidence.reached(unit, Phase.FRONT_END, Phase.FRONT_END) & ~derailed.get(unit, space.false)
        fails = failed.get(unit, space.false)
        gaps: Iterable[Cond] = (space.any(by_label[unit.label, is_known]) & asked for is_known in (False, True))
        present = unit.when & space.universe if unit.checked else space.false
        pending = asked if unit in run.unfinished else space.false
        return Reach(present, asked, seen & present, seen & present & ~fails, fails, pending, *gaps)

    return {unit: reach(unit) for unit in evidence.project.units}
