"""The answers: the records that the library returns and the JSON shows."""

from typing import Literal

from msgspec import Struct

from everybuild.space import Value

Kind = Literal[
    "redefinition",
    "conflicting-declaration",
    "undeclared",
    "no-matching-overload",
    "missing-include",
    "unsupported-instruction",
    "unsupported-arch",
    "resource-limit",
    "unbalanced",
    "static-error",
    "unused",
    "duplicate-symbol",
    "undefined-symbol",
    "other",
]
Depth = Literal["predict", "quick", "cover", "exact"]

Ending = Literal["budget", "interrupt", "dry-run"] | None
Cell = Literal["builds", "fails", "partly", "other", "unknown", "outside"]


class Location(Struct, frozen=True):
    file: str
    line: int


class Note(Struct, frozen=True):
    file: str
    line: int
    note: str


class Grid(Struct, frozen=True):
    """A finding by toolkit (rows) and architecture. `other` cells fail for another cause."""

    toolkits: tuple[str, ...]
    archs: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]


class Finding(Struct, frozen=True, kw_only=True):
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
    """How many it fails in."""
    confirmed_by: str
    builds_with: tuple[dict[str, Value], ...]
    """The smallest changes to the witness that were seen to get past this finding and to meet no other."""
    label: str
    """What to say under the line itself."""
    subject: str
    """The name that the error is about, if there is one."""
    units: tuple[str, ...]
    grid: Grid
    fix: str = ""
    """The edit that `everybuild fix` would try first. No compiler has seen it."""


class Hazard(Struct, frozen=True):
    kind: str
    message: str
    location: Location


class Unchecked(Struct, frozen=True):
    what: str
    why: str
    condition: str = "always"


class Stages(Struct, frozen=True):
    """Compiles, by what sees them. One that fails is always run with the real flags."""

    real: int = 0
    """With the project's own flags."""
    unoptimised: int = 0
    """Through the assembler, but without optimisation."""
    front_ends: int = 0
    """Through the front ends alone."""


class Suspects(Struct, frozen=True):
    """What reading the source gave the compiler to decide."""

    raised: int = 0
    tried: int = 0
    refuted: int = 0
    """Their witnesses built."""
    refuted_predictions: int = 0
    """Those of the refuted that depth `predict` reports. It keeps the less sure ones to itself."""


class Work(Struct, frozen=True, kw_only=True):
    compiler_runs: int
    cache_hits: int
    planned_runs: int
    """Compiles and links in the plan. A compile is several processes."""
    finished_runs: int
    seconds: float
    stages: Stages = Stages()
    suspects: Suspects = Suspects()


class Plan(Struct, frozen=True, kw_only=True):
    units: int
    matrix_compiles: int
    """What building every configuration outright would take."""
    compiles: int
    links: int
    truncated: bool
    """The plan was too large to count: it has at least this many runs."""
    estimated_seconds: float
    """If nothing is cached."""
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
    kind: str
    message: str
    file: str


class Comparison(Struct, frozen=True, kw_only=True):
    """How a run stands to a baseline."""

    known: tuple[Finding, ...]
    mended: tuple[Mended, ...]
    not_checked: int
    """The entries that this run neither met nor could show to be mended."""


class Report(Struct, frozen=True, kw_only=True):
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
    """Which part of the work was asked for, if not all: `complete` and the findings speak of that part alone."""
    left_out: tuple[Unchecked, ...] = ()
    """What `--since` did not check."""
    notes: tuple[str, ...]
    plan: Plan
    work: Work
    baseline: Comparison | None = None

    def exit_code(self, require_complete: bool = False) -> int:
        if self.findings:
            return 1
        return 3 if self.unchecked or (require_complete and not self.complete) else 0


class Builds(Struct, frozen=True, kw_only=True):
    """A space, and few whole builds that between them compile every line."""

    schema: int = 1
    configurations: int
    axes: dict[str, list[Value]]
    origins: dict[str, str]
    default: dict[str, Value]
    builds: tuple[dict[str, Value], ...]
    unchecked: tuple[Unchecked, ...]
    notes: tuple[str, ...]


class Presence(Struct, frozen=True, kw_only=True):
    """Where a line is compiled."""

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
