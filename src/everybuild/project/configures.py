"""Ask a build system about configurations: each only once, in parallel, and with its GPU back end turned on."""

import re
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal, TypeVar

from msgspec.structs import replace as replace_in

from everybuild.buildsystems.backend import WANTS_A_GPU, BackendFactory, Configured, ConfigureError, Edge, Request
from everybuild.buildsystems.gpu import arch_lists, is_native
from everybuild.errors import Unavailable
from everybuild.model import Events, Note, Unchecked
from everybuild.model.places import GPU_COMPILER
from everybuild.settings import Settings
from everybuild.space import names
from everybuild.toolchains.services import Services

T = TypeVar("T")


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
        """By vendor: the options that turn on its GPU code. `enable_gpu` fills in this and the next three."""
        self.arch_options: dict[str, tuple[str, Callable[[str], str]] | None] = {}
        """By vendor: the project's own variable for architectures, and how to spell one for it."""
        self.notes: dict[tuple[str, Literal["switch", "arch"]], str] = {}
        self.unchecked: list[Unchecked] = []
        self._answers: dict[Request, Configured] = {}
        self._edges: dict[Edge, Edge] = {}

    def completed(self, request: Request) -> Request:
        """The request, with the options that turn on the GPU code and pass on the architecture."""
        family = request.toolkit.platform
        options = self.switched.get(family, {}) | dict(request.options)
        if (route := self.arch_options.get(family)) and (members := names.arch_members(request.arch)):
            options[route[0]] = ";".join(map(route[1], members))
        return replace(request, options=tuple(sorted(options.items())))

    def texts(self, *answers: Configured) -> list[str]:
        """The text of these answers' build files."""
        files = dict.fromkeys(self.services.root / name for each in answers for name in each.build_files)
        return [file.read_text("latin-1") for file in files if file.is_file()]

    def ask(self, request: Request) -> Configured:
        request = self.completed(request)
        if request not in self._answers:
            try:
                configured = self.backend.configured(request)
            except (Unavailable, OSError) as error:
                configured = Configured(stop=ConfigureError(Note("", 0, str(error)), "machine", states_remedy=True))
            if request.arch == names.DEFAULT_ARCH and _looks_for_a_gpu(configured, request.toolkit.platform):
                configured = replace_in(configured, edges=(), stop=WANTS_A_GPU)
            edges = tuple(self._edges.setdefault(edge, edge) for edge in configured.edges)  # most of them recur
            self._answers[request] = replace_in(configured, edges=edges)
        return self._answers[request]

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
        at = f" at {stop.at.file}:{stop.at.line}" if stop.at.file else ""
        said = f"{self.backend.title} stopped{at}: {stop.at.note.rstrip('.')}"
        remedy = stop.remedy or "Install what is missing, or set [build] configure-args"
        return said if stop.states_remedy else f"{said}. {remedy}"


def _looks_for_a_gpu(configured: Configured, family: str) -> bool:
    commands = {edge.argv for edge in configured.edges if edge.source and edge.argv[0] == GPU_COMPILER}
    if any(is_native(argv) for argv in commands):
        return True
    return family == "rocm" and bool(commands) and not arch_lists(configured)
