"""What one configure gave."""

from msgspec import Struct

from everybuild.buildsystems.backend import Configured


class Trace(Struct, frozen=True):
    """What the project's CMake code looked at, besides variables."""

    files: tuple[str, ...]
    environment: tuple[str, ...]
    looked: tuple[str, ...]
    """The paths outside the project that it searched or tested."""
    reads_anything: bool
    """It copies folders, compiles or runs programs, so any of the project's files may matter."""
    runs_git: bool
    picks_compilers: bool
    leaves_archs_open: bool
    """It enables a GPU language before it has chosen any architectures."""
    downloads: bool
    """It has come to fetch something that it has declared."""
    hosts: tuple[str, ...]
    checks: tuple[tuple[str, ...], ...]
    """The arguments of each download and test of the compiler, whose result CMake keeps under one of them."""


class Traced(Struct, frozen=True):
    trace: Trace
    configured: Configured
