"""A toolchain, the interface of its vendor, and the stages of a compile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct

from everybuild.model import Phase
from everybuild.space import ToolchainId, names
from everybuild.store import Finished

Ask = Callable[[Sequence[str]], Finished]
"""Runs a tool with no file of the project's."""


class Installation(Struct, frozen=True):
    """What a GPU compiler says of itself."""

    key: ToolchainId
    compiler: str
    root: str
    folders: tuple[str, ...]
    """They must be on PATH."""
    archs: tuple[str, ...]
    parts: tuple[str, ...]
    """The files that make up its identity."""
    newest_gcc: int | None = None
    newest_clang: int | None = None
    headers: str = ""
    libraries: str = ""
    """The folders that the compiler searches by itself, if they are the toolkit's own and not the system's."""
    stubs: str = ""
    """A folder that stands in for the GPU's driver."""
    clang: str = ""
    device_libraries: str = ""
    amd_layout: str = ""
    """A folder with this ROCm as AMD lays it out."""


@dataclass(frozen=True)
class Toolchain:
    vendor: "Vendor"
    installation: Installation
    cxx: str
    cc: str
    special_host: bool
    """The GPU compiler must be told of `cxx`."""
    setup: str
    """The command that installs it on another machine."""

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
    phase: Phase
    argv: tuple[str, ...]
    device: bool = False
    needs: tuple[str, ...] = ()
    """Files in the work folder that earlier stages make."""
    reads: Literal["nothing", "markers", "depfile", "source"] = "nothing"
    """How to learn which other files it read. `source`: the same as the preprocessor that made `text`."""
    text: str = ""
    """The name of the preprocessed text that it makes, or that stands for its input."""
    optional: str = ""
    alone: tuple[str, ...] = ()
    """The command that still finds this stage's own errors when the file `optional` could not be made."""
    counted: bool = True
    """False for a tool that only packs files together."""


class Recipe(Struct, frozen=True):
    """A compile of `SOURCE` into `OBJECT`, as its driver would run it, or the driver's refusal."""

    stages: tuple[Stage, ...] = ()
    env: dict[str, str] = {}
    error: str = ""


OBJECT = "unit.o"
DEPFILE = "unit.deps"
UNIT_ID = "${unit-id}"


class Vendor(Protocol):
    family: str
    compiler_name: str
    cmake_languages: tuple[str, ...]
    """Those whose files its compiler is given."""
    env: dict[str, str]

    def candidates(self) -> list[str]:
        """Where the machine may have this vendor's compiler."""

    def inspect(self, compiler: str, ask: Ask) -> Installation | None: ...

    def releases(self) -> dict[int, Sequence[int]]:
        """The minor versions of each major one, as far as they are known."""

    def packages(self, version: tuple[int, ...]) -> list[str]:
        """What to install from conda-forge; nothing if it is not to be had there."""

    def how_to_get(self, key: ToolchainId) -> str: ...

    def is_current(self, arch: str) -> bool:
        """Whether to check this architecture when the settings list none."""

    def arch_flags(self, arch: str) -> list[str]: ...

    def for_host(self, flag: str) -> str:
        """A flag of the host compiler's, as the GPU compiler takes it."""

    def host_flags(self, toolchain: Toolchain) -> list[str]: ...

    def cmake_variables(self, toolchain: Toolchain, arch: str, hip_language: bool = False) -> dict[str, str]:
        """`hip_language`: the project enables it, so its C++ files are not HIP."""

    def one_side_flags(self, device: bool) -> list[str]:
        """In place of `-c`: compile only device code, or only host code. Empty if there is no such flag."""
