"""The files that are sent to workers, and jobs with their paths rewritten to find those files."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.model import Command, Job
from everybuild.model.places import PROJECT, TOOLKIT, Places
from everybuild.preprocessor import Preprocessed
from everybuild.run.cluster.messages import CLIENT, Manifest, Order, Terms
from everybuild.run.inputs import Observer, named_files
from everybuild.store import digest_of, key_of
from everybuild.toolchains.flags import PreprocessorFlags
from everybuild.toolchains.libraries import installable, package_of
from everybuild.toolchains.services import Services

_SYSTEM_DIRECTORY = re.compile(r"/usr(/local)?/include(/\w+-linux-\w+|/c\+\+/.*)?/?|.*/lib(64)?/(gcc|clang)/.*")
"""Directories in which a worker's compiler must find the worker's own headers."""
_INCLUDE_VARIABLE = re.compile(r"CPATH|\w+_INCLUDE_PATH")
_OF_THE_MACHINE = re.compile(r"\w*(PATH|PREFIX|HOME)|NIX_\w+")


class Snapshot:
    """The files that translation units read or mention, and that their commands name. No other file is sent."""

    def __init__(self, services: Services, preprocessed: Preprocessed, run: str) -> None:
        self.preprocessed, self.services, self.toolbox = preprocessed, services, services.toolbox
        self.store, self.root = services.store, services.root
        self._portable = cache(self._for_workers)
        self._commands = {case.command for target in preprocessed.project.targets.values() for case in target.cases}
        named = {path for command in self._commands for path in _outside_paths(command)}
        self._outside = tuple(f"{path}/" for path in (*named, *self.toolbox.dependencies.supplied.values()))
        self._ours = (f"{self.store.home}/", f"{self.toolbox.installer.home}/")
        toolkits = {command.toolkit for command in self._commands}
        self._system = ("/usr/", *(f"{self.services.tool_places(toolkit).paths[TOOLKIT]}/" for toolkit in toolkits))
        read = {path: file.path for path, file in preprocessed.library.by_path.items()}
        manifest = self._manifest({path: real for path, real in read.items() if self._is_sent(path, real)})
        kept = sorted(set(read.values()) - manifest.files.keys())
        packages = [package_of(os.path.basename(path), "cuda") or "" for path in kept]
        self.terms = Terms(
            run=run,
            manifest=self.store.add_blob(msgspec.msgpack.encode(manifest)),
            env=self._env(),
            libraries=installable([*packages, *(name for names in self.toolbox.provided.values() for name in names)]),
            offline=self.toolbox.installer.offline,
            sandbox=services.processes.sandbox.enabled,
            forget=self.store.forgets,
            timeout=services.processes.timeout,
            linking=bool(preprocessed.project.links),
        )
        self.blobs = [self.terms.manifest, *manifest.files.values()]
        others = self.toolbox.files.identity(path for path in kept if not path.startswith(f"{self.store.home}/trees/"))
        self.key = key_of(manifest=self.terms.manifest, others=others, env=sorted(self.toolbox.tool_env.items()))
        """A cache key that changes with any file that any unit reads."""

    def _is_sent(self, path: str, real: str) -> bool:
        if f"{path}/".startswith(self._outside):
            return True
        is_system = real.startswith(self._system) and not real.startswith(f"{self.root}/")
        return not is_system and not real.startswith(self._ours)

    def _manifest(self, paths: dict[str, str]) -> Manifest:
        observer = Observer(self.toolbox.files)
        names = {name for argv in {command.argv for command in self._commands} for name in named_files(argv)}
        for real in set(paths.values()):
            mentioned, embedded = observer.mentioned(real, self.toolbox.files.digest(real))
            names.update(map(os.path.basename, (*mentioned, *embedded)))
        unknown = any(unit_source.problem for unit_source in self.preprocessed.unit_sources.values())
        listed = [(f"{self.root}/{name}", entered) for name, entered in self.services.checkout.listing]
        named = (path for path, _ in listed if (unknown or os.path.basename(path) in names) and os.path.isfile(path))
        paths = {path: os.path.realpath(path) for path in named} | paths
        files = {}
        for real in sorted(set(paths.values())):
            with suppress(OSError):  # the job that needs it will say so
                data = Path(real).read_bytes()
                files[real] = digest if self.store.has_blob(digest := digest_of(data)) else self.store.add_blob(data)
        links = {p: real for p, real in sorted(paths.items()) if p != real and not p.startswith(f"{self.store.home}/")}
        return Manifest(str(self.root), files, links, [str(self.root), *(path for path, entered in listed if entered)])

    def _env(self) -> dict[str, str]:
        env = {name: value for name, value in self.toolbox.tool_env.items() if not is_of_the_machine(name)}
        for name in filter(_INCLUDE_VARIABLE.fullmatch, env):
            env[name] = os.pathsep.join(_on_worker(path) for path in env[name].split(os.pathsep))
        return env

    def order(self, job: Job) -> Order:
        if job.command.toolkit.copy:
            raise Unavailable(
                "two toolkits have this version, so workers cannot tell them apart: run without --cluster"
            )
        command, expected = self._portable(job.command)
        source = job.source and (CLIENT + job.source if os.path.isabs(job.source) else job.source)
        return Order(self.terms, replace(job, command=command, source=source, inputs=()), expected)

    def _for_workers(self, command: Command) -> tuple[Command, tuple[str, ...]]:
        project, outside = Places({PROJECT: str(self.root)}), set(_outside_paths(command))
        argv = []
        for word in command.argv:
            before, slash, rest = word.partition("/")
            argv.append(before + _on_worker(slash + rest) if slash + rest in outside else project.conceal(word))
        tools = self.services.tool_places(command.toolkit)
        parts = (part for word in argv[1:] for part in re.split("[,=]", word) if part.startswith(("/", TOOLKIT)))
        expected = tuple(part for part in dict.fromkeys(parts) if os.path.isfile(tools.expand(part)))
        return replace(command, argv=tuple(argv), cwd=_on_worker(command.cwd)), expected


def is_of_the_machine(variable: str) -> bool:
    """Whether a worker keeps its own value of this environment variable."""
    return bool(_OF_THE_MACHINE.fullmatch(variable)) and not _INCLUDE_VARIABLE.fullmatch(variable)


def _on_worker(path: str) -> str:
    return CLIENT + path if os.path.isabs(path) and not _SYSTEM_DIRECTORY.fullmatch(path) else path


def _outside_paths(command: Command) -> list[str]:
    """The include directories and forced includes that a command names by absolute path."""
    flags = PreprocessorFlags.of(command.argv)
    paths = (path.removeprefix("=") for path in (*flags.folders, *flags.forced))
    return [path for path in paths if _on_worker(path) != path]
