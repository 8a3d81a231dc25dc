"""Run one configure, unless the cache has seen it with the same files."""

import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.model.places import BUILD, PROJECT, Places
from everybuild.projects.backend import Configured, Request, Stop
from everybuild.projects.cmake.downloads import DISCONNECTED, may_answer, without_network
from everybuild.projects.cmake.linters import emptying_linters, has_linter_targets
from everybuild.projects.cmake.presets import presets_of
from everybuild.projects.cmake.records import Trace, Traced
from everybuild.projects.cmake.reply import ask_for_reply, cmake_inputs, read_reply
from everybuild.projects.cmake.seeds import Detection, Seeds
from everybuild.projects.cmake.stops import cmake_wanted, stop_of
from everybuild.projects.cmake.trace import read_trace
from everybuild.projects.mirror import Mirror
from everybuild.store import Finished, key_of
from everybuild.store.files import signature
from everybuild.store.folders import entries
from everybuild.store.trees import IN_SOURCE, add_tree, is_whole
from everybuild.toolchains.records import version_of
from everybuild.toolchains.site import Site

_READ_BY_CMAKE = re.compile(
    r"PATH|CMAKE_\w+|CC|CXX|(C|CXX|CUDA|HIP|LD)FLAGS|CUDA\w*|ROCM_\w+|PKG_CONFIG\w*|\w+_(ROOT|DIR)"
)
_INSTALL_FOLDERS = ("include", "lib", "bin")
_BOOKKEEPING = re.compile(
    r"(?:^|/)(?:\.cmake|\.git|\.ninja_\w+|CMakeCache\.txt|compile_commands\.json|[^/]*\.(?:ninja|cmake|log|rsp))(?:/|$)"
    r"|(?:^|/)CMakeFiles/(?![^/]+\.dir/)"
)
_DISCONNECT = f"-D{DISCONNECTED}:BOOL=TRUE"
_VERSIONS_KEPT = 4
_LARGEST_FILE = 1 << 30
_RECENT_CMAKE = (3, 31)


class _Entry(Struct, frozen=True):
    traced: Traced
    state: str


class Configurer:
    def __init__(self, site: Site, stack: ExitStack) -> None:
        self.site, self.toolbox, self.store = site, site.toolbox, site.toolbox.files.store
        self.cmake, self.ninja = self.toolbox.program("cmake"), self.toolbox.program("ninja")
        self._stack, self._guard = stack, threading.Lock()
        self._has_worked = self._downloads = False
        self._whatever_the_cmake: set[Stop] = set()
        self._idle: list[Mirror] = []
        self._seeds = Seeds(self._new_folder)
        self._presets = presets_of(site, self.cmake)

    def configured(self, request: Request, variables: Mapping[str, str], args: Sequence[str]) -> Configured:
        cmake = self.cmake
        configured = self._cached(cmake, request, variables, args)
        if (stop := configured.stop) and not self._has_worked and stop not in self._whatever_the_cmake:
            wanted = cmake_wanted(stop) or (_RECENT_CMAKE if _may_be_cmakes(stop, request.toolkit) else ())
            if wanted and (newer := self._newer(wanted, needed=bool(cmake_wanted(stop)))) != cmake:
                again = self._cached(newer, request, variables, args)
                gets_further = not again.stop or (stop.way_out and again.stop.way_out not in ("", stop.way_out))
                if gets_further or cmake_wanted(stop):
                    configured, self.cmake, self._presets = again, newer, presets_of(self.site, newer)
                else:
                    self._whatever_the_cmake.add(stop)
        self._has_worked |= not configured.stop
        return replace(configured, presets=self._presets)

    def _newer(self, version: tuple[int, ...], needed: bool) -> str:
        try:
            return self.toolbox.cmake(version)
        except Unavailable:
            if needed:
                raise
            return self.cmake

    def _cached(self, cmake: str, request: Request, variables: Mapping[str, str], args: Sequence[str]) -> Configured:
        if re.search("[\ud800-\udfff]", str(self.site.root)):
            raise Unavailable("CMake answers in UTF-8, and the project's path is not UTF-8: rename its folders")
        toolchain = self.toolbox.toolchain(request.toolkit)
        env = dict(os.environ) | self.toolbox.env(toolchain, request.linker)
        host = key_of(
            tools=[self.toolbox.identities.of_tool(tool, env) for tool in (cmake, toolchain.cxx)],
            env=sorted(item for item in os.environ.items() if _READ_BY_CMAKE.fullmatch(item[0])),
            tool_env=sorted(self.toolbox.tool_env.items()),
            args=tuple(args),
            # ROCm's compiler may be the host's too.
            rocm=toolchain.vendor.family == "rocm" and request.toolkit,
        )
        toolkit = key_of(toolchain=self.toolbox.identities.of_toolchain(toolchain), path=env["PATH"])
        key = key_of(configure=sorted(variables.items()), host=host, toolkit=toolkit)
        places = self.site.tool_places(request.toolkit)
        known = self.store.get("results", key, list[_Entry]) or []
        fitting = (entry.traced for entry in known if entry.state == self._state(entry.traced.trace, places, env))
        traced = next((traced for traced in fitting if is_whole(self.store, traced.configured.tree)), None)
        if traced:
            self._downloads |= traced.trace.downloads
            return traced.configured
        words = [cmake, *(f"-D{name}={value}" for name, value in variables.items()), *args]
        detection = Detection.of(variables, host, toolkit)
        is_connected = self._downloads or any(DISCONNECTED in word for word in args)
        traced = self._run([*words, *[_DISCONNECT] * (not is_connected)], places, env, detection)
        if traced.trace.downloads and not is_connected:
            if (hosts := traced.trace.hosts) and (request.is_trial or not any(map(may_answer, hosts))):
                return traced.configured
            self._downloads = True
            traced = self._run(words, places, env, detection)
        stop = traced.configured.stop
        # What the machine lacks may be installed anywhere, so only a search that is known to be complete is kept.
        if not stop or stop.blame != "machine" or cmake_wanted(stop):
            entry = _Entry(traced, self._state(traced.trace, places, env))
            self.store.put("results", key, [entry, *known[: _VERSIONS_KEPT - 1]])
        return traced.configured

    @cached_property
    def _names(self) -> list[str]:
        """Globs and `if(EXISTS …)` depend on which files there are."""
        listed = entries(self.site.root, self.store.home)
        return [name for name, entered in listed if entered or not (self.site.root / name).is_dir()]

    @cached_property
    def _has_linters(self) -> bool:
        files = (self.site.root / name for name in self._names if name.endswith(("CMakeLists.txt", ".cmake")))
        return has_linter_targets(file.read_text("latin-1") for file in files if file.is_file())

    @cached_property
    def _contents(self) -> str:
        return self.toolbox.files.identity(str(self.site.root / name) for name in self._names)

    @cached_property
    def _head(self) -> str:
        try:
            return self.toolbox.processes.run(["git", "rev-parse", "HEAD"], cwd=self.site.root, env=os.environ).text
        except Unavailable:
            return ""

    def _state(self, trace: Trace, places: Places, env: Mapping[str, str]) -> str:
        prefixes = ["/usr", "/usr/local", *trace.looked, *filter(None, env.get("CMAKE_PREFIX_PATH", "").split(":"))]
        return key_of(
            files=self.toolbox.files.identity(map(places.expand, trace.files)),
            names=self._names,
            contents=trace.reads_anything and self._contents,
            head=trace.runs_git and self._head,
            env=[env.get(name) for name in trace.environment],
            installed=[signature(f"{prefix}/{folder}") for prefix in prefixes for folder in _INSTALL_FOLDERS],
            looked=[_listing(path) for path in trace.looked],
        )

    def _new_folder(self) -> Path:
        with self._guard:
            return self._stack.enter_context(self.store.scratch())

    @contextmanager
    def _mirror(self) -> Iterator[Mirror]:
        with self._guard:
            mirror = self._idle.pop() if self._idle else None
        mirror = mirror or Mirror(self.site.root, self._new_folder(), self.store.home)
        yield mirror
        if mirror.is_intact():
            self._idle.append(mirror)
        else:
            shutil.rmtree(mirror.prefix, ignore_errors=True)

    def _run(
        self, words: Sequence[str], tool_places: Places, env: dict[str, str], detection: Detection, fresh: bool = False
    ) -> Traced:
        seed = None if fresh else self._seeds.nearest(detection)
        with self._mirror() as mirror, self.store.scratch() as folder:
            build = folder / "build"
            if seed:
                seed.sow(build)
            ask_for_reply(build)
            places = tool_places.also({PROJECT: str(mirror.root), BUILD: str(build)})
            tracing = ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={folder / 'trace'}"]
            argv = [words[0], "-GNinja", f"-DCMAKE_MAKE_PROGRAM={self.ninja}", "-S", ".", "-B", str(build), *tracing]
            argv += [emptying_linters(folder)] if self._has_linters else []
            env = env | {"TMPDIR": str(folder), "PWD": str(mirror.root)}
            done = self._within_limit([*argv, *map(places.expand, words[1:])], mirror.root, env, folder / "trace")
            traced = read_trace(folder / "trace", places, cmake_inputs(build, mirror.root))
            files, looked = (
                tuple(path.removeprefix(str(mirror.prefix)) or "/" for path in paths if str(folder) not in path)
                for paths in (traced.trace.files, traced.trace.looked)
            )
            looked = tuple(path for path in looked if not self.site.root.is_relative_to(path))
            traced = replace(traced, trace=replace(traced.trace, files=files, looked=looked))
            if traced.trace.downloads and words[-1] == _DISCONNECT:
                traced = replace(
                    traced, configured=replace(traced.configured, stop=without_network(traced.trace.hosts))
                )
            elif done.code:
                traced = replace(traced, configured=replace(traced.configured, stop=stop_of(done.stderr, places)))
            else:
                traced = self._read(traced, mirror, places, env)
            stop = traced.configured.stop
            is_sound = not seed or not (seed.misleads(traced.trace) or (stop and stop.blame == "project"))
            if is_sound:
                self._seeds.learn(detection, seed, build, traced)
        return traced if is_sound else self._run(words, tool_places, env, detection, fresh=True)

    def _within_limit(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], trace: Path) -> Finished:
        """A loop over a file's contents writes them to the trace at each turn, and would fill the disk."""
        limited = ["sh", "-c", f'ulimit -f {_LARGEST_FILE // 512} 2>/dev/null; exec "$@"', "sh", *argv]
        try:
            return self.toolbox.processes.run(limited, cwd=cwd, env=env)
        except Unavailable:
            if trace.exists() and trace.stat().st_size >= _LARGEST_FILE:
                size = f"{_LARGEST_FILE >> 20:,} MB"
                raise Unavailable(
                    f"its trace passed {size}: configure by hand, and use --build-system compdb"
                ) from None
            raise

    def _read(self, traced: Traced, mirror: Mirror, places: Places, env: Mapping[str, str]) -> Traced:
        build = Path(places.paths[BUILD])

        def ninja(*words: str) -> str:
            done = self.toolbox.processes.run([self.ninja, *words], cwd=build, env=env)
            if done.code:
                raise Unavailable(f"ninja cannot read what CMake generated: {done.stderr.strip()}")
            return done.stdout.decode(errors="replace")

        reply = read_reply(build, places, lambda word: places.conceal(word).replace(str(mirror.prefix), ""), ninja)
        files = {f"{IN_SOURCE}/{name}": path for name, path in mirror.written().items()}
        writes_to_source = bool(files)
        for folder, folders, names in os.walk(build):
            made = {os.path.relpath(f"{folder}/{name}", build): Path(folder, name) for name in (*names, *folders)}
            kept = {name: path for name, path in made.items() if path.is_file() or path.is_symlink()}
            files |= {name: path for name, path in kept.items() if not _BOOKKEEPING.search(name)}
        configured = replace(
            traced.configured,
            edges=tuple(reply.edges),
            tree=add_tree(self.store, files, places),
            skipped=reply.skipped,
            generated=tuple(reply.generated),
            writes_to_source=writes_to_source,
        )
        reads_anything = traced.trace.reads_anything or reply.ran_commands
        return Traced(replace(traced.trace, reads_anything=reads_anything), configured)


def _may_be_cmakes(stop: Stop, toolkit: str) -> bool:
    """Projects often need a newer CMake than they say they do. And older ones miss where CUDA 13 has Thrust and CUB."""
    is_recent = toolkit.startswith("cuda") and version_of(toolkit.partition("/")[0]) >= (13,)
    return stop.blame in ("project", "machine") and (not stop.way_out or (is_recent and "Install" in stop.way_out))


def _listing(path: str) -> object:
    return sorted(os.listdir(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else os.path.exists(path)
