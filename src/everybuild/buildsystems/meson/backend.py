"""The Meson back end. Custom targets may run any program, so Ninja really runs, with the stand-ins that Make gets."""

import json
import os
import re
import shlex
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.attempt import ScriptAnswer, ScriptAttempt
from everybuild.buildsystems.backend import NETWORK, Configured, ConfigureError, Public, Request
from everybuild.buildsystems.conventions import MISSING_DEPENDENCY
from everybuild.buildsystems.environment import BUILD_FILES
from everybuild.buildsystems.make.standins import DECIDED, IN_RECIPE, StandIns, home_variables, recorded_calls
from everybuild.buildsystems.make.watched import WatchedRun
from everybuild.buildsystems.meson.options import OPTION_FILES, options_of, places_tested
from everybuild.buildsystems.public import of_gpu_library
from everybuild.buildsystems.pyproject import meson_arguments
from everybuild.buildsystems.recorded import adjusted, commands
from everybuild.buildsystems.scripts import Scripts, installed_state
from everybuild.model import Note
from everybuild.model.places import TOOLKIT, in_project
from everybuild.settings import Settings
from everybuild.space import ToolchainId
from everybuild.store import key_of
from everybuild.toolchains.libraries import DRIVER
from everybuild.toolchains.services import Services

_FILE = "meson.build"
_BUILD = "_everybuild"
"""Beside meson.build, since build files reach their sources by `..` from there."""
_ERROR = re.compile(r"(?m)^(?:(.+?):(\d+):\d+: )?ERROR: (.*(?:\n.+)*)")
_FAILED = re.compile(r"(?m)^FAILED: (?:\[code=\d+\] )?(\S+).*\n.*\n((?:(?!FAILED: |ninja: |\[\d+/\d+\]).*\n)*)")
_STATED = re.compile(r"Problem encountered: |Assert failed: ")


def detect(root: Path) -> bool:
    return (root / _FILE).is_file()


class Meson:
    """The back end for a project with a meson.build."""

    title, has_arch_variable, list_separator = "Meson", False, ","

    def __init__(self, services: Services, settings: Settings, stack: ExitStack, folder: str = "") -> None:
        self.services, self.toolbox, self.build = services, services.toolbox, settings.build
        self.folder, self.file = folder, os.path.join(folder, _FILE)
        self.scripts = Scripts(services, settings, stack, BUILD_FILES, DECIDED)
        names = (name for name, _ in services.checkout.listing if os.path.basename(name) in (_FILE, *OPTION_FILES))
        own = [name for name in names if name.startswith(os.path.join(folder, "")) and "subprojects/" not in name]
        self._texts = {name: (services.root / name).read_text(errors="replace") for name in own}
        files = [name for name in (os.path.join(folder, name) for name in OPTION_FILES) if name in self._texts]
        self._options = {each.name: each for name in files[:1] for each in options_of(name, self._texts[name])}
        self._own_axes = {axis.setting for axis in settings.axes}
        self._stand_ins: dict[ToolchainId, StandIns] = {}
        self._recordings: dict[str, ScriptAnswer[list[str]]] = {}
        self._guard = threading.Lock()

    def configured(self, request: Request) -> Configured:
        configured, toolchain = self._recording(request).configured, self.toolbox.toolchain(request.toolkit)
        edges = adjusted(configured.edges, request, toolchain, self.build.link_flags)
        return replace(configured, edges=edges, public=of_gpu_library(self.services.checkout, configured.public))

    def arguments(self, request: Request) -> list[str]:
        """Meson refuses an option that it does not know, such as one of another build in the project."""
        known = ((name, value) for name, value in request.options if name in self._options or name in self._own_axes)
        return [f"-D{name}={value.replace(';', ',')}" for name, value in sorted(known)]

    def _setup(self, request: Request) -> list[str]:
        given = [*meson_arguments(self.services.root / self.folder), *self.build.configure_args]
        may_download = not request.is_trial and not self.scripts.sandbox.offline
        return [
            "setup",
            _BUILD,
            *([] if may_download else ["--wrap-mode=nodownload"]),
            *given,
            *self.arguments(request),
        ]

    def _recording(self, request: Request) -> ScriptAnswer[list[str]]:
        """Its details are the files that Ninja generated."""
        toolkit, toolbox = request.toolkit, self.toolbox
        with self._guard:
            programs = [toolbox.program("meson"), toolbox.program("ninja")]
            if toolkit not in self._stand_ins:
                toolbox.provide(toolkit, [DRIVER])
                self._stand_ins[toolkit] = StandIns(self.scripts.new_directory(), toolbox, toolkit)
        toolchain = toolbox.toolchain(toolkit)
        key = key_of(
            meson=(self.folder, self.arguments(request), self.build.configure_args),
            pyproject=meson_arguments(self.services.root / self.folder),
            toolchain=toolbox.identities.of_toolchain(toolchain),
            tools=toolbox.identities.stamp([*programs, toolchain.cxx], env := toolbox.env(toolchain)),
            env=sorted(env.items()),
        )

        def record(attempt: ScriptAttempt) -> ScriptAnswer[list[str]]:
            run = WatchedRun(self.services, toolkit, self._stand_ins[toolkit], attempt, self.folder, {})
            return self._answer(run, programs, self._setup(request))

        with self.scripts.store.exclusive(key):
            if key not in self._recordings:
                self._recordings[key] = self.scripts.cached(
                    key, ScriptAnswer[list[str]], lambda: self.scripts.attempt(record), lambda _: installed_state()
                )
            return self._recordings[key]

    def _answer(self, run: WatchedRun, programs: Sequence[str], setup: Sequence[str]) -> ScriptAnswer[list[str]]:
        meson, ninja = programs
        done, files, made = run.run([meson, *setup], NINJA=ninja), dict[str, Path](), list[str]()
        if done.code:
            configured = Configured(stop=self._stop(run.plain(done.text)))
        else:
            before = run.copy.written()
            done = run.run([ninja, "-C", _BUILD, "-k0", "-j1"], lists=False, **{IN_RECIPE: "1"})
            files = run.generated()
            made = [os.path.relpath(path, run.cwd / _BUILD) for name, path in files.items() if name not in before]
            configured = run.edges(_failed(done.text), files, len(recorded_calls(run.log)))
            configured = replace(configured, public=self._installed(run))
        configured = replace(
            configured,
            options=tuple(self._options.values()),
            reads=places_tested(self._texts),
            read_patterns=(".*",),  # Meson has options of its own, and a name may be computed
            build_files=tuple(self._texts),
        )
        return run.attempt.answer(
            configured,
            made,
            run.places,
            read=[*run.attempt.used(), *self._texts],
            variables=(),
            runs_git=any(re.search(r"\bgit\b|vcs_tag", text) for text in self._texts.values()),
            in_source=files,
            in_build={},
        )

    def _installed(self, run: WatchedRun) -> Public:
        """The files and directories that go to an include directory."""
        installed = json.loads((run.cwd / _BUILD / "meson-info/intro-installed.json").read_bytes())
        paths = (run.places.conceal_path(path) for path, to in installed.items() if "include" in to.split("/"))
        starts = tuple(f"{name}/" for name in map(in_project, paths) if name)
        return Public(tuple(name for name, _ in self.services.checkout.listing if f"{name}/".startswith(starts)))

    def _stop(self, said: str) -> ConfigureError:
        if not (found := _ERROR.search(said)):
            return ConfigureError(Note("", 0, " ".join(said.split())[-300:]), "machine")
        file, text = os.path.normpath(os.path.join(self.folder, found[1] or "")), " ".join(found[3].split())[:400]
        at = Note(*((file, int(found[2])) if file in self._texts else ("", 0)), _STATED.sub("", text))
        if re.search(r"(?i)download", text):
            return ConfigureError(at, "machine", "Run `meson subprojects download`", missing=NETWORK)
        if not at.file or MISSING_DEPENDENCY.search(text) or re.search(r"(?i)compiler|dependency|program", text):
            return ConfigureError(at, "machine")
        return ConfigureError(at, "requirement" if _STATED.match(text) else "project")

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        answer = self._recording(request)
        lines, copy = self.scripts.copy_commands(answer.configured)
        homes = list(home_variables(request.toolkit.platform, TOOLKIT).items())[:2]
        inside = ["env", "-C", os.path.join(copy, self.folder), *(f"{name}={home}" for name, home in homes)]
        lines.append([*inside, self.toolbox.program("meson"), *self._setup(request)])
        if target and answer.details:
            making = (
                f'for file in {shlex.join(answer.details)}; do "$0" -C {_BUILD} "$file"; done >/dev/null 2>&1; true'
            )
            lines.append([*inside, "sh", "-c", making, self.toolbox.program("ninja")])
        return lines + commands(configured.edges, copy)


def _failed(said: str) -> Mapping[str, str]:
    last = {name: " ".join(output.split())[-300:] for name, output in _FAILED.findall(said)}
    failed = {name: f"its command failed, so what needs it is unchecked: {why}" for name, why in last.items()}
    refused = re.search(r"(?m)^ninja: error: (.*)", said)
    return failed | ({"ninja": refused[1]} if refused else {})
