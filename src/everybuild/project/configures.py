"""Ask a build system about configurations: each only once, in parallel, and with its GPU back end turned on."""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

from msgspec.structs import replace as replace_in

from everybuild.buildsystems.backend import (
    WANTS_A_GPU,
    Backend,
    BackendFactory,
    Configured,
    ConfigureError,
    Edge,
    Option,
    Request,
)
from everybuild.buildsystems.gpu import arch_lists, gpu_edges
from everybuild.errors import Unavailable
from everybuild.model import Events, Note, Unchecked
from everybuild.model.places import GPU_COMPILER
from everybuild.settings import Settings
from everybuild.space import names
from everybuild.toolchains.services import Services

T = TypeVar("T")

ARCH_VARIABLE = re.compile(r"(?i)\w*(ARCH|CAPABILIT|GPU_TARGETS|GENCODE|COMPUTE$|(?<![A-Z])SMS?$)\w*")
_VENDOR_WORDS = {"cuda": "CUDA|NVIDIA|CUBLAS", "rocm": "HIP|ROCM|AMD|AMDGPU|HIPBLAS"}
_OFF = re.compile(r"(?i)off|no|false|0|")
_EXTRA = re.compile(r"(?i)TEST|EXAMPLE|SAMPLE|BENCH|DOCS?$|DOCUMENTATION")
_MOST_TRIED = 4


def _names_vendor(word: str, family: str) -> bool:
    return (
        re.search(rf"(?i)(?:^|[_-])(?:{_VENDOR_WORDS[family]}|GPU)(?:_(?:BACKEND|SUPPORT|ENABLED?))?$", word)
        is not None
    )


def chooses_vendor(option: Option) -> bool:
    words = option.values if len(option.values) > 2 or not any(map(_OFF.fullmatch, option.values)) else [option.name]
    return not option.is_list and any(_names_vendor(word, family) for word in words for family in _VENDOR_WORDS)


def why_stopped(backend: Backend, stop: ConfigureError) -> str:
    at = f" at {stop.at.file}:{stop.at.line}" if stop.at.file else ""
    way_out = stop.way_out or "Install what it lacks, or set [build] configure-args"
    return f"{backend.title} stopped{at}: {stop.at.note.rstrip('.')}" + f". {way_out}" * (not stop.says_way_out)


class Configures:
    def __init__(self, kind: BackendFactory, services: Services, settings: Settings) -> None:
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        self.backend, self.toolbox, self.root = kind(services, settings, stack), services.toolbox, services.root
        self.taken = {axis.setting for axis in settings.axes if axis.setting not in settings.origins}
        self.taken.update(
            re.findall(r"(?:^|\s)(?:-D ?|--)?([\w-]+)(?::\w+)?=", " ".join(settings.build.configure_args))
        )
        """The options that the user sets."""
        self.switched: dict[str, dict[str, str]] = {}
        """By vendor: what turns the back end on."""
        self.notes: list[str] = []
        self.unchecked: list[Unchecked] = []
        self._arch_options: dict[str, tuple[str, Callable[[str], str]] | None] = {}
        self._answers: dict[Request, Configured] = {}
        self._edges: dict[Edge, Edge] = {}

    def completed(self, request: Request) -> Request:
        family = request.toolkit.platform
        options = self.switched.get(family, {}) | dict(request.options)
        if (route := self._arch_options.get(family)) and (members := names.arch_members(request.arch)):
            options[route[0]] = ";".join(map(route[1], members))
        return replace(request, options=tuple(sorted(options.items())))

    def texts(self, *answers: Configured) -> list[str]:
        """Of their build files."""
        files = (self.root / name for name in dict.fromkeys(name for each in answers for name in each.build_files))
        return [file.read_text("latin-1") for file in files if file.is_file()]

    def known(self, request: Request) -> Configured | None:
        return self._answers.get(self.completed(request))

    def ask(self, request: Request) -> Configured:
        request = self.completed(request)
        if request not in self._answers:
            try:
                configured = self.backend.configured(request)
            except (Unavailable, OSError) as error:
                configured = Configured(stop=ConfigureError(Note("", 0, str(error)), "machine", says_way_out=True))
            if request.arch == names.DEFAULT_ARCH and _looks_for_a_gpu(configured, request.toolkit.platform):
                configured = replace_in(configured, edges=(), stop=WANTS_A_GPU)
            edges = tuple(self._edges.setdefault(edge, edge) for edge in configured.edges)  # most of them recur
            self._answers[request] = replace_in(configured, edges=edges)
        return self._answers[request]

    def each(self, ask: Callable[[T], Configured], items: Sequence[T], events: Events, what: str) -> list[Configured]:
        answers: list[Configured] = []
        pool = ThreadPoolExecutor(self.toolbox.processes.jobs)
        try:
            for future in [pool.submit(ask, item) for item in items]:
                events.status(f"asking {self.backend.title} about {what}: {len(answers)} of {len(items)}")
                answers.append(future.result())
        except BaseException:
            self.toolbox.processes.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return answers

    def turn_on(self, request: Request) -> None:
        """Find the option or preset without which the project builds no code for this vendor."""
        family = request.toolkit.platform
        if family in self.switched:
            return
        plain, extras = self.ask(request), self._without_extras(request)
        if extras:
            request = replace(request, options=(*request.options, *extras.items()))
            plain = self.ask(request)
        # hipcc compiles all C++ as GPU code, so that alone does not show that the back end is on.
        is_on = bool(gpu_edges(plain, family))
        chosen: tuple[dict[str, str], str] | None = None
        for options, title in self._ways_on(plain, family, is_on) if not is_on or family == "rocm" else ():
            tried = self.ask(replace(request, options=(*request.options, *options.items())))
            if gpu_edges(tried, family) and tried.edges != plain.edges:
                chosen = options, title
                break
            if tried.stop and not plain.stop and not chosen and not title:
                chosen = options, title  # what keeps the back end from configuring is what the user must hear of
        self.switched[family] = extras | (chosen[0] if chosen else {})
        if chosen:
            said = ", ".join(f"{name}={value}" for name, value in chosen[0].items())
            self.notes.append(f"the {family} back end is turned on with {chosen[1]}{said}")

    def _without_extras(self, request: Request) -> dict[str, str]:
        """The options that leave tests or other parts out, if it is those that need what this machine lacks."""
        plain = self.ask(request)
        if not plain.stop or plain.stop.blame != "machine":
            return {}
        switches = [option for option in plain.options if option.name not in self.taken and len(option.values) == 2]
        off = {o.name: o.values[1] for o in switches if _EXTRA.search(o.name) and _OFF.fullmatch(o.values[1])}
        only = [
            {o.name: o.values[1]} for o in switches if o.name.upper().endswith("_ONLY") and _OFF.fullmatch(o.values[0])
        ]

        def works(extras: dict[str, str]) -> bool:
            return bool(self.ask(replace(request, options=(*request.options, *extras.items()))).edges)

        for extras in filter(None, [off, *only[:_MOST_TRIED]]):
            if works(extras):
                for name in list(extras)[:_MOST_TRIED]:  # examples often need nothing that tests do
                    fewer = {other: value for other, value in extras.items() if other != name}
                    extras = fewer if fewer and works(fewer) else extras
                said = ", ".join(f"{name}={value}" for name, value in extras.items())
                self.unchecked.append(Unchecked(f"what {said} leaves out", why_stopped(self.backend, plain.stop)))
                return extras
        return {}

    def _ways_on(self, plain: Configured, family: str, is_on: bool) -> Iterator[tuple[dict[str, str], str]]:
        other = next(name for name in _VENDOR_WORDS if name != family)
        options = [option for option in plain.options if chooses_vendor(option)]
        if any(option.name in self.taken for option in options):
            return
        others_off = {
            option.name: option.values[1]
            for option in options
            if _names_vendor(option.name, other) and not _names_vendor(option.name, family)
            if len(option.values) == 2 and _OFF.fullmatch(option.values[1])
        }
        ways = []
        for option in sorted(options, key=lambda option: ("GPU" in option.name.upper(), len(option.name))):
            is_off = _names_vendor(option.name, family) and _OFF.fullmatch(option.values[0])
            values = [value for value in option.values[1:] if is_off or _names_vendor(value, family)]
            ways += [{option.name: value} for value in values[:1]]
        together = [{name: value for way in ways[::-1] for name, value in way.items()}] * (len(ways) > 1)
        yield from ((others_off | way, "") for way in [*ways[:_MOST_TRIED], *together])
        presets = sorted(plain.presets, key=lambda name: not re.search(f"(?i){_VENDOR_WORDS[family]}", name))
        for name in presets[:_MOST_TRIED] if not is_on else ():
            if way := {key: value for key, value in plain.presets[name].items() if key not in self.taken}:
                yield way, f"the preset {name}: "

    def route_arch(self, request: Request) -> bool:
        """Find the project's variable for architectures, if it ignores the usual one. True if `arch` gets through."""
        family, wanted = request.toolkit.platform, frozenset(names.arch_members(request.arch))
        plain = self.ask(request)
        if not wanted or not arch_lists(plain) or wanted in arch_lists(plain):
            return True
        if family in self._arch_options:
            return False
        self._arch_options[family] = None
        tested = [name for name, places in (plain.reads or {}).items() if places]
        variables = [
            name
            for name in dict.fromkeys(
                [*(option.name for option in plain.options if "ON" not in option.values), *tested]
            )
            if ARCH_VARIABLE.fullmatch(name)
            and name.isupper()
            and not name.startswith("CMAKE_")
            and name not in self.taken
        ]
        for name in variables[:_MOST_TRIED]:
            for spell in (names.number, names.dotted, str) if family == "cuda" else (str,):
                self._arch_options[family] = name, spell
                if wanted in arch_lists(self.ask(request)):
                    self.notes.append(f"the architecture is given as {name}")
                    return True
        self._arch_options[family] = None
        return False


def _looks_for_a_gpu(configured: Configured, family: str) -> bool:
    commands = {edge.argv for edge in configured.edges if edge.source and edge.argv[0] == GPU_COMPILER}
    if any(re.search(r"(?:arch|code)\w*[= ]native\b", " ".join(argv)) for argv in commands):
        return True
    return family == "rocm" and bool(commands) and not arch_lists(configured)
