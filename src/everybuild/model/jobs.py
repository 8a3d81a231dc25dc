"""Work for the tools, and what came of it. Paths use the names in `places`."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from everybuild.space import ToolchainId


class Phase(IntEnum):
    """How far into a build a stage lies."""

    PREPROCESS = 0
    FRONT_END = 1
    ASSEMBLE = 2
    OBJECT = 3
    LINK = 4


class Command(Struct, frozen=True, cache_hash=True):
    toolkit: ToolchainId
    argv: tuple[str, ...]
    cwd: str
    tree: str = ""
    """The hash of the generated files that the command sees."""
    linker: str = ""


class Job(Struct, frozen=True, cache_hash=True):
    """Compile `source`, or without one link what `inputs` make, into `output`."""

    command: Command
    output: str
    source: str | None = None
    inputs: tuple["Job", ...] = ()
    until: Phase = Phase.LINK
    screen: bool = False
    """Cheaper flags will do, as long as nothing fails."""


class Failure(Struct, frozen=True):
    """A real tool rejected its input."""

    phase: Phase
    tool: str
    output: str
    cwd: str
    device: bool = False
    inputs: dict[str, str] = {}
    """The hashes of the intermediate files that it was given."""


class Outcome(Struct, frozen=True):
    status: Literal["built", "failed", "blocked", "unchecked"]
    """`blocked`: one of the job's inputs failed."""
    failures: tuple[Failure, ...] = ()
    why: str = ""
    products: dict[str, str] = {}
    """The hash of the output, and of the shared libraries that it needs, by name."""
    reached: int = Phase.LINK
    """Every stage up to this phase was run."""
    screened: bool = False
    """Some stage had cheaper flags than the real ones."""
    read: frozenset[str] = frozenset()
    """The project's files that the preprocessor entered, from its root."""
    seconds: float = 0.0
    """What its stages took when they ran, now or in an earlier run."""
