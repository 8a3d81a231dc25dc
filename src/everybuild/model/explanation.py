"""What a build log contains, and the result of `explain`."""

from msgspec import Struct

from everybuild.model.kinds import Kind
from everybuild.model.report import Location, Report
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
    compiler: str = ""
    """`clang`, if that compiled CUDA code."""
    packages: dict[str, str] = {}
    """The release of each that the log names."""
    mode: str = ""
    """A flag such as `-ptx`, with which no object file is made."""
    macros: dict[str, str | bool] | None = None
    """The macros of the compile command, if the log shows that command."""
    options: dict[str, str] = {}
    """What CMake or make was given."""
    flags: tuple[str, ...] = ()
    """Only the flags that are known to be harmless."""


class LoggedError(Struct, frozen=True, kw_only=True):
    """One error in a log."""

    kind: Kind
    message: str
    subject: str
    places: tuple[Location, ...]
    """Its own place, then the includes and instantiations that lead there: paths of the machine that wrote the log."""
    arch: str = ""
    """The architecture that was being compiled, where the tool says so."""
    arguments: str = ""
    """The types in a call that nothing matches, as in `(double *, double)`."""
    excerpt: str = ""
    """Its line of the log and the next few, which often quote the source."""


class FailedStep(Struct, frozen=True, kw_only=True):
    """One compile, link or run of CMake that failed."""

    action: str
    """`compile`, `link` or `configure`."""
    target: str
    """The source, or what was being linked. It may be only a stem, or empty."""
    configuration: Setup
    errors: tuple[LoggedError, ...]


class Log(Struct, frozen=True, kw_only=True):
    """The failures that were read from a build log."""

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
    """The translation units and links that were built with the change. Empty if it is only predicted."""
    whole: bool
    """`built` is everything that the project builds in that configuration."""


class Explanation(Report, frozen=True, kw_only=True):
    """The result of `explain`: a report on the errors of a log, with changes that avoid them."""

    log: Log
    reproduced: bool
    """A real tool gave each failed step's error again."""
    remedies: tuple[Remedy, ...]
