"""Run setup.py once, unless the cache has seen it with the same files and the same Python."""

import json
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from everybuild.buildsystems.attempt import ScriptAnswer, ScriptAttempt
from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.recorded import read_calls
from everybuild.buildsystems.scripts import Scripts
from everybuild.buildsystems.torch.reading import SetupLog, calls_of, delegation, point_at_source, stop_of
from everybuild.buildsystems.torch.releases import OWN_STD
from everybuild.buildsystems.torch.switches import options_of
from everybuild.errors import Unavailable
from everybuild.model.places import BUILD, Places
from everybuild.space import ToolchainId, names
from everybuild.store import key_of
from everybuild.store.files import signature
from everybuild.toolchains import Toolchain
from everybuild.toolchains.supply import TORCH

_RECORDER = str(Path(__file__).with_name("recorder.py"))
_FETCHED = "torch-2.9"
_FETCHED_PACKAGES = ("pytorch 2.9.* cpu_generic*", "python=3.12", "setuptools", "wheel", "packaging", "psutil")
_STEADY = {"PYTHONHASHSEED": "0", "LC_ALL": "C.UTF-8", "PYTHONUNBUFFERED": "1", "TORCH_DONT_CHECK_COMPILER_ABI": "1"}
_NO_INPUT = re.compile(r"\.egg-info|__pycache__|(?:^|/)\.(?:git|eggs|ninja_\w+)(?:/|$)|\.(?:pyi?|ninja|o|so)$")
ARCH_READ = "<arch>"
"""In `Configured.reads`: setup.py looks at the architectures itself."""
VERSION_READ = "<version>"
"""Likewise for torch's version."""
_USUAL = {"cuda": "sm_80", "rocm": "gfx90a"}
"""The GPU of the machine on which a project without a list of its own is built."""
_HOMES = {"cuda": ("CUDA_HOME", "CUDA_PATH"), "rocm": ("ROCM_HOME", "ROCM_PATH")}
_LISTS = {"cuda": "TORCH_CUDA_ARCH_LIST", "rocm": "PYTORCH_ROCM_ARCH"}
DECIDED = "|".join([*_HOMES["cuda"], *_HOMES["rocm"], *_LISTS.values(), "CC", "CXX", "PYTORCH_NVCC"])
"""What the user's shell must not pass on, since the configuration decides it."""


class _Device(NamedTuple):
    """The GPU and the toolkit that torch is told about."""

    order: dict[str, object]
    """For the recorder."""
    env: dict[str, str]


def usual_arch(toolchain: Toolchain) -> str:
    usual = _USUAL[toolchain.vendor.family]
    return usual if toolchain.supports(usual) else toolchain.installation.archs[-1]


def device_of(toolchain: Toolchain, arch: str, home: str) -> _Device:
    family, members = toolchain.vendor.family, names.arch_members(arch)
    first = members[0] if members else usual_arch(toolchain)
    env = dict.fromkeys(_HOMES[family], home)
    if members:
        env[_LISTS[family]] = ";".join(member if family == "rocm" else names.dotted(member) for member in members)
    major, minor, *_ = map(int, names.arch_rank(usual_arch(toolchain) if first == names.SPIRV else first)[1])
    order: dict[str, object] = {
        "family": family,
        "version": ".".join(map(str, toolchain.installation.key.version)) + (".0" if family == "rocm" else ""),
        "home": home,
        "arch": first,
        "arch_is_chosen": bool(members),
        "capability": (major, minor >> 4) if family == "rocm" else divmod(major, 10),
    }
    return _Device(order, env)


class Recordings:
    """The runs of a project's setup.py, one for each toolkit, architecture and set of options."""

    def __init__(self, scripts: Scripts, file: str, python: str, may_fetch: bool) -> None:
        """`may_fetch`: if this Python has no torch, one that has it is installed."""
        self.file, self._may_fetch, self._guard = file, may_fetch, threading.Lock()
        self.scripts, self.services, self.python, self.toolbox = scripts, scripts.services, python, scripts.toolbox
        self._known: dict[str, Configured] = {}

    def recorded(self, toolkit: ToolchainId, arch: str, options: Mapping[str, str]) -> Configured:
        """setup.py is told that torch has the release that `toolkit` names."""
        python, configured = self.python, self._recorded(toolkit, arch, options)
        if not (self._may_fetch and configured.stop and configured.stop.missing == "torch"):
            return configured
        with self._guard:
            self.python = self.toolbox.installer.executable(_FETCHED, "python3", _FETCHED_PACKAGES)
        return configured if self.python == python else self._recorded(toolkit, arch, options)

    def _recorded(self, toolkit: ToolchainId, arch: str, options: Mapping[str, str]) -> Configured:
        home = self.toolbox.home(toolkit)
        toolchain = self.toolbox.toolchain(toolkit)
        device = device_of(toolchain, arch, str(home))
        env = self.toolbox.env(toolchain) | device.env | dict(options) | _STEADY
        env["PATH"] += os.pathsep + os.path.dirname(self.toolbox.program("ninja"))
        key = key_of(
            setup_py=(self.file, self.python, arch, sorted(options.items()), toolkit.releases),
            toolchain=self.toolbox.identities.of_toolchain(toolchain),
            path=env["PATH"],
        )
        unset = [name for name, value in options.items() if not value]

        def record() -> ScriptAnswer[list[str]]:
            return self.scripts.attempt(lambda attempt: self._run(attempt, toolkit, device, env, unset))

        with self.scripts.store.exclusive(key):
            if key not in self._known:
                answer = self.scripts.cached(key, ScriptAnswer[list[str]], record, lambda dirs: [*map(signature, dirs)])
                self._known[key] = answer.configured
            return self._known[key]

    def _run(
        self, attempt: ScriptAttempt, toolkit: ToolchainId, device: _Device, env: Mapping[str, str], unset: list[str]
    ) -> ScriptAnswer[list[str]]:
        """Runs the recorder. The answer's details are the paths that change when a Python package is installed."""
        build, written = attempt.directory / "build", attempt.directory / "log"
        order = {**device.order, "build": str(build), "unset": unset, "file": self.file, "own_std": OWN_STD}
        order["release"] = dict(toolkit.releases).get(TORCH, "")
        done = attempt.run([self.python, _RECORDER, json.dumps(order), str(written)], env)
        try:
            log = msgspec.json.decode(written.read_bytes(), type=SetupLog)
        except (OSError, msgspec.DecodeError):
            said = " ".join(done.stderr.split())[-300:] or f"exit code {done.code}"
            raise Unavailable(
                f"{self.python} could not run setup.py ({said}): name a Python with torch as `python` under [build]"
            ) from None
        if log.failure:
            attempt.note_denials(log.failure.text)
        places = self.services.tool_places(toolkit).also({**attempt.places.paths, BUILD: str(build)})
        configured = self._read(log, done.stderr, toolkit, attempt, places)
        in_build = {str(path.relative_to(build)): path for path in build.rglob("*") if path.is_file()}
        files = (name for name, _ in self.services.checkout.listing if os.path.isfile(self.services.root / name))
        return attempt.answer(
            configured,
            [self.python, log.torch, *log.search_path],
            places,
            read=[*(files if log.reads_anything else ()), *log.opened, self.file, ".python-version"],
            variables=log.environment,
            runs_git=log.runs_git,
            in_source={name: path for name, path in attempt.copy.written().items() if not _NO_INPUT.search(name)},
            in_build={name: path for name, path in in_build.items() if not _NO_INPUT.search(name)},
        )

    def _read(
        self, log: SetupLog, printed: str, toolkit: ToolchainId, attempt: ScriptAttempt, places: Places
    ) -> Configured:
        tool_places, build, root = self.services.tool_places(toolkit), places.paths[BUILD], attempt.copy.root

        def conceal(text: str) -> str:
            return tool_places.conceal(places.conceal(text))

        reads: dict[str, tuple[str, ...]] = {ARCH_READ: ()} if log.reads_arch else {}
        reads |= {VERSION_READ: ()} if log.reads_version else {}
        for name, file, line, _ in dict.fromkeys(log.reads):
            reads[name] = (*reads.get(name, ()), f"{file}:{line}")
        free = [read for read in log.reads if read.name not in self.toolbox.project_env]
        known = Configured(
            options=options_of(self.services.root, free, attempt.inherited),
            reads=reads,
            packages={TORCH: (log.version, log.torch)} if log.torch else {},
            build_files=tuple(dict.fromkeys([self.file, *(read.file for read in log.reads)])),
        )
        if log.failure and not (log.delegated and log.calls):
            return replace(known, stop=stop_of(log, log.failure, self.python, printed, conceal))
        # The object of a source with an absolute name lies at that name below the build directory.
        calls = calls_of(log, lambda word: word.replace(f"{build}/temp{root}", f"{build}/temp"))
        made = read_calls(calls, self.toolbox.toolchain(toolkit), conceal)
        skipped = made.skipped | ({self.file: delegation(log.delegated[2])} if log.delegated else {})
        for hipified, source in log.hipified.items():
            point_at_source(attempt.copy, hipified, source)
        return replace(known, edges=made.edges, skipped=skipped)
