"""Run setup.py once, unless the cache has seen it with the same files and the same Python."""

import json
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.model.places import BUILD, PROJECT
from everybuild.projects.backend import Configured
from everybuild.projects.mirror import Mirror
from everybuild.projects.recorded import read_calls
from everybuild.projects.torch.device import device_of
from everybuild.projects.torch.reading import calls_of, delegation, point_at_source, stop_of
from everybuild.projects.torch.records import Answer
from everybuild.projects.torch.switches import options_of
from everybuild.store import key_of
from everybuild.store.files import signature
from everybuild.store.folders import entries
from everybuild.store.trees import IN_SOURCE, add_tree, is_whole
from everybuild.toolchains.site import Site

_RECORDER = str(Path(__file__).with_name("recorder.py"))
_CHOOSES_PYTHON = re.compile(r"PATH|PYTHON\w+|PYENV_VERSION|VIRTUAL_ENV|CONDA_PREFIX")
_NO_INPUT = re.compile(r"\.egg-info|__pycache__|(?:^|/)\.(?:git|eggs|ninja_\w+)(?:/|$)|\.(?:pyi?|ninja|o|so)$")
_VERSIONS_KEPT = 4
ARCH_READ = "<arch>"
"""In `Configured.reads`: setup.py looks at the architectures itself."""


class _Entry(Struct, frozen=True):
    configured: Configured
    answer: Answer
    state: str


class Recordings:
    def __init__(self, site: Site, python: str) -> None:
        self.site, self.python, self.toolbox, self.store = site, python, site.toolbox, site.toolbox.files.store
        self._known: dict[str, Configured] = {}

    def recorded(self, toolkit: str, arch: str, options: Mapping[str, str]) -> Configured:
        home = self.toolbox.home(toolkit)
        toolchain = self.toolbox.toolchain(toolkit)
        device = device_of(toolchain, arch, str(home))
        inherited = {name: value for name, value in os.environ.items() if name not in device.unset}
        env = inherited | self.toolbox.env(toolchain) | device.env | dict(options)
        env = {name: value for name, value in env.items() if value or name not in options}
        env["PATH"] += os.pathsep + os.path.dirname(self.toolbox.program("ninja"))
        key = key_of(
            setup_py=(self.python, arch, sorted(options.items())),
            toolchain=self.toolbox.identities.of_toolchain(toolchain),
            env=sorted((name, value) for name, value in env.items() if _CHOOSES_PYTHON.fullmatch(name)),
            tool_env=sorted(self.toolbox.tool_env.items()),
        )
        with self.store.exclusive(key):
            if key not in self._known:
                stored = self.store.get("results", key, list[_Entry]) or []
                entry = next((entry for entry in stored if self._holds(entry, env)), None)
                if not entry:
                    entry = self._run(toolkit, device.order, env)
                    if not entry.configured.stop or entry.configured.stop.blame != "machine":
                        self.store.put("results", key, [entry, *stored[: _VERSIONS_KEPT - 1]])
                self._known[key] = entry.configured
            return self._known[key]

    def _holds(self, entry: _Entry, env: Mapping[str, str]) -> bool:
        return is_whole(self.store, entry.configured.tree) and entry.state == self._state(entry.answer, env)

    @cached_property
    def _names(self) -> list[str]:
        """Globs depend on which files there are."""
        return [name for name, _ in entries(self.site.root, self.store.home) if not _NO_INPUT.search(f"{name}/")]

    def _state(self, answer: Answer, env: Mapping[str, str]) -> str:
        read = [*(self._names if answer.reads_anything else ()), *answer.opened, "setup.py", ".python-version"]
        read += [".git/HEAD", ".git/logs/HEAD"] * answer.runs_git
        return key_of(
            files=self.toolbox.files.identity(str(self.site.root / name) for name in sorted(set(read))),
            names=self._names,
            env=[env.get(name) for name in sorted(set(answer.environment))],
            python=[signature(path) for path in (self.python, answer.torch, *answer.search_path)],
        )

    def _run(self, toolkit: str, order: Mapping[str, object], env: Mapping[str, str]) -> _Entry:
        with self.store.scratch() as prefix, self.store.scratch() as folder:
            mirror, build, written = (
                Mirror(self.site.root, prefix, self.store.home),
                folder / "build",
                folder / "answer",
            )
            own = {"TMPDIR": str(folder), "PWD": str(mirror.root), "PYTHONHASHSEED": "0", "LC_ALL": "C.UTF-8"}
            own |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "TORCH_DONT_CHECK_COMPILER_ABI": "1"}
            argv = [self.python, _RECORDER, json.dumps({**order, "build": str(build)}), str(written)]
            done = self.toolbox.processes.run(argv, cwd=mirror.root, env={**env, **own})
            try:
                answer = msgspec.json.decode(written.read_bytes(), type=Answer)
            except (OSError, msgspec.DecodeError):
                said = " ".join(done.stderr.split())[-300:] or f"exit code {done.code}"
                raise Unavailable(
                    f"{self.python} could not run setup.py ({said}): name a Python with torch as `python` under [build]"
                ) from None
            configured = self._read(answer, done.stderr, toolkit, mirror, build)
        answer = replace(answer, calls=(), reads=(), opened=tuple(dict.fromkeys(answer.opened)))
        return _Entry(configured, answer, self._state(answer, env))

    def _read(self, answer: Answer, printed: str, toolkit: str, mirror: Mirror, build: Path) -> Configured:
        tool_places = self.site.tool_places(toolkit)
        places = tool_places.also({PROJECT: str(mirror.root), BUILD: str(build)})

        def conceal(text: str) -> str:
            return tool_places.conceal(places.conceal(text).replace(str(mirror.prefix), ""))

        reads: dict[str, tuple[str, ...]] = {ARCH_READ: ()} if answer.reads_arch else {}
        for name, file, line, _ in dict.fromkeys(answer.reads):
            reads[name] = (*reads.get(name, ()), f"{file}:{line}")
        free = [read for read in answer.reads if read.name not in self.toolbox.project_env]
        known = Configured(
            options=options_of(self.site.root, free, os.environ),
            reads=reads,
            build_files=tuple(dict.fromkeys(["setup.py", *(read.file for read in answer.reads)])),
        )
        if answer.failure and not (answer.delegated and answer.calls):
            return replace(known, stop=stop_of(answer, answer.failure, self.python, printed, conceal))
        # The object of a source with an absolute name lies at that name below the build folder.
        calls = calls_of(answer, lambda word: word.replace(f"{build}/temp{mirror.root}", f"{build}/temp"))
        made = read_calls(calls, self.toolbox.toolchain(toolkit), conceal)
        skipped = made.skipped | ({"setup.py": delegation(answer.delegated[2])} if answer.delegated else {})
        for hipified, source in answer.hipified.items():
            point_at_source(mirror.root, hipified, source)
        in_source = {f"{IN_SOURCE}/{name}": path for name, path in mirror.written().items()}
        in_source = {name: path for name, path in in_source.items() if not _NO_INPUT.search(name)}
        in_build = {str(path.relative_to(build)): path for path in build.rglob("*") if path.is_file()}
        files = in_source | {name: path for name, path in in_build.items() if not _NO_INPUT.search(name)}
        tree = add_tree(self.store, files, places) if files else ""
        return replace(known, edges=made.edges, skipped=skipped, tree=tree, writes_to_source=bool(in_source))
