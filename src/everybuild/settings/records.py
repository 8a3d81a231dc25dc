"""Settings after validation."""

from dataclasses import dataclass, field
from pathlib import Path

from everybuild.settings.document import Document
from everybuild.space import Axis

SYSTEM = "system"
"""As a toolkit: whatever the machine has."""


@dataclass(frozen=True)
class Build:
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
    """The sources were found in the folder, so `.hip` files are for ROCm alone, and then the others for CUDA."""


@dataclass(frozen=True)
class Settings:
    document: Document
    folder: Path
    """Where a relative path to a toolkit starts."""
    toolkits: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    axes: tuple[Axis, ...] = ()
    """Those other than toolkit and architecture, which the toolchains settle."""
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
