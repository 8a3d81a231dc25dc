"""Configure and make the project once, in a copy and with stand-ins for its compilers."""

import os
import re
import shlex
import shutil
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from everybuild.model.places import PROJECT, TOOLKIT, Places
from everybuild.projects.backend import Configured, Option, Stop
from everybuild.projects.make import autotools, stops
from everybuild.projects.make.copy import CODE, MAKEFILE, OBJECT, Copy
from everybuild.projects.make.standins import LOG, StandIns, recorded_calls
from everybuild.projects.make.variables import options_of, places_tested
from everybuild.projects.recorded import read_calls
from everybuild.projects.recorded.calls import invocation
from everybuild.settings import Settings
from everybuild.store import Finished
from everybuild.store.folders import entries
from everybuild.store.trees import IN_SOURCE, add_tree
from everybuild.toolchains.site import Site

_AUTOTOOLS_INPUT = re.compile(r"(?:.*/)?(?:configure\.in|[^/]*\.(?:ac|am|m4|mk))")
_BOOKKEEPING = re.compile(
    r"(?:^|/)(?:\.deps/|autom4te\.cache/|\.dirstamp$|stamp-h\d*$|config\.(?:status|cache)$)"
    r"|(?:\.(?:in|am|m4|d|o|lo|a|la|lai|so[.\d]*|log|pc|cmake|sh|spec|pyc|ptx|cubin|fatbin)|~)$"
)
_NOT_FOR_BUILDING = ("install", "uninstall", "test", "tests", "check", "run", "bench", "benchmark")
_OWN_AUTOTOOLS = [f"{tool}=:" for tool in ("ACLOCAL", "AUTOCONF", "AUTOHEADER", "AUTOMAKE")]
_MOST_RETRIES = 8


class Recording(Struct, frozen=True):
    configured: Configured
    read: tuple[str, ...] = ()
    """The files that it rests on, from the project's root."""
    configure: tuple[str, ...] = ()
    """The command, if there was one."""
    make: tuple[str, ...] = ()
    """The arguments."""
    made: dict[str, list[str]] = {}
    """The files that make generated, by the nearest folder that has a makefile."""


@dataclass
class _Bootstrap:
    """What autoreconf or the project's script for it has done, which is the same for every configuration."""

    written: Mapping[str, Path] = field(default_factory=dict)
    read: Sequence[str] = ()
    stop: Stop | None = None


class Recorder:
    def __init__(self, site: Site, settings: Settings, stack: ExitStack) -> None:
        self.site, self.toolbox, self.store = site, site.toolbox, site.toolbox.files.store
        self.args, self.configures = settings.build.configure_args, autotools.configure_file(site.root)
        self.answers: dict[str, str] = {}
        """By toolkit: what autoconf need not test again."""
        self._stack, self._guard = stack, threading.Lock()
        self._stand_ins: dict[str, StandIns] = {}
        self._bootstrap: _Bootstrap | None = None

    @cached_property
    def names(self) -> list[str]:
        return [name for name, entered in entries(self.site.root, self.store.home) if not entered]

    def texts(self, names: Sequence[str]) -> dict[str, str]:
        paths = {name: self.site.root / name for name in sorted(names, key=lambda name: (name.count("/"), name))}
        return {name: path.read_text(errors="replace") for name, path in paths.items() if os.path.isfile(path)}

    @cached_property
    def inputs(self) -> dict[str, str]:
        """What the configure script is made from."""
        if not self.configures:
            return {}
        return self.texts([self.configures]) | self.texts(list(filter(_AUTOTOOLS_INPUT.fullmatch, self.names)))

    @cached_property
    def macros(self) -> set[str]:
        """The names in the sources that may be macros."""
        texts = self.texts([name for name in self.names if CODE.fullmatch(name) and "config.h" not in name])
        return {"NDEBUG"}.union(*(re.findall(r"\b_*[A-Z]\w+", text) for text in texts.values()))

    def record(self, toolkit: str, options: Mapping[str, str], env: Mapping[str, str]) -> Recording:
        with self._guard:
            if toolkit not in self._stand_ins:
                folder = self._stack.enter_context(self.store.scratch())
                self._stand_ins[toolkit] = StandIns(folder, self.toolbox, toolkit)
            self._bootstrap = bootstrap = self._bootstrap or self._bootstrapped(env)
        if bootstrap.stop:
            return Recording(Configured(stop=bootstrap.stop))
        with self.store.scratch() as folder:
            return _Run(self, toolkit, self._stand_ins[toolkit], bootstrap, folder, env).recording(options)

    def _bootstrapped(self, env: Mapping[str, str]) -> _Bootstrap:
        if not self.configures or not (command := autotools.bootstrap_command(self.site.root)):
            return _Bootstrap()
        folder = self._stack.enter_context(self.store.scratch())
        copy = Copy(self.site.root, folder / "copy", self.store.home)
        copy.prepare(str)
        env = {**env, **self.toolbox.env(), "NOCONFIGURE": "1", "PWD": str(copy.root), "TMPDIR": str(folder)}
        done = self.toolbox.processes.run(_through_shell(command), cwd=copy.root, env=env)
        if not (copy.root / "configure").is_file() or (done.code and not (copy.root / "config.log").exists()):
            return _Bootstrap(stop=stops.bootstrap_stop(done, " ".join(command)))
        return _Bootstrap({name: path for name, path in copy.written().items() if "autom4te" not in name}, copy.read())


def _through_shell(command: Sequence[str]) -> list[str]:
    """So that a script needs no #! line, and a missing program is an error like any other."""
    return ["sh", "-c", shlex.join(command)]


class _Run:
    def __init__(
        self,
        recorder: Recorder,
        toolkit: str,
        stand_ins: StandIns,
        bootstrap: _Bootstrap,
        folder: Path,
        env: Mapping[str, str],
    ) -> None:
        self.recorder, self.toolkit, self.stand_ins, self.bootstrap = recorder, toolkit, stand_ins, bootstrap
        self.folder, self.log = folder, folder / "log"
        self.copy = Copy(recorder.site.root, folder / "copy", recorder.store.home)
        self.copy.add(bootstrap.written)
        self.copy.prepare(stand_ins.redirected)
        self.places = Places({PROJECT: str(self.copy.root), TOOLKIT: str(stand_ins.home)})
        self.log.mkdir()
        (self.log / "start").touch()
        (folder / "tmp").mkdir()
        self.env = {
            **env,
            **stand_ins.env,
            LOG: str(self.log),
            "TMPDIR": str(folder / "tmp"),
            "PWD": str(self.copy.root),
        }

    def run(self, command: Sequence[str], **env: str) -> Finished:
        return self.recorder.toolbox.processes.run(_through_shell(command), cwd=self.copy.root, env=self.env | env)

    def conceal(self, text: str) -> str:
        text = self.places.conceal(text).replace(str(self.folder / "copy"), "")
        return self.recorder.site.tool_places(self.toolkit).conceal(text.replace(f"{self.stand_ins.tools}/", ""))

    def recording(self, options: Mapping[str, str]) -> Recording:
        recorder, command, switches, stop = self.recorder, list[str](), tuple[Option, ...](), None
        given = [*map(self.stand_ins.redirected, recorder.args)]
        words = [f"{name}={value}" for name, value in options.items() if not autotools.is_switch(name)]
        if recorder.configures:
            given += [autotools.argument(*item) for item in options.items() if autotools.is_switch(item[0])]
            command, switches, stop = self._configure(given)
        else:
            words[:0] = given
        before = self.copy.written()
        done = None if stop else self._make(words)
        read = [*self.bootstrap.read, *self.copy.read()]
        makefiles = recorder.texts([name for name in read if MAKEFILE.fullmatch(name)])
        makefiles |= recorder.texts(_included(makefiles))
        stop = stops.make_stop(done, makefiles) if done else stop
        files = {} if stop else self._generated()
        configured = self._edges(done, files) if done and not stop else Configured()
        if stop:
            stop = replace(stop, at=replace(stop.at, note=self._plain(stop.at.note)))
        variables = () if "AC_INIT" in "".join(recorder.inputs.values()) else options_of(makefiles)
        configured = replace(
            configured,
            stop=stop,
            options=switches + variables,
            reads=places_tested(makefiles, variables),
            read_patterns=(".*",),  # built-in rules, computed names and scripts may read any variable
            build_files=tuple(name for name in (*recorder.inputs, *makefiles) if not name.startswith("../")),
        )
        made = self._by_folder(name for name in files if name not in before and name not in self.bootstrap.written)
        command, words = ([self.conceal(word) for word in each] for each in (command, words))
        return Recording(configured, tuple(sorted({*read, *makefiles})), tuple(command), tuple(words), made)

    def _by_folder(self, names: Iterable[str]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for path in map(Path, names):
            folder = next((up for up in path.parents if autotools.makefile_in(self.copy.root / up)), Path())
            groups.setdefault(str(folder), []).append(str(path.relative_to(folder)))
        return groups

    def _plain(self, said: str) -> str:
        return self.conceal(said).replace(f"{PROJECT}/", "").replace(str(self.stand_ins.folder), "")

    def _configure(self, words: Sequence[str]) -> tuple[list[str], tuple[Option, ...], Stop | None]:
        recorder, script = self.recorder, autotools.runnable(self.copy.root, "configure")
        usage, text = self.run([*script, "--help"]).text, (self.copy.root / "configure").read_text(errors="replace")
        switches = tuple(autotools.switches(usage, text, recorder.inputs, lambda macro: macro in recorder.macros))
        family, home = self.stand_ins.vendor.family, str(self.stand_ins.home)
        command = [*script, *autotools.own_arguments(usage, family, home, words), *words]
        # Named in a site file, since projects write configure's arguments into their headers.
        cache, site_file = self.folder / "answers", self.folder / "site"
        site_file.write_text(f'test "$cache_file" != /dev/null || cache_file={cache}\n')
        for answers in dict.fromkeys([recorder.answers.get(self.toolkit, ""), ""]):
            cache.write_text(answers)
            done = self.run(command, CONFIG_SITE=f"{self.env.get('CONFIG_SITE', '')} {site_file}")
            stop = stops.configure_stop(done, recorder.inputs) if done.code else None
            if not stop or stop.blame == "requirement":
                break
        if not stop:
            autotools.hasten_libtool(self.copy.root / "libtool")
            shared = autotools.shared_answers(cache.read_text(errors="replace"), str(self.folder))
            recorder.answers.setdefault(self.toolkit, shared)
        return command, switches, stop

    def _make(self, words: list[str]) -> Finished:
        """The default goal, or `all` where that only prints help."""
        file = autotools.makefile_in(self.copy.root) or "Makefile"
        text = (self.copy.root / file).read_text(errors="replace") if (self.copy.root / file).is_file() else ""
        extra = self.folder / "extra.mk"
        muted = "".join(f"{goal}: private SHELL = true\n" for goal in _NOT_FOR_BUILDING if _only_acts(text, goal))
        extra.write_text(f"{muted}MAKEFILE_LIST := $(filter-out {extra},$(MAKEFILE_LIST))\n")
        may_try_all = "all" not in words and re.search(r"(?m)^all\s*:", text)
        for _ in range(_MOST_RETRIES):
            done = self.run(["make", "-k", "-s", "-f", file, "-f", str(extra), *words])
            if "is missing on your system" in done.stderr and _OWN_AUTOTOOLS[0] not in words:
                words += _OWN_AUTOTOOLS  # a checkout's times make its generated files look older than they are
            elif may_try_all and not done.code and not recorded_calls(self.log):
                words.append("all")
                may_try_all = False
            elif not self.copy.bring_back(stops.NO_RULE.findall(done.stderr)):
                break
        return done

    def _generated(self) -> dict[str, Path]:
        """The files that compiles and links may read, of those that were written."""
        for kept in (self.log / "kept").rglob("*"):
            if kept.is_file() and not (path := "/" / kept.relative_to(self.log / "kept")).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(kept, path)
        written = {name: self.copy.root / name for name in self.bootstrap.written} | self.copy.written()
        return {name: path for name, path in written.items() if _may_be_read(name, path)}

    def _edges(self, done: Finished, files: Mapping[str, Path]) -> Configured:
        recorder, calls = self.recorder, list(recorded_calls(self.log).values())
        written = {str(path): name for name, path in self.copy.written().items()}

        def exists(path: str) -> bool:
            path = os.path.realpath(path)
            name = os.path.relpath(path, self.copy.root)
            if path in written or name in files:
                return name in files
            path = path.removeprefix(str(self.folder / "copy"))
            return not path.startswith(str(self.folder)) and os.path.exists(path)

        found = read_calls(calls, recorder.toolbox.toolchain(self.toolkit), self.conceal, exists)
        outputs = {path for call in calls if (parsed := invocation(call)) for path in parsed.outputs}
        skipped = {self._plain(name): self._plain(why) for name, why in stops.failed_targets(done).items()}
        for path, name in written.items():
            is_unknown = OBJECT.fullmatch(name) and path not in outputs and os.path.isfile(path)
            data = Path(path).read_bytes() if is_unknown else b""
            if data.startswith(b"\x7fELF") and (b"fatbin" in data or b"__CLANG_OFFLOAD" in data):
                skipped[name] = "everybuild cannot redirect the path of its compiler: set that in configure-args"
        tree = add_tree(recorder.store, {f"{IN_SOURCE}/{name}": path for name, path in files.items()}, self.places)
        return replace(found, tree=tree if files else "", skipped=skipped | found.skipped, writes_to_source=bool(files))


def _only_acts(makefile: str, goal: str) -> bool:
    """Whether the goal's own recipe installs or runs something, and builds nothing."""
    rule = re.search(rf"(?m)^{goal}\s*:(?!=)(.*\n?(?:\t.*\n?)*)", makefile)
    builds = r"(?i)\$[({]\w*(?:CC|CXX|LD|LINK|COMPILE|MAKE)|\b(?:nvcc|hipcc|gcc|make)\b|\+\+ "
    return bool(rule and "\t" in rule[1] and (goal.endswith("install") or not re.search(builds, rule[1])))


def _included(makefiles: Mapping[str, str]) -> list[str]:
    """Makefiles under any name, also beside the project."""
    lines = (
        (file, line) for file, text in makefiles.items() for line in re.findall(r"(?m)^ *[-s]?include +([^#\n]*)", text)
    )
    names = [
        os.path.normpath(os.path.join(os.path.dirname(file), word)) for file, line in lines for word in line.split()
    ]
    return [name for name in names if not name.endswith(".d") and not os.path.isabs(name)]


def _may_be_read(name: str, path: Path) -> bool:
    if path.is_symlink():
        return any(map(CODE.fullmatch, os.listdir(path) if path.is_dir() else [name] * path.exists()))
    if not path.is_file() or CODE.fullmatch(name):
        return path.is_file()
    if _BOOKKEEPING.search(name) or MAKEFILE.fullmatch(name) or os.access(path, os.X_OK):
        return False
    return b"\0" not in path.read_bytes()
