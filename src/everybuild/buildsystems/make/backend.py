"""Record the build once for each toolkit and set of options, unless the cache has seen it with the same files."""

import os
import shlex
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.attempt import ScriptAnswer
from everybuild.buildsystems.backend import Configured, Request
from everybuild.buildsystems.environment import BUILD_FILES
from everybuild.buildsystems.gpu import is_gpu
from everybuild.buildsystems.make import autotools
from everybuild.buildsystems.make.recording import Recorder, Recording
from everybuild.buildsystems.make.standins import DECIDED, home_variables
from everybuild.buildsystems.recorded import adjusted, commands
from everybuild.buildsystems.scripts import Scripts, installed_state
from everybuild.model.places import PROJECT, TOOLKIT
from everybuild.settings import Settings
from everybuild.space import ToolchainId
from everybuild.store import key_of
from everybuild.toolchains.libraries import DRIVER
from everybuild.toolchains.services import Services

_TURN_ON = "name the goal or switch for that in [build] configure-args, or leave this toolkit out"


def _build_file(root: Path) -> str | None:
    return autotools.configure_file(root) or autotools.makefile_in(root)


def detect(root: Path) -> bool:
    return _build_file(root) is not None


class Make:
    """The back end for a project with a Makefile or a configure script."""

    has_arch_variable, list_separator = False, " "

    def __init__(self, services: Services, settings: Settings, stack: ExitStack, folder: str = "") -> None:
        self.services, self.toolbox, self.store = services, services.toolbox, services.store
        self.build, self.folder = settings.build, folder
        self.scripts = Scripts(services, settings, stack, BUILD_FILES, DECIDED)
        self.recorder = Recorder(self.scripts, settings, folder)
        self.title = "autotools" if self.recorder.configures else "Make"
        self.file = os.path.join(folder, _build_file(services.root / folder) or "Makefile")
        self._recordings: dict[str, ScriptAnswer[Recording]] = {}
        self._guard = threading.Lock()
        self._ready: set[ToolchainId] = set()

    def configured(self, request: Request) -> Configured:
        configured = self._for(request).configured
        toolchain = self.toolbox.toolchain(request.toolkit)
        is_off = not configured.stop and not any(map(is_gpu, configured.edges))
        if is_off and (configured.skipped or not request.options):  # else an option has turned the GPU code off
            cause = "".join(f" ({name}: {why})" for name, why in list(configured.skipped.items())[:1])
            why = f"it compiles nothing with {toolchain.vendor.compiler_name}{cause}: {_TURN_ON}"
            return replace(configured, edges=(), skipped={self.file: why})
        return replace(configured, edges=adjusted(configured.edges, request, toolchain, self.build.link_flags))

    def _for(self, request: Request) -> ScriptAnswer[Recording]:
        """The recording for a request. Options that have their defaults are left unset, so that they share one."""
        plain = self._recording(request.toolkit, {})
        known = {option.name: option for option in plain.configured.options}
        defaults = {name: option.values[0] for name, option in known.items() if not option.must_be_set}
        options = {name: value for name, value in sorted(request.options) if value != defaults.get(name, "")}
        # One option may move another's default, so with any changed, all are given.
        given = {name: value for name, value in sorted(request.options) if value or name in options}
        return self._recording(request.toolkit, given) if options else plain

    def _recording(self, toolkit: ToolchainId, options: Mapping[str, str]) -> ScriptAnswer[Recording]:
        with self._guard:
            if toolkit not in self._ready:
                if self.recorder.configures:  # such scripts link with the driver to see whether there is a toolkit
                    self.toolbox.provide(toolkit, [DRIVER])
                self.toolbox.home(toolkit)
                self._ready.add(toolkit)
        toolchain = self.toolbox.toolchain(toolkit)
        env = self.toolbox.env(toolchain)
        key = key_of(
            make=list(options.items()),
            args=self.build.configure_args,
            toolchain=self.toolbox.identities.of_toolchain(toolchain),
            tools=self.toolbox.identities.stamp(["make", "autoconf", "automake", "libtoolize", toolchain.cxx], env),
            env=sorted(env.items()),
            root=(self.services.root.name, self.folder),
        )
        with self.store.exclusive(key):
            if key not in self._recordings:
                self._recordings[key] = self.scripts.cached(
                    key,
                    ScriptAnswer[Recording],
                    lambda: self.recorder.record(toolkit, options),
                    state=lambda _: installed_state(),
                )
        return self._recordings[key]

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        answer, edges = self._for(request), configured.edges
        if target and not answer.configured.tree:
            return commands(edges)
        recording, family = answer.details, request.toolkit.platform
        lines, copy = self.scripts.copy_commands(answer.configured)
        env = [f"{name}={home}" for name, home in list(home_variables(family, TOOLKIT).items())[:2]]
        make = ["make", "-s", *recording.make]
        bootstrap = autotools.bootstrap_command(self.services.root / self.folder)
        steps = [bootstrap, [*recording.configure]] if recording.configure else []
        if recording.made:  # if make does not know the files by these names, all is built
            files = " && ".join(
                f'"$@" -C {shlex.join([self._inside(directory), *names])}'
                for directory, names in recording.made.items()
            )
            made = [os.path.join(directory, name) for directory, names in recording.made.items() for name in names]
            # Make would take the user's own for up to date.
            if stale := [name for name in made if self.scripts.is_copied(answer.configured, name)]:
                steps.append(["rm", "-f", *map(self._inside, stale)])
            steps.append(["sh", "-c", f'({files} || "$@" -ik -o install) >/dev/null 2>&1; true', "sh", *make])
        elif not target:
            steps.append([*make, "-n"])
        inside = ["env", "-C", os.path.normpath(os.path.join(copy, self.folder)), *env]
        lines += [[*inside, *(word.replace(PROJECT, copy) for word in step)] for step in steps if step]
        return lines + commands(edges, copy)

    def _inside(self, name: str) -> str:
        return os.path.relpath(f"/{name}", f"/{self.folder}") if self.folder else name

    def arguments(self, request: Request) -> list[str]:
        given = (item for item in request.options if item[1])
        return [autotools.argument(*item) if autotools.is_switch(item[0]) else "=".join(item) for item in given]
