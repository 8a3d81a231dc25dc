"""The results: the records that the library returns and the JSON shows."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from everybuild.model.coverage import Coverage
from everybuild.model.kinds import Kind
from everybuild.space import Value

Depth = Literal["predict", "quick", "cover", "exact"]
Ending = Literal["budget", "interrupt", "dry-run"] | None
Cell = Literal["builds", "fails", "partly", "other", "unknown", "outside"]

_ALWAYS = "always"
"""The condition language's keyword for every configuration."""


def when_clause(condition: str, separator: str = "") -> str:
    """The end of a sentence that says when something holds. Empty if it always does."""
    return "" if condition == _ALWAYS else f"{separator} when {condition}"


class Location(Struct, frozen=True):
    """A line of a file. The path is relative to the project's root."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Note(Struct, frozen=True):
    """A remark about a line of a file."""

    file: str
    line: int
    note: str


class OtherError(Note, frozen=True):
    """Another error with the same cause as the finding. In the JSON it is an ordinary note."""

    @classmethod
    def at(cls, place: Location | Note, message: str) -> "OtherError":
        return cls(place.file, place.line, f"also: {message}")


class DeclaredHere(Note, frozen=True):
    """The declaration of the name that a finding cannot see. In the JSON it is an ordinary note."""


class OtherDeclaration(Note, frozen=True):
    """The declaration or definition that a finding clashes with. In the JSON it is an ordinary note."""


class Grid(Struct, frozen=True):
    """Where a finding occurs, by toolkit (rows) and architecture. `other` cells fail for another cause."""

    toolkits: tuple[str, ...]
    archs: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]


class KnownChange(Struct, frozen=True, kw_only=True):
    """A change in a toolkit, a framework or a compiler that gives this error in many projects."""

    name: str
    """Its heading in docs/migrations.md."""
    title: str
    since: str
    cause: str
    for_users: str
    """What to do without editing the code."""
    for_maintainers: str


class Finding(Struct, frozen=True, kw_only=True):
    """One cause of build failures: its place, the configurations that fail, and how to reproduce it."""

    kind: Kind
    message: str
    location: Location
    related: tuple[Note, ...]
    condition: str
    fails_in: tuple[dict[str, list[Value]], ...]
    extent: Literal["proven", "estimated"]
    witness: dict[str, Value]
    proof: Literal["confirmed", "predicted"]
    reproduce: str
    setup: str
    configurations: int
    """The number of configurations that fail."""
    confirmed_by: str
    builds_with: tuple[dict[str, Value], ...]
    """The smallest changes to the witness that were seen to avoid this finding and every other."""
    label: str
    """The remark to show under the line of source."""
    subject: str
    """The name that the error is about, if there is one."""
    units: tuple[str, ...]
    grid: Grid
    migration: KnownChange | None = None
    user_file: str = ""
    """If a library's own build is not at fault: the lines of a user's file that fail."""
    fix: str = ""
    """The edit that `everybuild fix` would try first. It has not been compiled."""


class Hazard(Struct, frozen=True):
    """A risk that makes no checked configuration fail."""

    kind: str
    message: str
    location: Location


class Unchecked(Struct, frozen=True):
    """Something that could not be checked, and why. It never counts as a pass."""

    what: str
    why: str
    condition: str = _ALWAYS
    accept: str = ""
    """The line under `[build]` in the settings that accepts it as a known gap."""
    pending: bool = False
    """Only time was lacking: the next run goes on with it."""


def falls_short(unchecked: Iterable[Unchecked], stopped: Ending, require_complete: bool) -> bool:
    """Whether a run with no finding is still no pass. Without `require_complete`, a lack of time is accepted."""
    is_cut_short = require_complete and stopped in ("budget", "interrupt")
    return is_cut_short or any(require_complete or not item.pending for item in unchecked)


class Stages(Struct, frozen=True):
    """The number of compiles, by how thorough they are. One that fails is always run with the real flags."""

    real: int = 0
    """With the project's own flags."""
    unoptimised: int = 0
    """Through the assembler, but without optimisation."""
    front_ends: int = 0
    """Through the front ends alone."""


class Suspects(Struct, frozen=True):
    """The number of possible errors that were found by reading the source, and then tried with a compiler."""

    raised: int = 0
    tried: int = 0
    refuted: int = 0
    """Those whose witness built without the error."""
    refuted_predictions: int = 0
    """Those of the refuted that depth `predict` reports. It does not report the less certain ones."""


class RoundCount(Struct, frozen=True):
    """How far one round of depth `cover` got."""

    name: str
    planned_runs: int
    finished_runs: int
    finished: bool
    """It is done, and so is every round before it."""


class Work(Struct, frozen=True, kw_only=True):
    """How much work a run did."""

    compiler_runs: int
    cache_hits: int
    planned_runs: int
    """Compiles and links in the plan. A compile is several processes."""
    finished_runs: int
    seconds: float
    stages: Stages = Stages()
    suspects: Suspects = Suspects()

    @classmethod
    def none(cls, seconds: float) -> "Work":
        return cls(compiler_runs=0, cache_hits=0, planned_runs=0, finished_runs=0, seconds=round(seconds, 2))


class Plan(Struct, frozen=True, kw_only=True):
    """The size of the planned work."""

    units: int
    matrix_compiles: int
    """The compiles needed to build every configuration in full."""
    compiles: int
    links: int
    truncated: bool
    """The plan was too large to count: it has at least this many runs."""
    estimated_seconds: float
    """The time needed if nothing is cached."""
    runs: dict[str, int]
    """By source file or link."""
    stages: Stages = Stages()


class Gathered(Struct, frozen=True):
    """Findings that fail only below an architecture which the project does not list."""

    below: str
    exclude: str
    """The condition that silences them."""
    findings: tuple[int, ...]
    """Their positions in the report."""


class Mended(Struct, frozen=True):
    """A baseline entry whose fault has been fixed."""

    kind: str
    message: str
    file: str


class Comparison(Struct, frozen=True, kw_only=True):
    """The result of comparing a run with a baseline."""

    known: tuple[Finding, ...]
    mended: tuple[Mended, ...]
    not_checked: int
    """The entries that this run neither found nor could show to be fixed."""


class Report(Struct, frozen=True, kw_only=True):
    """The result of `check`."""

    schema: int = 1
    depth: Depth
    configurations: int
    axes: dict[str, list[Value]]
    origins: dict[str, str] = {}
    """Where each axis came from."""
    build_system: str = "none"
    complete: bool
    """The whole plan was done, and nothing is unchecked."""
    stopped: Ending
    findings: tuple[Finding, ...]
    gathered: tuple[Gathered, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    unchecked: tuple[Unchecked, ...]
    share: str = ""
    """Which part of the work was asked for, if not all: `complete` and the findings cover only that part."""
    left_out: tuple[Unchecked, ...] = ()
    """What `--since` did not check."""
    notes: tuple[str, ...]
    plan: Plan
    work: Work
    rounds: tuple[RoundCount, ...] = ()
    coverage: Coverage | None = None
    """None for `explain`, which looks only for the errors of its log."""
    baseline: Comparison | None = None

    def exit_code(self, require_complete: bool = True) -> int:
        return 1 if self.findings else 3 if falls_short(self.unchecked, self.stopped, require_complete) else 0


class Builds(Struct, frozen=True, kw_only=True):
    """The result of `matrix`: the space, and a few whole builds that together compile every line."""

    schema: int = 1
    configurations: int
    axes: dict[str, list[Value]]
    origins: dict[str, str]
    default: dict[str, Value]
    builds: tuple[dict[str, Value], ...]
    flags: tuple[str, ...] = ()
    """For each build, what to give the build system, as words of a shell."""
    unchecked: tuple[Unchecked, ...]
    notes: tuple[str, ...]


class Presence(Struct, frozen=True, kw_only=True):
    """The result of `when`: the configurations in which a line is compiled."""

    schema: int = 1
    location: Location
    condition: str
    compiled_in: tuple[dict[str, list[Value]], ...]
    count: int
    configurations: int
    passes: dict[str, str]
    """The condition in the `host` pass and in the `device` passes."""
    directives: tuple[Note, ...]
    units: tuple[str, ...]
    unchecked: tuple[Unchecked, ...]
