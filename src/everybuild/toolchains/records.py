"""A toolchain, the interface of its vendor, and the stages of a compile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from msgspec import Struct

from everybuild.model import Phase
from everybuild.space import ToolchainId, names
from everybuild.store import Finished, Store

Ask = Callable[[Sequence[str]], Finished]
"""Runs a tool that is given none of the project's files."""


class Installation(Struct, frozen=True):
    """An installed toolkit, as its GPU compiler describes it."""

    key: ToolchainId
    compiler: str
    root: str
    folders: tuple[str, ...]
    """The directories that must be on PATH."""
    archs: tuple[str, ...]
    parts: tuple[str, ...]
    """The files that identify it in cache keys."""
    newest_gcc: int | None = None
    newest_clang: int | None = None
    standards: tuple[str, ...] = ()
    """The C++ standards that its compiler lists, oldest first."""
    headers: str = ""
    libraries: str = ""
    """The compiler's default header and library directories, if they are the toolkit's and not the system's."""
    stubs: str = ""
    """A directory of stub libraries that replace the GPU driver."""
    clang: str = ""
    device_libraries: str = ""
    amd_layout: str = ""
    """A directory that holds this ROCm in AMD's layout."""


@dataclass(frozen=True)
class Toolchain:
    """A toolkit together with a host compiler."""

    vendor: "Vendor"
    installation: Installation
    cxx: str
    cc: str
    special_host: bool
    """Whether `cxx` must be passed to the GPU compiler, because it is not the default."""
    setup: str
    """The command that installs it on another machine."""
    packages: Mapping[str, Path] = field(default_factory=dict)
    """The directory of the release of each package that is an axis."""

    @property
    def env(self) -> dict[str, str]:
        """What its tools need in their environment."""
        stubs = self.installation.stubs
        return self.vendor.env | (dict.fromkeys(("LIBRARY_PATH", "LD_LIBRARY_PATH"), stubs) if stubs else {})

    @property
    def driver_folders(self) -> list[str]:
        """Where a build system finds `clang++` and `amdclang++`."""
        return [f"{self.installation.amd_layout}/llvm/bin"] if self.installation.amd_layout else []

    def supports(self, arch: str) -> bool:
        return all(member.partition(":")[0] in self.installation.archs for member in names.arch_members(arch))

    @property
    def title(self) -> str:
        return f"{self.vendor.compiler_name} {self.installation.key.release}"


class Stage(Struct, frozen=True):
    """One process of a compile, such as the preprocessor or ptxas."""

    phase: Phase
    argv: tuple[str, ...]
    device: bool = False
    needs: tuple[str, ...] = ()
    """Files in the work directory that earlier stages make."""
    reads: Literal["nothing", "markers", "depfile", "source"] = "nothing"
    """How to find out which other files it read. `source`: the same as the preprocessor that made `text`."""
    text: str = ""
    """The name of the preprocessed text that it makes, or that stands for its input."""
    optional: str = ""
    alone: tuple[str, ...] = ()
    """The command that still finds this stage's own errors when the file `optional` could not be made."""
    counted: bool = True
    """False for a tool that only packs files together."""


class Recipe(Struct, frozen=True):
    """The stages that a compiler driver runs to compile `SOURCE` into `OBJECT`, or the driver's error."""

    stages: tuple[Stage, ...] = ()
    env: dict[str, str] = {}
    error: str = ""


OBJECT = "unit.o"
DEPFILE = "unit.deps"
UNIT_ID = "${unit-id}"


class Vendor(Protocol):
    """What differs between CUDA and ROCm: where a toolkit is, what it supports, and how its flags are spelled."""

    family: str
    compiler_name: str
    cmake_languages: tuple[str, ...]
    """The CMake languages that its compiler compiles."""
    env: ClassVar[dict[str, str]] = {}
    root_pattern: str
    """Matches a toolkit's directory on any machine, up to its `include` or `lib`."""

    def usual_roots(self) -> list[str]:
        """The directories in which the machine may have a toolkit."""

    def wrappers(self, store: Store, roots: Sequence[str]) -> list[str]:
        """Scripts that replace the compiler in those of the toolkits that come without it."""
        return []

    def inspect(self, compiler: str, ask: Ask) -> Installation | None: ...

    def releases(self) -> dict[int, Sequence[int]]:
        """The minor versions of each major version that are known to exist. Later ones need no entry."""

    def released(self) -> list[ToolchainId]:
        releases = self.releases()
        return [ToolchainId(self.family, (major, minor)) for major in releases for minor in releases[major]]

    def packages(self, version: tuple[int, ...]) -> list[str]:
        """What to install from conda-forge; empty if it is unavailable there."""
        return []

    def how_to_get(self, key: ToolchainId) -> str: ...

    def is_current(self, arch: str) -> bool:
        """Whether to check this architecture when the settings list none."""
        return True

    def arch_flags(self, arch: str) -> list[str]: ...

    def for_host(self, flag: str) -> str:
        """How to pass a flag through the GPU compiler to the host compiler."""
        return flag

    def host_flags(self, toolchain: Toolchain) -> list[str]:
        return []

    def cmake_variables(self, toolchain: Toolchain, arch: str, hip_language: bool = False) -> dict[str, str]:
        """The variables that select this toolchain. With CMake's `hip_language` enabled, C++ files are not HIP."""

    def one_side_flags(self, device: bool) -> list[str]:
        """In place of `-c`: compile only device code, or only host code. Empty if there is no such flag."""
