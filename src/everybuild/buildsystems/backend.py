"""What every build system is asked, and what it answers. Paths use the names in `places`."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from msgspec import Struct

from everybuild.model import Note
from everybuild.model.places import BUILD
from everybuild.settings import Settings
from everybuild.space import ToolchainId
from everybuild.space.names import DEFAULT_ARCH
from everybuild.toolchains.services import Services


@dataclass(frozen=True)
class Request:
    """One configuration, in the terms of a build system."""

    toolkit: ToolchainId
    arch: str = DEFAULT_ARCH
    options: tuple[tuple[str, str], ...] = ()
    """The options that are set, as (name, value). The others keep the project's defaults."""
    std: str = ""
    linker: str = ""
    compiler: str = ""
    """Of CUDA code. Empty if the project chooses."""
    flags: tuple[str, ...] = ()
    """For every GPU compile; other compiles get only the preprocessor's among them."""
    switches: tuple[str, ...] = ()
    """The -D flags of macro axes, or the stand-in `SWITCHES`, for every compile."""
    is_trial: bool = field(default=False, compare=False)
    """It only tries an option, so nothing is downloaded for it."""

    def with_options(self, options: dict[str, str]) -> "Request":
        return replace(self, options=tuple((dict(self.options) | options).items()))


class Edge(Struct, frozen=True, cache_hash=True):
    """One compile or link. A compile names `SOURCE` and `OUTPUT`; a link names its files below `WORK`."""

    name: str
    source: str | None
    argv: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    origin: tuple[Note, ...] = ()
    cwd: str = BUILD
    on_demand: bool = False
    """The default goal does not build it."""
    is_rewritten: bool = False
    """Its architecture is not the one that the build gave it."""
    is_consumer: bool = False
    """everybuild has added it, to learn the flags that the project's libraries give to their users."""


class Public(Struct, frozen=True):
    """What a build offers to other projects."""

    headers: tuple[str, ...] = ()
    libraries: dict[str, tuple[str, ...]] = {}
    """By the name of its target: the include directories that each gives to its users."""
    is_header_only: bool = False
    languages: tuple[str, ...] = ()
    """For CMake: those that the top directory enables."""


def needed_for(edges: Sequence[Edge], target: str | None) -> list[Edge]:
    """The edge of this name, after those that make its inputs."""
    wanted = {target}
    for edge in reversed(edges):
        if edge.name in wanted:
            wanted.update(edge.inputs)
    return [edge for edge in edges if edge.name in wanted]


class Option(Struct, frozen=True):
    """Something that the build files let a user choose."""

    name: str
    values: tuple[str, ...]
    """The default first. For a list-valued option, its possible members."""
    at: Note
    """Where it is declared or first tested, and how, as in `option()`."""
    is_list: bool = False
    chosen: tuple[str, ...] = ()
    """The members that a list has by default."""
    must_be_set: bool = False
    """Leaving it unset is not the same as giving the default."""
    is_joint: bool = False
    """It is tested together with something else, so its effect may depend on the toolkit or the architecture."""


class ConfigureError(Struct, frozen=True):
    """Why the build files gave no commands."""

    at: Note
    """The place, if it is in the project, and the decisive lines."""
    blame: Literal["requirement", "project", "machine", "gpu"]
    """A requirement that the project states, a fault of its own, a missing dependency, or a missing GPU."""
    remedy: str = ""
    """What to install or set."""
    states_remedy: bool = False
    """The message itself says what to do."""
    missing: str = ""
    """What CMake did not find, if that is known: the name of a package, or one of the four below."""


def why_stopped(title: str, stop: ConfigureError) -> str:
    at = f" at {stop.at.file}:{stop.at.line}" if stop.at.file else ""
    said = f"{title} stopped{at}: {stop.at.note.rstrip('.')}"
    remedy = stop.remedy or "Install what is missing, or set [build] configure-args"
    return said if stop.states_remedy else f"{said}. {remedy}"


GPU, NETWORK, SUBMODULES, TIME = "<gpu>", "<network>", "<submodules>", "<time>"
_NO_ARCH = Note("", 0, "with no architecture given, it builds for the machine's own GPU")
WANTS_A_GPU = ConfigureError(_NO_ARCH, "gpu", "Give --arch", missing=GPU)
NO_TIME = ConfigureError(Note("", 0, "the budget left no time to configure it"), "machine", missing=TIME)


class Configured(Struct, frozen=True):
    """A build system's answer for one configuration: its compiles and links, or why there are none."""

    edges: tuple[Edge, ...] = ()
    """Each comes after the edges that make its inputs."""
    tree: str = ""
    """The generated files, from `add_tree`."""
    skipped: dict[str, str] = {}
    """What cannot be checked, and why."""
    generated: tuple[str, ...] = ()
    """Files that only the build itself makes."""
    options: tuple[Option, ...] = ()
    reads: dict[str, tuple[str, ...]] | None = None
    """For each option or macro that may have been read, the places, as `file:line`. None: any may have been."""
    read_patterns: tuple[str, ...] = ()
    """Regular expressions for further names that may have been read."""
    arch_variables: dict[str, str] = {}
    """The variables that may hold the architectures, each with its default if that is plain text."""
    presets: dict[str, dict[str, str]] = {}
    """Sets of options that the project has named."""
    build_files: tuple[str, ...] = ()
    writes_to_source: bool = False
    neighbours: dict[str, bool] = {}
    """What it uses above the project, such as `../include`, and whether it writes there."""
    denied: tuple[str, ...] = ()
    """The paths that the scripts could not write to, and did without."""
    packages: dict[str, tuple[str, str]] = {}
    """The version and the directory of each package that gives the build its flags."""
    public: Public = Public()
    stop: ConfigureError | None = None

    def has_read(self, name: str) -> bool:
        """Whether the answer may depend on this option or macro."""
        if self.reads is None or name in self.reads or not name.isidentifier():
            return True
        return any(re.fullmatch(pattern, name) for pattern in self.read_patterns)


class Backend(Protocol):
    """Asks one build system about configurations. What its factory puts on the `ExitStack` lasts for the run."""

    title: str
    """Such as `CMake`."""
    file: str
    """The build file that stands for the project, such as `CMakeLists.txt`."""
    has_arch_variable: bool
    """The build system itself has a variable through which users choose architectures."""
    list_separator: str
    """What stands between the members of a list in one of its variables."""

    def configured(self, request: Request) -> Configured:
        """Configures. It runs in several threads, writes nothing into the project, and may raise `Unavailable`."""

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        """The commands that build a target (or only configure) from the root, writing under `WORK` alone.

        `configured` has only the edges that the target needs.
        """

    def arguments(self, request: Request) -> list[str]:
        """What a user gives the build system for the request's options, and for its architecture if that is usual."""


BackendFactory = Callable[[Services, Settings, ExitStack], Backend]
FolderBackend = Callable[[Services, Settings, ExitStack, str], Backend]
"""The last argument is the directory of the build, from the project's root."""
