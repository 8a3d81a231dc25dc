"""What passes between the client and a worker. Files go apart from these, by hash, to a worker that lacks them."""

from msgspec import Struct

from everybuild.model import Job, Outcome
from everybuild.store import key_of
from everybuild.version import __version__

CLIENT = "${client}"
"""On a worker, the folder below which the client's files lie at their own paths."""


def release() -> str:
    """The version, and a hash of the code that decides what a job does."""
    return f"{__version__} ({key_of()[:8]})"


class Manifest(Struct, frozen=True):
    """The client's files, by their absolute paths there."""

    root: str
    files: dict[str, str]
    links: dict[str, str]
    """Other spellings of those paths."""
    folders: list[str]


class Terms(Struct, frozen=True):
    """What all jobs of one run share."""

    run: str
    manifest: str
    env: dict[str, str]
    libraries: list[str]
    """The packages that a toolkit must be given."""
    offline: bool
    sandbox: bool
    forget: bool
    timeout: float
    linking: bool
    """Whether anything needs what a job makes."""


class Order(Struct, frozen=True):
    terms: Terms
    job: Job
    """Without its inputs."""
    expected: tuple[str, ...]
    """Tools and libraries that the command names, and that are not sent."""
    given: dict[str, str] = {}
    """What its inputs made."""


class WorkerReply(Struct, frozen=True):
    worker: str
    outcome: Outcome | None = None
    """None if the worker lacks some files."""
    blobs: list[bytes] = []
    runs: int = 0
    hits: int = 0
    tools: str = ""
    """A hash of the compilers."""

    @property
    def was_quick(self) -> bool:
        return self.outcome is not None and not self.runs
