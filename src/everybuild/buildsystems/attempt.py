"""One run of a project's build scripts, in a copy and in the sandbox.

What a script needs is not known before it runs. So an attempt may end with `Incomplete`, and the next one has a real
copy of a file that was only linked, or a further environment variable.
"""

import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from everybuild.buildsystems import environment
from everybuild.buildsystems.backend import Configured, ConfigureError
from everybuild.model import Note
from everybuild.model.places import BUILD, C_LIKE, PROJECT, Places, project_at
from everybuild.sandbox import denied_paths, why_denied
from everybuild.store import Finished
from everybuild.store.checkout import Checkout
from everybuild.store.copy import Copy
from everybuild.store.trees import IN_SOURCE, add_tree
from everybuild.toolchains import Toolbox

T = TypeVar("T")

NEIGHBOUR = re.compile(r"\.\.(?:/\.\.)*(?:/[^/]+|$)")


class Footprint(Struct, frozen=True):
    """What one attempt read. Paths are absolute, or start from the project's root."""

    paths: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    runs_git: bool = False
    is_tied: bool = False
    """It went beyond the repository, so it says nothing about a clone in another place."""
    was_offline: bool = False
    was_denied: bool = False


class ScriptAnswer(Struct, Generic[T], frozen=True):
    """The result of running the scripts for one configuration."""

    configured: Configured
    footprint: Footprint
    details: T
    """What else the build system keeps."""
    state: str = ""
    """In the cache: a hash of all that it depends on."""


class Incomplete(Exception):
    """Ends an attempt that needs a file or variable which the next attempt will have."""


class ScriptNeeds:
    """What a project's scripts are known to need. It grows during a run."""

    def __init__(self, checkout: Checkout, build_files: str, given: Sequence[str], decided: str) -> None:
        """`given` are the variables in the settings. `decided` matches those that the configuration sets itself."""
        self.given, self._decided, self._guard = given, re.compile(decided), threading.Lock()
        self.text = cache(environment.text_of_script)
        scripts = dict(environment.build_scripts(checkout, build_files))
        self.words = {word for text in scripts.values() for word in re.findall(r"[\w.+-]+", text)}
        self.named_above = sorted(
            {name for text in scripts.values() for name in re.findall(r"(?:\.\./)+[\w.+-]+", text)}
        )
        named = (environment.named_in(*script) for script in scripts.items())
        self.variables = frozenset(environment.usual_names()).union(given, *named)
        self.wanted: frozenset[str] = frozenset()
        """Paths that a script writes to, and that a copy would only link."""
        self.moved: frozenset[str] = frozenset()
        """Variables that name a directory in which a script writes. They are pointed at the copy."""

    def passed(self, names: Iterable[str]) -> dict[str, str]:
        """The values of those variables that are set, and that a script may see."""
        allowed = (name for name in names if name in os.environ and environment.may_be_passed(name))
        return {name: os.environ[name] for name in sorted(allowed) if not self._decided.fullmatch(name)}

    def add(self, *, wanted: Iterable[str] = (), moved: Iterable[str] = (), variables: Iterable[str] = ()) -> None:
        with self._guard:
            self.wanted, self.moved = self.wanted.union(wanted), self.moved.union(moved)
            self.variables = self.variables.union(variables)


class ScriptAttempt:
    """One run of the scripts. They can write in the copy and in `directory`, and nowhere else."""

    def __init__(self, toolbox: Toolbox, needs: ScriptNeeds, copy: Copy) -> None:
        self.toolbox, self.needs, self.copy, self.checkout = toolbox, needs, copy, copy.checkout
        self.directory = Path(copy.prefix).with_name("work")
        (self.directory / "tmp").mkdir(parents=True)
        self.places = Places(project_at(str(copy.root), copy.prefix))
        self.inherited = needs.passed(needs.variables)
        """What the scripts get of the user's environment."""
        self._denied: list[str] = []
        self._moved = needs.moved
        self._used: set[str] = set()

    def run(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None, lists: bool = False
    ) -> Finished:
        """Runs a tool in the sandbox. `lists`: it only prints commands, so denied writes are not looked for."""
        cwd = cwd or self.copy.root
        env = {"PYTHONUSERBASE": f"{self.checkout.home}/.local", **self.inherited, **env}
        env |= {name: self.copy.prefix + os.path.realpath(env[name]) for name in self._moved & env.keys()}
        env |= {"HOME": self.copy.home, "TMPDIR": str(self.directory / "tmp"), "PWD": str(cwd)}
        env["PYTHONDONTWRITEBYTECODE"] = "1"
        done = self.toolbox.processes.run(argv, self.directory.parent, cwd=cwd, env=env, is_script=True)
        if not lists:
            self.note_denials(done.text)
        return done

    def note_denials(self, output: str) -> None:
        """Notes the denied writes in a tool's output. One through a link or variable starts a new attempt."""
        paths = denied_paths(output) if self.toolbox.processes.sandbox.enabled else []
        links = self.copy.links() if paths else []
        wanted, moved = set[str](), set[str]()
        for path in paths:
            if linked := _behind_links(path, links, self.copy):
                wanted |= linked
            elif not os.path.isabs(path):
                self._denied += [] if path and os.path.exists(self.copy.root / path) else [path]
            elif not path.startswith(f"{self.directory.parent}/"):
                self._denied.append(path)
                for name, value in (self.inherited | self.toolbox.project_env).items():
                    if value.startswith("/") and value != "/" and Path(path).is_relative_to(value):
                        moved.add(name)
                        wanted.add(os.path.realpath(path))
        if wanted - self.copy.wanted or moved - self._moved:
            self.needs.add(wanted=wanted, moved=moved)
            raise Incomplete
        self._denied += sorted(wanted)

    def with_denials(self, configured: Configured) -> Configured:
        """Makes a denied write the cause of any stop. Denying a source file is itself a stop: the file is stale."""
        denied = list(dict.fromkeys(self._denied))
        if fatal := denied if configured.stop else list(filter(C_LIKE.search, denied)):
            at = configured.stop.at if configured.stop else Note("", 0, "")
            stop = ConfigureError(replace(at, note=why_denied(max(fatal, key=bool))), "machine", states_remedy=True)
            return replace(configured, edges=(), stop=stop)
        return replace(configured, denied=tuple(filter(None, denied)))

    def explained(self, why: str) -> str:
        """Why something was not built, with the denied write that may be the cause."""
        return f"{why}; {why_denied(max(self._denied, key=bool))}" if self._denied else why

    def used(self) -> list[str]:
        """The names that the scripts have opened so far. If the disk does not record that, all they may have."""
        if (names := self.copy.used()) is None:
            named = (path for path in self.copy.links() if os.path.basename(path) in self.needs.words)
            names = [name for name in self.copy.names if not os.path.isdir(self.checkout.path(name))]
            names += [self.checkout.name(path) for path in named if not self._leads_to_machine(path)]
        self._used.update(names)
        return sorted(self._used)

    def _leads_to_machine(self, link: str) -> bool:
        return os.path.dirname(link) == "/" and len(self.checkout.top.parts) > 2

    def answer(
        self,
        configured: Configured,
        details: T,
        places: Places,
        *,
        read: Iterable[str],
        variables: Iterable[str],
        runs_git: bool,
        in_source: Mapping[str, Path],
        in_build: Mapping[str, Path],
    ) -> ScriptAnswer[T]:
        """Ends the attempt. `read` is what the build system knows that it read; all above the project is added.

        `in_source` and `in_build` are the generated files that compiles and links may need.
        """
        checkout, configured = self.checkout, self.with_denials(configured)
        words = {word for argv in {edge.argv for edge in configured.edges} for word in argv}
        commands = " ".join([*words, *(edge.source or "" for edge in configured.edges)])
        # Tools keep their settings and caches in the home's hidden entries. Those matter only if a command names them.
        hidden = f"{checkout.name(checkout.home)}/."
        in_source = {
            name: path
            for name, path in in_source.items()
            if not name.startswith(hidden) or hidden + name.removeprefix(hidden).partition("/")[0] in commands
        }
        # The project's own listing covers neither what lies above it nor what lies in a linked directory.
        paths = {*read, *(name for name in self.used() if name.startswith("../") or (checkout.root / name).is_dir())}
        paths = {checkout.path(path) if path.startswith(hidden) else path for path in paths}
        named = re.findall(rf"{re.escape(PROJECT)}/(\.\.[^\s,]*)", commands)
        neighbours = {
            found[0]: names is in_source
            for names in (named, paths, in_source)
            for found in filter(None, map(NEIGHBOUR.match, names))
        }
        beyond = "/".join([".."] * (len(checkout.root.parts) - len(checkout.top.parts) + 1))
        footprint = Footprint(
            paths=tuple(sorted(paths)),
            variables=self._variables(paths, variables),
            runs_git=runs_git,
            is_tied=any(name.startswith(beyond) for name in neighbours),
            was_offline=self.toolbox.processes.sandbox.offline,
            was_denied=bool(self._denied),
        )
        configured = replace(configured, neighbours=dict(sorted(neighbours.items())))
        if not configured.stop:
            files = {f"{IN_SOURCE}/{name}": path for name, path in in_source.items()} | dict(in_build)
            files = self._without_secrets(files, commands)
            needs_tree = files or any(edge.cwd.startswith(BUILD) for edge in configured.edges)
            tree = add_tree(self.toolbox.files.store, files, places) if needs_tree else ""
            configured = replace(configured, tree=tree, writes_to_source=configured.writes_to_source or bool(in_source))
        return ScriptAnswer(configured, footprint, details)

    def _variables(self, paths: Iterable[str], named: Iterable[str]) -> tuple[str, ...]:
        """The variables that the build files name. The project's own files were searched before this attempt."""
        files = (path for path in paths if path.startswith(("/", "../")) and environment.is_build_file(path))
        texts = {path: self.needs.text(self.checkout.path(path)) for path in files}
        names = set(named).union(*(environment.named_in(path, text) for path, text in texts.items()))
        if self.needs.passed(names).keys() - self.inherited.keys():
            self.needs.add(variables=names)
            raise Incomplete
        return tuple(sorted(names))

    def _without_secrets(self, files: dict[str, Path], commands: str) -> dict[str, Path]:
        """Drops generated files that hold a secret, such as a log of the environment: they must not be cached."""
        secrets = list(map(os.fsencode, environment.secrets(self.inherited, self.needs.given)))
        return {
            name: path
            for name, path in files.items()
            if not secrets or C_LIKE.search(name) or path.name in commands or not _holds_any(path, secrets)
        }


def _behind_links(path: str, links: Sequence[str], copy: Copy) -> set[str]:
    """The user's paths that a denied path may stand for. A relative one starts from a directory that is not known."""
    if os.path.isabs(path):
        real = os.path.normpath(path).removeprefix(copy.prefix)
        return {real} if real != os.path.normpath(path) and any(map(Path(real).is_relative_to, links)) else set()
    parts = Path(path).parts
    met = [link for link in links if os.path.basename(link) in parts]
    found = {os.path.join(link, *parts[parts.index(os.path.basename(link)) + 1 :]) for link in met}
    direct = copy.checkout.path(path)
    return {direct} if direct in found else {real for real in found if os.path.isdir(os.path.dirname(real))}


def _holds_any(path: Path, secrets: Sequence[bytes]) -> bool:
    return not path.is_symlink() and any(map(path.read_bytes().__contains__, secrets))
