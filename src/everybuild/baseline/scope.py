"""Whether a run checked the place of a baseline entry. Only then does a fault that is not found count as fixed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from everybuild.baseline.faults import STAGES, ObservedFault
from everybuild.baseline.file import BaselineEntry, StoredBox
from everybuild.diagnose import Evidence
from everybuild.ledger import Ledger
from everybuild.model import Phase, Target
from everybuild.model.kinds import FAULT_KINDS
from everybuild.model.report import Depth
from everybuild.settings import SYSTEM, Settings
from everybuild.space import Cond, implies, parse_condition
from everybuild.space.reading import from_boxes

DEPTHS: tuple[Depth, ...] = get_args(Depth)


@dataclass(frozen=True)
class BaselineScope:
    """What a run was asked to check."""

    settings: Settings
    targets: Sequence[Target]
    bounds: Sequence[str]
    """The conditions that restricted the space for this run alone."""
    whole_plan: bool
    """It did all the work of its depth for the targets: it did not stop early, and had no shard or selection."""
    ledger: Ledger


class CheckedExtent:
    """What a run really checked, for comparison with a baseline's entries."""

    def __init__(self, scope: BaselineScope, evidence: Evidence, depth: Depth) -> None:
        self.scope, self.evidence, self.depth = scope, evidence, depth
        self.space, self.project, self.preprocessed = evidence.space, evidence.project, evidence.preprocessed
        self.wanted = self.space.all(parse_condition(self.space, text) for text in scope.bounds)

    def is_retired(self, name: str, key: str) -> bool:
        """Whether a value has left the project's matrix, and not just this run or this machine."""
        if name not in self.space.index or key in (axis := self.space.axes[self.space.index[name]]).keys:
            return False
        if name not in ("toolkit", "arch"):
            return True
        settings = self.scope.settings
        if settings.overridden or not settings.toolkits or SYSTEM in map(str.lower, settings.toolkits):
            return False
        # Which vendors an inferred space has depends on the machine.
        return name not in settings.origins or any(other[:2] == key[:2] for other in axis.keys)

    def spans(self, entry: BaselineEntry, axes: StoredBox) -> bool:
        """Whether the run's space has all that is left of the entry's configurations."""
        # Rules compare configurations, so they also need those in which it does not fail.
        needed = [*entry.fails_in, {}] if self.depth in ("predict", "quick") else entry.fails_in
        for box in needed:
            if any(name not in self.space.index and self._is_mentioned(name) for name in box):
                return False
            for axis in self.space.axes:
                absent = set(box.get(axis.name, axes[axis.name])) - set(axis.keys)
                if not all(self.is_retired(axis.name, key) for key in absent):
                    return False
        return implies(from_boxes(self.space, [axes | box for box in needed]), self.wanted)

    def _is_mentioned(self, axis: str) -> bool:
        """Whether any file still names an axis. If none does, the axis has no configurations to check."""
        pattern = "".join(rf"(?<!\w){re.escape(word)}(?!\w)" for word in re.findall(r"[^\[\]]+", axis)[-1:])
        files = {file for unit_source in self.preprocessed.unit_sources.values() for file in unit_source.own_files}
        in_source = any(re.search(pattern, "\n".join(file.lines)) for file in files)
        return in_source or bool(self.project.in_build_files(pattern, ""))

    def would_show(self, entry: BaselineEntry, where: Cond, others: Sequence[ObservedFault]) -> bool:
        """Whether the fault would have shown, if it still existed in these configurations."""
        stage = STAGES.index(entry.stage)
        phase = Phase(max(stage - 1, 0))
        targets = self._exposed(entry, phase)
        if not targets or not set(targets) <= set(self.scope.targets):
            return False
        labels = {target.label for target in targets}
        unrelated = set() if phase == Phase.LINK else {t.label for t in self.project.targets.values()} - labels
        ledger = self.scope.ledger
        if (own := ledger.files.get(entry.file)) and own.state == "unchecked" and entry.file not in labels:
            return False
        if any((gap.when & where).satisfiable() for gap in ledger.gaps if gap.what not in unrelated):
            return False
        for other in others:
            in_the_way = phase == Phase.LINK or not other.finding.units or labels & set(other.finding.units)
            ahead = stage - STAGES.index(other.stage)
            hides = ahead > 0 or (ahead == 0 and FAULT_KINDS[other.finding.kind].hides_known_faults)
            if in_the_way and hides and (other.fails & where).satisfiable():
                return False
        built = {target: self.evidence.reached(target, phase) for target in targets}
        if self.depth != "predict" and all(implies(where & target.when, done) for target, done in built.items()):
            return self.scope.whole_plan or any(done.satisfiable() for done in built.values())
        # Without a proof, the search that found it must have been repeated in full.
        tried = self.depth in ("predict", "quick") or (self.space.any(built.values()) & where).satisfiable()
        return tried and self.is_as_thorough(entry)

    def is_as_thorough(self, entry: BaselineEntry) -> bool:
        return self.scope.whole_plan and DEPTHS.index(self.depth) >= DEPTHS.index(entry.depth)

    def _exposed(self, entry: BaselineEntry, phase: Phase) -> list[Target]:
        """The targets in which it might show. If none reads its files any more, the code may be anywhere."""
        if phase == Phase.LINK:
            units_of = self.evidence.classes.units_of
            return [link for link in self.project.links if any(unit.checked for unit in units_of(link))]
        files = {mark.file for mark in (entry, *entry.also)}
        unit_sources = self.preprocessed.unit_sources.values()
        readers = [source.unit for source in unit_sources if any(file.name in files for file in source.own_files)]
        unread = [unit_source.unit for unit_source in unit_sources if unit_source.problem]
        return [unit for unit in (readers + unread if readers else self.project.units) if unit.checked]
