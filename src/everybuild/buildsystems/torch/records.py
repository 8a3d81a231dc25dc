"""What the recorder answers."""

from typing import NamedTuple

from msgspec import Struct


class Read(NamedTuple):
    """The project's code looked at an environment variable."""

    name: str
    file: str
    line: int
    default: str


class Recorded(Struct, frozen=True):
    argv: tuple[str, ...]
    cwd: str
    origin: tuple[str, int, str]


class SetupFailure(Struct, frozen=True):
    kinds: tuple[str, ...]
    """The exception's class, and its bases."""
    text: str
    file: str
    line: int
    code: str
    """The line that raised it, if that is the project's own."""
    module: str | None


class SetupLog(Struct, frozen=True):
    calls: tuple[Recorded, ...]
    reads: tuple[Read, ...]
    opened: tuple[str, ...]
    hipified: dict[str, str]
    """The source of each file that hipify made."""
    environment: tuple[str, ...]
    """The variables that the project, torch's extension code or setuptools read."""
    search_path: tuple[str, ...]
    torch: str = ""
    """Its folder; empty if it could not be imported."""
    reads_arch: bool = False
    runs_git: bool = False
    reads_anything: bool = False
    delegated: tuple[str, int, str] | None = None
    """Where it would start another build system, and which."""
    failure: SetupFailure | None = None
