"""Ask a build system about configurations: each only once, in parallel, and with its GPU back end turned on."""

import re
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeVar

from msgspec.structs import replace as replace_in

from everybuild.buildsystems.architectures import with_arch
from everybuild.buildsystems.backend import (
    NO_TIME,
    WANTS_A_GPU,
    BackendFactory,
    Configured,
    ConfigureError,
    Edge,
    Option,
    Request,
    why_stopped,
)
from everybuild.buildsystems.gpu import GPU_SUFFIXES, arch_lists, archs_in, is_native, source_name
from everybuild.buildsystems.scripts import NoTime, until
from everybuild.errors import Unavailable
from everybuild.model import Events, Note, OmittedOption
from everybuild.model.places import CUDA_CLANG, GPU_COMPILER
from everybuild.project.on_demand import without_spare
from everybuild.settings import Settings
from everybuild.space import names
from everybuild.toolchains.services import Services

T = TypeVar("T")


@dataclass(frozen=True)
class ArchRoute:
    """How an architecture gets into a project's commands."""

    variable: str = ""
    """The project's own. Empty if the build system's usual one is enough."""
    spell: Callable[[Sequence[str]], str] = ";".join


class Configures:
    """The answers of a project's build system. Each request is configured at most once."""

    def __init__(self, backend_factory: BackendFactory, services: Services, settings: Settings) -> None:
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        self.backend, self.services = backend_factory(services, settings, stack), services
        given = re.findall(r"(?:^|\s)(?:-D ?|--)?([\w-]+)(?::\w+)?=", " ".join(settings.build.configure_args))
        self.taken = {axis.setting for axis in settings.axes if axis.setting not in settings.origins}.union(given)
        """The options that the user sets."""
        self.switched: dict[str, dict[str, str]] = {}
        """By vendor: the options that turn on its GPU code. `enable_gpu` fills this in."""
        self.routes: dict[tuple[str, bool], ArchRoute | None] = {}
        """By vendor, and by whether it is for a list. `arch_route` fills this in."""
        self.offered: dict[tuple[str, str], Option] = {}
        """By vendor and name: the options that no build file declares. `choices` fills this in."""
        self.notes: dict[tuple[str, Literal["switch", "arch"]], str] = {}
        self.omitted: list[OmittedOption] = []
        self.built_by_default: set[str] = set()
        """The sources that the default goal compiles in any answer so far."""
        has_default = names.DEFAULT_ARCH in map(names.arch_key, settings.archs) or (
            settings.is_open and not settings.archs
        )
        self._keeps_unsupported = self.backend.has_arch_variable and not has_default
        """A fixed architecture that the toolkit lacks breaks the real build. That must show without `default` too."""
        self._as_built: dict[Request, Configured] = {}
        self._fitted: dict[tuple[Request, bool], Configured] = {}
        self._edges: dict[Edge, Edge] = {}

    def take_over(self, other: "Configures") -> None:
        """Keep the ways to the GPU code that were found for some of the same builds."""
        self.switched, self.routes, self.offered = other.switched, other.routes, other.offered
        self.notes, self.omitted = other.notes, other.omitted

    @property
    def with_fixed_archs(self) -> set[str]:
        """The vendors whose architectures no variable of the build can change."""
        return {family for (family, is_list), route in self.routes.items() if not is_list and not route}

    def _route(self, request: Request) -> ArchRoute | None:
        return self.routes.get((request.toolkit.platform, len(names.arch_members(request.arch)) > 1))

    def completed(self, request: Request) -> Request:
        """The request, with the options that turn on the GPU code and pass on the architecture."""
        options = self.switched.get(request.toolkit.platform, {}) | dict(request.options)
        if (members := names.arch_members(request.arch)) and (route := self._route(request)) and route.variable:
            options[route.variable] = route.spell(members)
        return replace(request, options=tuple(sorted(options.items())))

    def texts(self, *answers: Configured) -> list[str]:
        """The text of these answers' build files."""
        files = dict.fromkeys(self.services.root / name for each in answers for name in each.build_files)
        return [file.read_text("latin-1") for file in files if file.is_file()]

    def as_built(self, request: Request) -> Configured:
        """The build system's answer, with the architectures that it has put into the commands itself."""
        request = self.completed(request)
        if request not in self._as_built:
            try:
                configured = self.backend.configured(request)
                if any(edge.argv[0] == CUDA_CLANG for edge in configured.edges):
                    self.services.cuda_clang(request.toolkit)
            except (Unavailable, OSError) as error:
                configured = Configured(stop=ConfigureError(Note("", 0, str(error)), "machine", states_remedy=True))
            self.built_by_default.update([source_name(edge) for edge in configured.edges if not edge.on_demand])
            self._as_built[request] = self._shared(configured, configured.edges)
        return self._as_built[request]

    def _shared(self, configured: Configured, edges: Sequence[Edge]) -> Configured:
        """Most edges recur in many answers, so each is kept once."""
        return replace_in(configured, edges=tuple(self._edges.setdefault(edge, edge) for edge in edges))

    def ask(self, request: Request) -> Configured:
        """What is to be checked in a configuration."""
        if (key := (self.completed(request), bool(self._route(request)))) not in self._fitted:
            fitted = self._fitted_to(request)
            offered = [option for (family, _), option in self.offered.items() if family == request.toolkit.platform]
            declared = (option for option in fitted.options if all(option.name != other.name for other in offered))
            self._fitted[key] = replace_in(fitted, options=(*offered, *declared)) if offered else fitted
        return self.without_spare(self._fitted[key])

    def without_spare(self, configured: Configured) -> Configured:
        if not any(edge.on_demand for edge in configured.edges):
            return configured
        return replace_in(configured, edges=without_spare(configured.edges, self.built_by_default))

    def _fitted_to(self, request: Request) -> Configured:
        configured, wanted = self.as_built(request), frozenset(names.arch_members(request.arch))
        if not wanted:
            is_native_build = _looks_for_a_gpu(configured, request.toolkit.platform)
            return replace_in(configured, edges=(), stop=WANTS_A_GPU) if is_native_build else configured

        if not configured.edges:
            return configured
        toolchain = self.services.toolbox.toolchain(request.toolkit)

        @cache
        def unasked() -> dict[str, frozenset[str]]:
            edges = self.as_built(replace(request, arch=names.DEFAULT_ARCH)).edges
            return {edge.name: archs_in(edge.argv) for edge in edges}

        def is_reached(edge: Edge) -> bool:
            """The build may add to the value, or map it to another."""
            own = archs_in(edge.argv)
            if self._keeps_unsupported and not toolchain.supports("+".join(own) or request.arch):
                return True
            if not self._route(request):
                return False
            if not own:
                return not (edge.source or "").endswith(GPU_SUFFIXES)
            return not wanted.isdisjoint(own) or own != unasked().get(edge.name, own)

        return self._shared(configured, with_arch(configured.edges, request.arch, toolchain.vendor, is_reached))

    def in_time(self, ask: Callable[[], Configured], deadline: float) -> Configured:
        """The answer; or one that stops with `NO_TIME`, if the deadline has passed and the cache has none."""
        try:
            with until(deadline):
                return ask()
        except NoTime:
            return Configured(stop=NO_TIME)

    def each(self, ask: Callable[[T], Configured], items: Sequence[T], events: Events, what: str) -> list[Configured]:
        answers: list[Configured] = []
        pool = ThreadPoolExecutor(self.services.processes.jobs)
        try:
            for future in [pool.submit(ask, item) for item in items]:
                events.status(f"asking {self.backend.title} about {what}: {len(answers)} of {len(items)}")
                answers.append(future.result())
        except BaseException:
            self.services.processes.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return answers

    def why_stopped(self, stop: ConfigureError) -> str:
        return why_stopped(self.backend.title, stop)


def _looks_for_a_gpu(configured: Configured, family: str) -> bool:
    commands = {edge.argv for edge in configured.edges if edge.source and edge.argv[0] == GPU_COMPILER}
    if any(is_native(argv) for argv in commands):
        return True
    return family == "rocm" and bool(commands) and not arch_lists(configured)
