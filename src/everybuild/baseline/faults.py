"""A run's findings, in the terms of a baseline."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import get_args

from everybuild.baseline.file import BaselineEntry, Mark, StageName
from everybuild.diagnose import Evidence
from everybuild.diagnose.causes import Cause, causes_of
from everybuild.model import Finding, Location, Note, Report
from everybuild.model.kinds import FAULT_KINDS, Kind
from everybuild.report.wording import lines_of
from everybuild.rules.prediction import PredictedCause
from everybuild.space import Cond
from everybuild.space.reading import from_boxes
from everybuild.toolchains.kinds import base_name

STAGES: tuple[StageName, ...] = get_args(StageName)
"""Configuring, and then the phases in their order."""

_LONGEST_CODE = 200


@dataclass(eq=False)
class ObservedFault:
    """A finding of this run, with the marks by which a baseline recognises it."""

    finding: Finding
    mark: Mark
    fails: Cond
    judged: Cond
    """The part of `fails` to compare with the baseline. It omits what is only estimated from a sample."""
    stage: StageName = "configure"
    also: dict[Mark, Cond] = field(default_factory=dict)


class Faults:
    """All findings of a run, ready to be matched with a baseline's entries. Messages are never compared."""

    def __init__(self, report: Report, evidence: Evidence, predicted_causes: Sequence[PredictedCause]) -> None:
        self.space, self.root = evidence.space, evidence.project.root
        self.predicting = report.depth == "predict"
        self._lines = cache(lambda file: lines_of(self.root / file))
        causes = causes_of(evidence)
        self.all: list[ObservedFault] = []
        for finding in report.findings:
            fails = from_boxes(self.space, finding.fails_in) & self.space.universe
            fault = ObservedFault(finding, self._mark(finding.kind, finding.subject, finding.location), fails, fails)
            here = (
                p
                for p in predicted_causes
                if any(Location(s.at.file, s.at.line) == finding.location for s in p.members)
            )
            read = self.space.any(predicted.when for predicted in here)
            for cause in causes:
                if any(_is_it(finding, error.kind, error.subject, error.at) for _, error in cause.seen):
                    self._add_cause(fault, cause, read if report.depth == "quick" else self.space.false)
            for predicted in predicted_causes:
                first = predicted.first
                if finding.proof == "predicted" and _is_it(finding, first.kind, first.subject, first.at):
                    self._add_prediction(fault, predicted)
            self.all.append(fault)

    def _add_cause(self, fault: ObservedFault, cause: Cause, read: Cond) -> None:
        """`read` is where the source shows the fault, if that is to count as seen."""
        fault.stage = STAGES[1 + max(failed_stage.failure.phase for failed_stage, _ in cause.seen)]
        fault.judged = fault.fails & (cause.when | read)
        keys = set() if FAULT_KINDS[fault.finding.kind].hides_known_faults else {e.key for e in cause.followers}
        for failed_stage, own in cause.seen:
            for error in failed_stage.errors:
                if error.placed and (error is own or (error.key in keys and error.kind != "other")):
                    self._add(fault, self._mark(error.kind, error.subject, error.at), failed_stage.task.when)
        if not any(error.placed for _, error in cause.seen):  # its line is only the start of a file
            fault.mark = Mark(file=fault.mark.file, kind=fault.mark.kind, name=fault.mark.name)

    def _add_prediction(self, fault: ObservedFault, predicted: PredictedCause) -> None:
        fault.stage = STAGES[1 + predicted.first.phase]
        for suspect in predicted.members:
            self._add(fault, self._mark(suspect.kind, suspect.subject, suspect.at), suspect.configurations(self.space))

    def _add(self, fault: ObservedFault, mark: Mark, where: Cond) -> None:
        mark = next((known for known in (fault.mark, *fault.also) if _identity(known) == _identity(mark)), mark)
        if mark is not fault.mark:
            fault.also[mark] = fault.also.get(mark, self.space.false) | where

    def _mark(self, kind: Kind, subject: str, at: Location | Note) -> Mark:
        line = "".join(self._lines(at.file)[at.line - 1 : at.line])
        code = " ".join(line.partition("//")[0].split())[:_LONGEST_CODE]
        name = subject if FAULT_KINDS[kind].keeps_full_name else base_name(subject)
        return Mark(file=at.file, kind=kind, name=name, code=code)

    def records(self, entry: BaselineEntry, mark: Mark) -> bool:
        """Whether an entry has this error. Between a prediction and a real error, the same line of code is enough."""
        loosely = self.predicting != (entry.depth == "predict")
        return any(self._is_same(old, mark, loosely) for old in (entry, *entry.also))

    def _is_same(self, old: Mark, new: Mark, loosely: bool) -> bool:
        same_code = old.code.replace(" ", "") == new.code.replace(" ", "")
        if old.file != new.file and not (same_code and not os.path.exists(self.root / old.file)):
            return False
        if old.name and old.name == new.name:
            return old.kind == new.kind or same_code
        return same_code and (bool(old.code) if loosely else old.kind == new.kind and not (old.name and new.name))


def _is_it(finding: Finding, kind: str, subject: str, at: Note) -> bool:
    return (finding.kind, finding.subject, finding.location) == (kind, subject, Location(at.file, at.line))


def _identity(mark: Mark) -> tuple[str, str, str]:
    return mark.file, mark.kind, mark.name or mark.code
