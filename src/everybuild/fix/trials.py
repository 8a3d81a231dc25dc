"""What is known of one draft, and what the search asks of whoever runs the compilers."""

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
    """A draft, laid out in a copy of the project and read."""

    prediction: Prediction
    classes: InputClasses
    builder: Builder
    builds: int
    """How many compiles and links have ended."""

    def screen(self, witnesses: Sequence[WitnessBuild]) -> Sequence[Finding]:
        """Build only these."""

    def finish(self) -> TrialState:
        """Build all that the depth asks for. If the work is stopped, the report says so."""


class Verifier(Protocol):
    def trial(self, draft: Draft, before: TrialState, title: str) -> AbstractContextManager[Trial]:
        """Raises `Stopped` when no time is left, and `Unavailable` if the draft cannot be tried."""

    def comparable(self, before: TrialState, draft: Draft) -> TrialState:
        """`before`, known for all the targets that a trial of `draft` builds."""
