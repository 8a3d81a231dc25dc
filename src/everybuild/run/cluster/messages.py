"""The messages between the client and a worker. Files are sent separately, by hash, if a worker needs them."""

from msgspec import Struct

from everybuild.model import Job, Outcome
from everybuild.store import key_of
from everybuild.version import __version__

CLIENT = "${client}"
"""On a worker, the directory that is the prefix of the client's absolute paths."""


def release() -> str:
    """The version, and a hash of the code that decides what a job does."""
    return f"{__version__} ({key_of()[:8]})"


class Manifest(Struct, frozen=True):
    """The client's files, by their absolute paths there."""

    root: str
    files: dict[str, str]
    links: dict[str, str]
    """Other spellings of those paths."""
    directories: list[str]


class Terms(Struct, frozen=True):
    """The settings that all jobs of one run share."""

    run: str
    manifest: str
    env: dict[str, str]
    libraries: list[str]
    """The library packages to install for each toolkit."""
    offline: bool
    sandbox: bool
    forget: bool
    timeout: float
    linking: bool
    """Whether the run has links, which need the outputs of jobs."""


class Order(Struct, frozen=True):
    """A request to a worker to run one job. The job has no inputs; `given` replaces them."""

    terms: Terms
    job: Job
    expected: tuple[str, ...]
    """Tools and libraries that the command names, and that are not sent."""
    given: dict[str, str] = {}
    """The output files of its inputs, by name and hash."""


class WorkerReply(Struct, frozen=True):
    """A worker's answer to an order. `outcome` is None if the worker needs files to be sent first."""

    worker: str
    outcome: Outcome | None = None
    blobs: list[bytes] = []
    runs: int = 0
    hits: int = 0
    tools: str = ""
    """A hash of the compilers."""

    @property
    def was_quick(self) -> bool:
        return self.outcome is not None and not self.runs
