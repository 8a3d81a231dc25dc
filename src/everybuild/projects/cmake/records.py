"""What one configure gave."""

from msgspec import Struct

from everybuild.model import Note


class Edge(Struct, frozen=True):
    """One compile or link of the default build."""

    name: str
    source: str | None
    argv: tuple[str, ...]
    inputs: tuple[str, ...]
    origin: tuple[Note, ...]


class Trace(Struct, frozen=True):
    """What the project's CMake code looked at."""

    words: tuple[str, ...]
    """Every name that it may have read as a variable, in order of first use."""
    patterns: tuple[str, ...]
    """Regular expressions for the names that it puts together, as in `${WITH_${part}}`."""
    files: tuple[str, ...]
    build_files: tuple[str, ...]
    environment: tuple[str, ...]
    looked: tuple[str, ...]
    """The paths outside the project that it searched or tested."""
    reads_anything: bool
    """It copies folders, compiles or runs programs, so any of the project's files may matter."""
    runs_git: bool
    picks_compilers: bool
    defaults: dict[str, str]


class Configured(Struct, frozen=True):
    trace: Trace
    edges: tuple[Edge, ...] = ()
    tree: str = ""
    skipped: dict[str, str] = {}
    """What cannot be checked, and why."""
    generated: tuple[str, ...] = ()
    writes_to_source: bool = False
    error: Note | None = None
    failed_command: str = ""
