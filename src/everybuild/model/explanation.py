"""What a build's log holds, and the answer to it."""

from msgspec import Struct

from everybuild.model.report import Kind, Location, Report
from everybuild.space import Value


class Setup(Struct, frozen=True, kw_only=True):
    """A configuration, as far as a log shows it. What it does not show is empty."""

    vendor: str = ""
    """`cuda` or `rocm`."""
    toolkit: str = ""
    archs: tuple[str, ...] = ()
    std: str = ""
    linker: str = ""
    host: str = ""
    macros: dict[str, str | bool] | None = None
    """Those of the compile command, if the log has that."""
    options: dict[str, str] = {}
    """What CMake or make was given."""
    flags: tuple[str, ...] = ()
    """Only those that are known to be harmless."""


class LoggedError(Struct, frozen=True, kw_only=True):
    kind: Kind
    message: str
    subject: str
    places: tuple[Location, ...]
    """Its own place, then the includes and instantiations that lead there: paths of the machine that wrote the log."""
    arch: str = ""
    """The architecture that was being compiled, where the tool says so."""
    arguments: str = ""
    """The types in a call that nothing matches, as in `(double *, double)`."""


class FailedStep(Struct, frozen=True, kw_only=True):
    """One compile, link or run of CMake."""

    action: str
    """`compile`, `link` or `configure`."""
    target: str
    """The source, or what was being linked. It may be only a stem, or empty."""
    configuration: Setup
    errors: tuple[LoggedError, ...]


class Log(Struct, frozen=True, kw_only=True):
    steps: tuple[FailedStep, ...]
    last_failure: str = ""
    """A line that shows that the build failed, although it may name no error."""
    truncated: bool = False
    """It has more errors than were kept."""


class Remedy(Struct, frozen=True, kw_only=True):
    """A change to the configuration that failed."""

    finding: int
    """Its position in `findings`."""
    advice: str
    change: dict[str, Value]
    built: tuple[str, ...]
    """The units and links that were built with the change. None, if it is only predicted."""
    whole: bool
    """They are all that the project builds there."""


class Explanation(Report, frozen=True, kw_only=True):
    log: Log
    reproduced: bool
    """A real tool gave each failed step's error again."""
    remedies: tuple[Remedy, ...]
