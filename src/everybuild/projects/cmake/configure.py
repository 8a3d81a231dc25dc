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
from everybuild.model import Note
from everybuild.model.places import BUILD, PROJECT, Places, in_project
from everybuild.projects.cmake.mirror import Mirror
from everybuild.projects.cmake.records import Configured, Trace
from everybuild.projects.cmake.reply import ask_for_reply, cmake_inputs, read_reply
from everybuild.projects.cmake.trace import read_trace
from everybuild.store import Damaged, key_of
from everybuild.store.files import signature
from everybuild.store.trees import IN_SOURCE, add_tree, entries, tree_files
from everybuild.toolchains.site import Site

_READ_BY_CMAKE = re.compile(
    r"PATH|CMAKE_\w+|CC|CXX|(C|CXX|CUDA|HIP|LD)FLAGS|CUDA\w*|ROCM_\w+|PKG_CONFIG\w*|\w+_(ROOT|DIR)"
)
_INSTALL_FOLDERS = ("include", "lib", "bin")
_BOOKKEEPING = re.compile(
    r"(?:^|/)(?:\.cmake|\.git|\.ninja_\w+|CMakeCache\.txt|compile_commands\.json|[^/]*\.(?:ninja|cmake|log|rsp))(?:/|$)"
    r"|(?:^|/)CMakeFiles/(?![^/]+\.dir/)"
)
_ERROR = re.compile(r"^CMake Error(?: at (.+?):(\d+)(?: \((\w+)\))?| in (.+?))?:\s*(.*?)(?=^\S|\Z)", re.M | re.S)
_DETECTED = re.compile(r"^CMAKE_(?:(?!MAKE_PROGRAM)\w+:FILEPATH|EXECUTABLE_FORMAT:INTERNAL|UNAME:INTERNAL)=.*\n", re.M)
_LACKING = re.compile(r"(?i)not (?:be )?found|NOTFOUND|(?:could|can) ?n[o']t (?:find|locate)(?! source)|submodule")
_PERHAPS_LACKING = re.compile(r"(?i)unable to|install|missing")
_VERSIONS_KEPT = 4


class _Entry(Struct, frozen=True):
    configured: Configured
    state: str


class Configurer:
    def __init__(self, site: Site, stack: ExitStack) -> None:
        self.site, self.toolbox, self.store = site, site.toolbox, site.toolbox.files.store
        self.cmake, self.ninja = self.toolbox.program("cmake"), self.toolbox.program("ninja")
        self._stack, self._guard = stack, threading.Lock()
        self._idle: list[Mirror] = []
        self._detections: dict[str, Path] = {}

    def configured(self, toolkit: str, linker: str, variables: Mapping[str, str], args: Sequence[str]) -> Configured:
        toolchain = self.toolbox.toolchain(toolkit)
        env = dict(os.environ) | self.toolbox.env(toolchain, linker)
        tools = key_of(
            toolchain=self.toolbox.toolchain_identity(toolchain),
            tools=[self.toolbox.identity(tool, env) for tool in (self.cmake, toolchain.cxx)],
            env=sorted((name, value) for name, value in env.items() if _READ_BY_CMAKE.fullmatch(name)),
            tool_env=sorted(self.toolbox.tool_env.items()),
            args=tuple(args),
        )
        key = key_of(configure=sorted(variables.items()), tools=tools)
        places = self.site.tool_places(toolkit)
        known = self.store.get("results", key, list[_Entry]) or []
        for entry in known:
            if entry.state == self._state(entry.configured.trace, places, env) and self._is_whole(entry.configured):
                return entry.configured
        # Detecting the compilers is most of a small project's configure, and only these bear on it.
        bearing = {name: value for name, value in variables.items() if name.startswith("CMAKE_")}
        bearing = {name: "" if name.endswith("ARCHITECTURES") else value for name, value in bearing.items()}
        detection = key_of(detection=sorted(bearing.items()), tools=tools)
        words = [*(f"-D{name}={value}" for name, value in variables.items()), *args]
        configured = self._run(words, places, env, detection)
        if not configured.error or is_projects_own(configured):
            entry = _Entry(configured, self._state(configured.trace, places, env))
            self.store.put("results", key, [entry, *known[: _VERSIONS_KEPT - 1]])
        return configured

    def _is_whole(self, configured: Configured) -> bool:
        try:
            for digest in tree_files(self.store, configured.tree).values() if configured.tree else ():
                self.store.blob(digest)
        except Damaged:
            return False
        return True

    @cached_property
    def _names(self) -> list[str]:
        """Globs and `if(EXISTS …)` depend on which files there are."""
        listed = entries(self.site.root, self.store.home)
        return [name for name, entered in listed if entered or not (self.site.root / name).is_dir()]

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

    def _run(self, words: Sequence[str], tool_places: Places, env: dict[str, str], detection: str | None) -> Configured:
        seed = self._detections.get(detection or "")
        with self._mirror() as mirror, self.store.scratch() as folder:
            build = folder / "build"
            if seed:
                shutil.copytree(seed, build)
            ask_for_reply(build)
            places = tool_places.also({PROJECT: str(mirror.root), BUILD: str(build)})
            tracing = ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={folder / 'trace'}"]
            argv = [self.cmake, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={self.ninja}", "-S", ".", "-B", str(build), *tracing]
            env = env | {"TMPDIR": str(folder), "PWD": str(mirror.root)}
            done = self.toolbox.processes.run([*argv, *map(places.expand, words)], cwd=mirror.root, env=env)
            trace = read_trace(
                folder / "trace", places, self._modules(folder / "trace"), cmake_inputs(build, mirror.root)
            )
            files, looked = (
                tuple(path.removeprefix(str(mirror.prefix)) or "/" for path in paths if str(folder) not in path)
                for paths in (trace.files, trace.looked)
            )
            trace = replace(
                trace, files=files, looked=tuple(path for path in looked if not self.site.root.is_relative_to(path))
            )
            configured = _failed(trace, done.stderr, places) if done.code else self._read(trace, mirror, places, env)
            if detection and not seed and not done.code and not trace.picks_compilers:
                self._detections[detection] = _detected_compilers(build, self._new_folder() / "seed")
        if seed and (configured.error or trace.picks_compilers):
            return self._run(words, tool_places, env, None)
        return configured

    @staticmethod
    def _modules(trace: Path) -> str:
        """CMake's own folder of modules."""
        with open(trace if trace.exists() else os.devnull, errors="replace") as lines:
            found = (re.search(r'"file":"([^"]*/Modules/)CMake\w+\.cmake"', line) for line in lines)
            return next((match[1] for match in found if match), "\0")

    def _read(self, trace: Trace, mirror: Mirror, places: Places, env: Mapping[str, str]) -> Configured:
        build = Path(places.paths[BUILD])

        def ninja(*tool: str) -> str:
            done = self.toolbox.processes.run([self.ninja, "-t", *tool], cwd=build, env=env)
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
        tree = add_tree(self.store, files, places)
        return Configured(trace, tuple(reply.edges), tree, reply.skipped, tuple(reply.generated), writes_to_source)


def _listing(path: str) -> object:
    return sorted(os.listdir(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else os.path.exists(path)


def _detected_compilers(build: Path, seed: Path) -> Path:
    """A build folder in which CMake finds its compilers detected, and nothing of the project's."""
    for folder in build.glob("CMakeFiles/[0-9]*.[0-9]*"):
        shutil.copytree(folder, seed / "CMakeFiles" / folder.name, ignore=shutil.ignore_patterns("CompilerId*"))
    tools = "".join(_DETECTED.findall((build / "CMakeCache.txt").read_text(errors="replace")))
    (seed / "CMakeCache.txt").write_text(f"{tools}CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL=1\n")
    return seed


def _failed(trace: Trace, said: str, places: Places) -> Configured:
    found = _ERROR.search(said)
    if not found:
        return Configured(trace, error=Note("", 0, " ".join(said.split())[-300:]))
    file = found[1] or found[4] or ""
    file = in_project(places.conceal_path(file)) or "" if os.path.isabs(file) else file
    text = " ".join(places.conceal(found[5]).replace(f"{PROJECT}/", "").split())[:400]
    return Configured(trace, error=Note(file, int(found[2] or 1), text), failed_command=found[3] or "")


def is_projects_own(configured: Configured, others_configure: bool = True) -> bool:
    """Whether a failed configure is the project's doing, and not something that this machine lacks."""
    if not configured.error or not configured.error.file:
        return False
    if re.match(
        r"find_|project|enable_language|cmake_|include|add_subdirectory|file|execute", configured.failed_command
    ):
        return False
    said = configured.error.note
    return not _LACKING.search(said) and (others_configure or not _PERHAPS_LACKING.search(said))
