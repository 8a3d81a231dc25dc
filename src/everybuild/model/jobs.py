"""Jobs for the compilers and linkers, and their results. Paths use the placeholders of `places`."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from everybuild.space import ToolchainId

LinesWithCode = Mapping[str, frozenset[int]]
"""By file of the project, the lines from which a compile has generated device code."""


class Phase(IntEnum):
    """The phases of a build, in order."""

    PREPROCESS = 0
    FRONT_END = 1
    ASSEMBLE = 2
    OBJECT = 3
    LINK = 4


class Command(Struct, frozen=True, cache_hash=True):
    """A command line, with the toolchain and the directory that it runs in."""

    toolkit: ToolchainId
    argv: tuple[str, ...]
    cwd: str
    tree: str = ""
    """The hash of the generated files that the command sees."""
    linker: str = ""


class Job(Struct, frozen=True, cache_hash=True):
    """A compile of `source`, or else a link of the outputs of `inputs`, that writes `output`."""

    command: Command
    output: str
    source: str | None = None
    inputs: tuple["Job", ...] = ()
    until: Phase = Phase.LINK
    screen: bool = False
    """Cheaper flags may be used, as long as nothing fails. Until `LINK`, the object has the real symbols."""


class Failure(Struct, frozen=True):
    """The output of a real tool that rejected its input."""

    phase: Phase
    tool: str
    output: str
    cwd: str
    device: bool = False
    inputs: dict[str, str] = {}
    """The hashes of the intermediate files that it was given."""


class Outcome(Struct, frozen=True):
    """The result of a job. It is `blocked` if one of the job's inputs failed."""

    status: Literal["built", "failed", "blocked", "unchecked"]
    failures: tuple[Failure, ...] = ()
    why: str = ""
    products: dict[str, str] = {}
    """The hash of the output, and of the shared libraries that it needs, by name."""
    reached: int = Phase.LINK
    """Every stage up to this phase was run."""
    screened: bool = False
    """Some stage had cheaper flags than the real ones."""
    read: frozenset[str] = frozenset()
    """The project's files that the preprocessor read, relative to its root."""
    lines: LinesWithCode = {}
    """Known only if the PTX was made with cheaper flags."""
    seconds: float = 0.0
    """The time that its stages took when they ran, now or in an earlier run."""
