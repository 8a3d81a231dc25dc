"""Run one configure, unless the cache has seen it with the same files."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.attempt import ScriptAnswer, ScriptAttempt
from everybuild.buildsystems.backend import NETWORK, SUBMODULES, Configured, ConfigureError, Request
from everybuild.buildsystems.cmake.consumer import adding_consumer
from everybuild.buildsystems.cmake.custom import gpu_calls
from everybuild.buildsystems.cmake.linters import emptying_linters, has_linter_targets
from everybuild.buildsystems.cmake.presets import presets_of
from everybuild.buildsystems.cmake.reply import CMakeReply, ask_for_reply, cmake_inputs
from everybuild.buildsystems.cmake.seeds import Detection, Seeds
from everybuild.buildsystems.cmake.stops import (
    cmake_wanted,
    may_answer,
    needs_network,
    of_a_package,
    policy_wanted,
    stop_of,
)
from everybuild.buildsystems.cmake.trace import DISCONNECTED, Trace, read_trace
from everybuild.buildsystems.recorded import read_calls
from everybuild.buildsystems.scripts import Scripts
from everybuild.errors import Unavailable
from everybuild.model import Note
from everybuild.model.places import BUILD, PROJECT, TOOLKIT, Places
from everybuild.space import ToolchainId
from everybuild.store import Finished, key_of
from everybuild.store.files import signature
from everybuild.toolchains.rocm import AMD_LAYOUT

_INSTALL_DIRECTORIES = ("include", "lib", "bin")
_BOOKKEEPING = re.compile(
    r"(?:^|/)(?:\.cmake|\.git|\.ninja_\w+|CMakeCache\.txt|compile_commands\.json|[^/]*\.(?:ninja|cmake|log|rsp))(?:/|$)"
    r"|(?:^|/)CMakeFiles/(?![^/]+\.dir/)"
)
_DISCONNECT = f"-D{DISCONNECTED}:BOOL=TRUE"
_LARGEST_FILE = 1 << 30
_RECENT_CMAKE = (3, 31)


class Configurer:
    """Runs CMake for a project, and changes to a newer CMake if the project needs one."""

    def __init__(self, scripts: Scripts, folder: str, gives_home: bool) -> None:
        """`gives_home`: the usual variables name the toolkit's directory."""
        self.folder, self.gives_home = folder, gives_home
        self.scripts, self.services, self.toolbox = scripts, scripts.services, scripts.toolbox
        self.cmake, self.ninja = self.toolbox.program("cmake"), self.toolbox.program("ninja")
        self.extra_args: list[str] = []
        """What CMake 4 needs to accept a project that was written for a much older one."""
        self._has_worked = self._downloads = False
        self._same_with_newer_cmake: set[ConfigureError] = set()
        self._seeds = Seeds(scripts.new_directory)
        self._presets = presets_of(scripts, self.cmake, folder)

    def configured(self, request: Request, variables: Mapping[str, str], args: Sequence[str]) -> Configured:
        cmake = self.cmake
        configured = self._cached(cmake, request, variables, [*args, *self.extra_args])
        if (stop := configured.stop) and (minimum := policy_wanted(stop)):
            self.extra_args = [f"-DCMAKE_POLICY_VERSION_MINIMUM={minimum}"]
            configured = self._cached(cmake, request, variables, [*args, *self.extra_args])
        if (stop := configured.stop) and not self._has_worked and stop not in self._same_with_newer_cmake:
            wanted = cmake_wanted(stop) or (_RECENT_CMAKE if _newer_cmake_may_help(stop, request.toolkit) else ())
            if wanted and (newer := self._newer(wanted, needed=bool(cmake_wanted(stop)))) != cmake:
                again = self._cached(newer, request, variables, [*args, *self.extra_args])
                gets_further = not again.stop or (stop.missing and again.stop.missing not in ("", stop.missing))
                if gets_further or cmake_wanted(stop):
                    configured, self.cmake, self._presets = again, newer, presets_of(self.scripts, newer, self.folder)
                else:
                    self._same_with_newer_cmake.add(stop)
        self._has_worked |= not configured.stop
        return replace(configured, presets=self._presets)

    def homes(self, toolkit: ToolchainId) -> dict[str, str]:
        homes = dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), TOOLKIT)
        if toolkit.platform == "rocm":  # a distribution's hipcc works only with its own directory as HIP_PATH
            has_layout = AMD_LAYOUT in self.services.tool_places(toolkit).paths
            homes = {"ROCM_PATH": AMD_LAYOUT if has_layout else TOOLKIT, "HIP_PATH": TOOLKIT}
        return homes if self.gives_home else {}

    def _newer(self, version: tuple[int, ...], needed: bool) -> str:
        try:
            return self.toolbox.cmake(version)
        except Unavailable:
            if needed:
                raise
            return self.cmake

    def _cached(self, cmake: str, request: Request, variables: Mapping[str, str], args: Sequence[str]) -> Configured:
        if re.search("[\ud800-\udfff]", str(self.services.root)):
            raise Unavailable("CMake answers in UTF-8, and the project's path is not UTF-8: rename its directories")
        toolchain = self.toolbox.toolchain(request.toolkit)
        env, places = self.toolbox.env(toolchain, request.linker), self.services.tool_places(request.toolkit)
        env |= {name: places.expand(home) for name, home in self.homes(request.toolkit).items()}
        if os.path.isdir(stubs := f"{toolchain.installation.libraries}/stubs"):  # a machine with a GPU has the driver
            env["CMAKE_LIBRARY_PATH"] = os.pathsep.join(
                filter(None, [self.scripts.env.get("CMAKE_LIBRARY_PATH"), stubs])
            )
        host = key_of(
            folder=self.folder,
            tools=[self.toolbox.identities.of_tool(tool, env) for tool in (cmake, toolchain.cxx)],
            args=tuple(args),
            # ROCm's compiler may be the host's too.
            rocm=toolchain.vendor.family == "rocm" and request.toolkit,
        )
        identity = self.toolbox.identities.of_toolchain(toolchain)
        toolkit = key_of(toolchain=identity, path=env["PATH"], packages=toolchain.packages)
        words = [cmake, *(f"-D{name}={value}" for name, value in variables.items()), *args]
        detection = Detection.of(variables, host, toolkit)

        def configure() -> ScriptAnswer[Trace]:
            is_connected = self._downloads or any(DISCONNECTED in word for word in args)
            answer = self._run(words if is_connected else [*words, _DISCONNECT], request.toolkit, env, detection)
            if answer.details.downloads and not is_connected:
                is_allowed = not request.is_trial and not self.scripts.sandbox.offline
                if not (hosts := answer.details.hosts) or (is_allowed and any(map(may_answer, hosts))):
                    self._downloads = True
                    answer = self._run(words, request.toolkit, env, detection)
            return answer

        answer = self.scripts.cached(
            key_of(configure=sorted(variables.items()), host=host, toolkit=toolkit),
            ScriptAnswer[Trace],
            configure,
            state=lambda trace: self._state(trace, places, env),
            lasts=lambda stop: bool(cmake_wanted(stop) or policy_wanted(stop)),
        )
        self._downloads |= answer.details.downloads and not answer.configured.stop and not self.scripts.sandbox.offline
        return answer.configured

    @cached_property
    def _has_linters(self) -> bool:
        return has_linter_targets(self.services.checkout)

    @cached_property
    def _contents(self) -> str:
        paths = (self.services.root / name for name, _ in self.services.checkout.listing)
        return self.toolbox.files.identity(str(path) for path in paths if not path.is_dir())

    def _state(self, trace: Trace, places: Places, env: Mapping[str, str]) -> str:
        looked = list(map(places.expand, trace.looked))
        searched = {**self.scripts.env, **env}.get("CMAKE_PREFIX_PATH", "").split(":")
        prefixes = ["/usr", "/usr/local", *looked, *filter(None, searched)]
        return key_of(
            contents=trace.reads_anything and self._contents,
            installed=[signature(f"{prefix}/{directory}") for prefix in prefixes for directory in _INSTALL_DIRECTORIES],
            looked=list(map(_listing, looked)),
        )

    def _run(
        self, words: Sequence[str], toolkit: ToolchainId, env: dict[str, str], detection: Detection, fresh: bool = False
    ) -> ScriptAnswer[Trace]:
        seed = None if fresh else self._seeds.nearest(detection)

        def configure(attempt: ScriptAttempt) -> ScriptAnswer[Trace] | None:
            """None if the seed may have changed the result."""
            top = attempt.directory / "build"
            build, places = top / self.folder, self.services.tool_places(toolkit).also(attempt.places.paths)
            if seed:
                seed.copy_to(build)
            answer = self._configure(attempt, words, toolkit, places.also({BUILD: str(top)}), env)
            stop = answer.configured.stop
            if seed and (seed.misleads(answer.details) or (stop and stop.blame == "project")):
                return None
            self._seeds.learn(detection, seed, build, answer.details, answer.configured)
            return answer

        return self.scripts.attempt(configure) or self._run(words, toolkit, env, detection, fresh=True)

    def _configure(
        self, attempt: ScriptAttempt, words: Sequence[str], toolkit: ToolchainId, places: Places, env: dict[str, str]
    ) -> ScriptAnswer[Trace]:
        build, trace_file = Path(places.paths[BUILD], self.folder), attempt.directory / "trace"
        ask_for_reply(build)
        if self.folder:  # its commands run there, so the directory must be among the generated files
            (build / ".keep").touch()
        tracing = ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={trace_file}"]
        argv = [words[0], "-GNinja", f"-DCMAKE_MAKE_PROGRAM={self.ninja}", f"-S./{self.folder}", f"-B{build}", *tracing]
        argv += [emptying_linters(attempt.directory)] if self._has_linters else []
        argv += adding_consumer(words, attempt.directory)
        done = _within_limit(attempt, [*argv, *map(places.expand, words[1:])], env, trace_file)
        watched = cmake_inputs(build, attempt.copy.root / self.folder)
        trace, configured = read_trace(trace_file, places, watched, str(attempt.directory), self.folder)

        def custom(lines: Iterable[Sequence[str]]) -> Configured:
            def run(argv: Sequence[str], cwd: str) -> None:
                attempt.run(argv, env, Path(cwd), lists=True)

            calls = [call for line in lines for call in gpu_calls(line, build, run)]
            return read_calls(calls, self.toolbox.toolchain(toolkit), places.conceal)

        def ninja(*words: str) -> str:
            done = attempt.run([self.ninja, *words], env, build, lists="-t" in words)
            if done.code:
                raise Unavailable(f"ninja cannot read what CMake generated: {done.stderr.strip()}")
            return done.stdout.decode(errors="replace")

        if trace.downloads and words[-1] == _DISCONNECT:
            stop = needs_network(Note("", 0, f"it downloads from {', '.join(trace.hosts)}"))
            configured = replace(configured, stop=stop)
        elif done.code:
            configured = replace(configured, stop=of_a_package(stop_of(done.stderr, places, self.folder), build))
        else:
            reply, ran_commands = CMakeReply(build, places.conceal).read(ninja, custom, attempt.checkout.is_own)
            skipped = {name: attempt.explained(why) for name, why in reply.skipped.items()}
            configured = replace(configured, edges=reply.edges, skipped=skipped, generated=reply.generated)
            trace = replace(trace, reads_anything=trace.reads_anything or ran_commands)
        return attempt.answer(
            replace(configured, writes_to_source=not attempt.copy.is_intact()),
            replace(trace, files=(), environment=()),
            places,
            read=[places.expand(file.removeprefix(f"{PROJECT}/")) for file in trace.files],
            variables=trace.environment,
            runs_git=trace.runs_git,
            in_source=attempt.copy.written(),
            in_build=_generated(Path(places.paths[BUILD])),
        )


def _within_limit(attempt: ScriptAttempt, argv: Sequence[str], env: Mapping[str, str], trace: Path) -> Finished:
    """Runs CMake with a limit on file size. A loop over a file's contents would fill the disk with the trace."""
    try:
        return attempt.run(["sh", "-c", f'ulimit -f {_LARGEST_FILE // 512} 2>/dev/null; exec "$@"', "sh", *argv], env)
    except Unavailable:
        if trace.exists() and trace.stat().st_size >= _LARGEST_FILE:
            size = f"{_LARGEST_FILE >> 20:,} MB"
            raise Unavailable(f"its trace passed {size}: configure by hand, and use --build-system compdb") from None
        raise


def _generated(build: Path) -> dict[str, Path]:
    made = (
        Path(directory, name) for directory, directories, names in os.walk(build) for name in (*names, *directories)
    )
    named = {str(path.relative_to(build)): path for path in made if path.is_file() or path.is_symlink()}
    return {name: path for name, path in named.items() if not _BOOKKEEPING.search(name)}


def _newer_cmake_may_help(stop: ConfigureError, toolkit: ToolchainId) -> bool:
    """Projects often need a newer CMake than they say, and older ones do not find Thrust and CUB in CUDA 13."""
    is_recent = toolkit.platform == "cuda" and toolkit.version >= (13,)
    may_miss_package = is_recent and stop.missing not in (NETWORK, SUBMODULES)
    return stop.blame in ("project", "machine") and (not stop.missing or may_miss_package)


def _listing(path: str) -> object:
    return sorted(os.listdir(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else os.path.exists(path)
