"""The result of `fix`."""

from typing import Literal

from msgspec import Struct

from everybuild.model.kinds import FAULT_KINDS
from everybuild.model.report import Depth, Ending, Finding, Unchecked, Work, falls_short, when_clause


class Fix(Struct, frozen=True, kw_only=True):
    """One part of the patch."""

    findings: tuple[Finding, ...]
    """What it fixes, including the findings that the first one had hidden."""
    edits: tuple[str, ...]
    files: tuple[str, ...]
    verified: Literal["fully", "partly"]
    builds: int
    """The compiles and links that were run on the patched project."""
    same_tokens: bool
    """Every configuration that built before gives each compiler the same tokens and flags."""
    review: tuple[str, ...]


class Attempt(Struct, frozen=True):
    """An edit that was tried, and why it was rejected."""

    edit: str
    why_not: str


class Unfixed(Struct, frozen=True):
    """A finding for which there is no patch."""

    finding: Finding
    decide: str
    """What a person must decide, or why nothing was tried."""
    tried: tuple[Attempt, ...] = ()


class Repair(Struct, frozen=True, kw_only=True):
    """The result of `fix`: a patch, what it fixes, and what it does not."""

    schema: int = 1
    depth: Depth
    configurations: int
    complete: bool
    stopped: Ending
    patch: str = ""
    """A unified diff. `patch.encode("utf-8", "surrogateescape")` gives its bytes."""
    applied: bool = False
    withheld: str = ""
    """Why the patch was not applied, although that was asked for."""
    fixes: tuple[Fix, ...] = ()
    unfixed: tuple[Unfixed, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    work: Work

    def exit_code(self, require_complete: bool = True) -> int:
        """The exit code that a check of the project would now give."""
        if self.unfixed or (self.fixes and not self.applied):
            return 1
        return 3 if falls_short(self.unchecked, self.stopped, require_complete) else 0


def decision_for(finding: Finding) -> str:
    """What a person must decide about a finding that no edit fixes."""
    exclude = "or exclude those configurations in everybuild.toml"
    name, when = finding.subject or "the name", when_clause(finding.condition)
    return "decide " + FAULT_KINDS[finding.kind].decision.format(name=name, when=when, exclude=exclude)
