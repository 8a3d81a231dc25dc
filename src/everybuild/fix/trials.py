"""The results of checking a draft, and the interface through which the search runs the compilers."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from everybuild.diagnose import Evidence
from everybuild.fix.draft import Draft
from everybuild.fix.faults import Fault, condition_of, faults_of
from everybuild.model import Finding, Phase, Report
from everybuild.plan import InputClasses
from everybuild.rules.prediction import Prediction
from everybuild.run import Builder
from everybuild.space import Cond, Config

WitnessBuild = tuple[str, Config, Phase]
"""A target's name, a configuration in which to build it, and how far."""


@dataclass(frozen=True)
class TrialState:
    """A draft, with the results of checking it."""

    draft: Draft
    report: Report
    evidence: Evidence
    prediction: Prediction

    @cached_property
    def faults(self) -> list[Fault]:
        return faults_of(self.report.findings, self.evidence, self.prediction, self.draft)

    @cached_property
    def failing(self) -> Cond:
        space = self.evidence.space
        return space.any(condition_of(space, finding) for finding in self.report.findings)


class Trial(Protocol):
    """A draft that is written to a copy of the project, and preprocessed."""

    prediction: Prediction
    classes: InputClasses
    builder: Builder
    builds: int
    """How many compiles and links have ended."""

    def screen(self, witnesses: Sequence[WitnessBuild]) -> Sequence[Finding]:
        """Build only these witnesses."""

    def finish(self) -> TrialState:
        """Build all that the depth asks for. If the work is stopped, the report says so."""


class Verifier(Protocol):
    """Runs the compilers on drafts."""

    def trial(self, draft: Draft, before: TrialState, title: str) -> AbstractContextManager[Trial]:
        """Start a trial. Raises `Stopped` when no time is left, and `Unavailable` if the draft cannot be tried."""

    def comparable(self, before: TrialState, draft: Draft) -> TrialState:
        """The state `before`, extended to all the targets that a trial of `draft` builds."""
