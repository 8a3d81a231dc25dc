"""Several builds of one project, asked as if they were one."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from everybuild.buildsystems.backend import Backend, Configured, Public, Request, why_stopped
from everybuild.buildsystems.gpu import source_name
from everybuild.buildsystems.systems import SYSTEMS
from everybuild.settings import Settings
from everybuild.store.trees import joined_trees
from everybuild.toolchains.services import Services


class Build(NamedTuple):
    """A build system, and the directory in which its main file lies."""

    system: str
    folder: str = ""
    vendors: frozenset[str] = frozenset({"cuda", "rocm"})
    """Those for which it has code. It is never given another vendor's compiler."""
    is_entered: bool = False
    """A build further up may include it."""


class Builds(tuple[Build, ...]):
    """The builds that are checked together."""

    @property
    def system(self) -> str:
        return self[0].system

    def backend(self, services: Services, settings: Settings, stack: ExitStack) -> Backend:
        parts = {build: SYSTEMS[build.system].backend(services, settings, stack, build.folder) for build in self}
        return _Several(parts, services) if self[-1].folder else parts[self[0]]


class _Several:
    def __init__(self, parts: Mapping[Build, Backend], services: Services) -> None:
        self._parts, self._store, first = parts, services.store, next(iter(parts.values()))
        self.title = " and ".join(dict.fromkeys(backend.title for backend in parts.values()))
        self.file, self.list_separator = first.file, first.list_separator
        self.has_arch_variable = any(backend.has_arch_variable for backend in parts.values())
        self._owners: dict[str, Backend] = {}

    def _for(self, request: Request) -> dict[Build, Backend]:
        return {build: own for build, own in self._parts.items() if request.toolkit.platform in build.vendors}

    def configured(self, request: Request) -> Configured:
        parts, answers, sources = self._for(request), list[Configured](), set[str]()
        for build, backend in parts.items():
            if any(source.startswith(f"{build.folder}/") for source in sources):
                continue  # it is a part of an earlier one, and may not work alone
            answer = backend.configured(request)
            if answer.stop and (not build.folder or len(parts) == 1):
                return answer
            if stop := answer.stop:
                skipped = {} if stop.blame == "requirement" else {backend.file: why_stopped(backend.title, stop)}
                answer = replace(answer, skipped=skipped)
            answers.append(answer)
            sources.update(map(source_name, answer.edges))
            self._owners |= dict.fromkeys((edge.name for edge in answer.edges), backend)
        if answers and all(answer.stop for answer in answers):
            return replace(self._joined(answers), stop=answers[0].stop, skipped={})
        return self._joined(answers)

    def _joined(self, answers: Sequence[Configured]) -> Configured:
        reads: dict[str, tuple[str, ...]] = {}
        for name, places in (item for answer in answers for item in (answer.reads or {}).items()):
            reads[name] = (*reads.get(name, ()), *places)
        options = {option.name: option for answer in reversed(answers) for option in answer.options}
        return Configured(
            edges=tuple(edge for answer in answers for edge in answer.edges),
            tree=joined_trees(self._store, [answer.tree for answer in answers if answer.tree]),
            skipped={name: why for answer in answers for name, why in answer.skipped.items()},
            generated=tuple(path for answer in answers for path in answer.generated),
            options=tuple(options.values()),
            reads=None if any(answer.reads is None for answer in answers) else reads,
            read_patterns=tuple(dict.fromkeys(pattern for answer in answers for pattern in answer.read_patterns)),
            arch_variables={name: text for answer in answers for name, text in answer.arch_variables.items()},
            presets={name: preset for answer in answers for name, preset in answer.presets.items()},
            build_files=tuple(dict.fromkeys(file for answer in answers for file in answer.build_files)),
            writes_to_source=any(answer.writes_to_source for answer in answers),
            neighbours={name: writes for answer in answers for name, writes in answer.neighbours.items()},
            packages={name: found for answer in answers for name, found in answer.packages.items()},
            public=Public(
                tuple(header for answer in answers for header in answer.public.headers),
                is_header_only=all(answer.public.is_header_only for answer in answers if answer.public.headers),
            ),
            denied=tuple(path for answer in answers for path in answer.denied),
        )

    def _first(self, request: Request) -> Backend:
        return next(iter((self._for(request) or self._parts).values()))

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        return self._owners.get(target or "", self._first(request)).script(request, configured, target)

    def arguments(self, request: Request) -> list[str]:
        return self._first(request).arguments(request)
