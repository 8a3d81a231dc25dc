"""Settings after validation."""

from dataclasses import dataclass, field
from pathlib import Path

from everybuild.settings.document import Document
from everybuild.space import Axis

SYSTEM = "system"
"""The name of the toolkit that is installed on the machine."""


@dataclass(frozen=True)
class Build:
    """The [build] table: how to build one configuration."""

    sources: tuple[str, ...] | None = None
    flags: tuple[str, ...] = ()
    link: str = "none"
    link_flags: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    configure_args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    python: str | None = None
    by_suffix: bool = False
    """The sources were found by listing the directory. If some are `.hip`, those are for ROCm and the rest for CUDA."""


@dataclass(frozen=True)
class Settings:
    """The settings file, after the command line and inference have been applied to it."""

    document: Document
    folder: Path
    """The directory from which a relative path to a toolkit starts."""
    toolkits: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    axes: tuple[Axis, ...] = ()
    """All axes except toolkit and architecture, whose values depend on the available toolchains."""
    exclude: tuple[str, ...] = ()
    flag_sets: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    build: Build = field(default_factory=Build)
    overridden: frozenset[str] = frozenset()
    """The keys that the command line replaced."""
    is_open: bool = True
    """The file does not list the configurations, so they are inferred."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each inferred axis came from."""
    defaults: dict[str, str] = field(default_factory=dict)
    """The value that each inferred option has when it is not set."""
