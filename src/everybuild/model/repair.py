"""The answer of `fix`."""

from typing import Literal

from msgspec import Struct

from everybuild.model.report import Depth, Ending, Finding, Unchecked, Work


class Fix(Struct, frozen=True, kw_only=True):
    """One part of the patch."""

    findings: tuple[Finding, ...]
    """What it mends, including what showed only once the first was mended."""
    edits: tuple[str, ...]
    files: tuple[str, ...]
    verified: Literal["fully", "partly"]
    builds: int
    """The compiles and links that the patched project went through."""
    same_tokens: bool
    """Every configuration that built before gives each compiler the same tokens and flags."""
    review: tuple[str, ...]


class Attempt(Struct, frozen=True):
    edit: str
    why_not: str


class Unfixed(Struct, frozen=True):
    finding: Finding
    decide: str
    """What a person must decide, or why nothing was tried."""
    tried: tuple[Attempt, ...] = ()


class Repair(Struct, frozen=True, kw_only=True):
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

    def exit_code(self, require_complete: bool = False) -> int:
        """That of a check of the project as it now stands."""
        if self.unfixed or (self.fixes and not self.applied):
            return 1
        return 3 if self.unchecked or (require_complete and not self.complete) else 0
