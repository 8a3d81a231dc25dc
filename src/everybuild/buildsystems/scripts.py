"""Run a project's build scripts, unless the cache has an answer that still holds. Every build system does that here."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from everybuild.buildsystems.attempt import NEIGHBOUR, Footprint, Incomplete, ScriptAnswer, ScriptAttempt, ScriptNeeds
from everybuild.buildsystems.backend import Configured, ConfigureError
from everybuild.errors import Unavailable
from everybuild.model.places import PROJECT, WORK
from everybuild.sandbox import why_denied
from everybuild.settings import FILE_NAME, Settings
from everybuild.store import key_of
from everybuild.store.checkout import listed
from everybuild.store.copy import Copy
from everybuild.store.files import signature
from everybuild.store.folders import entries, is_foreign
from everybuild.store.scratch import remove_tree
from everybuild.store.trees import is_whole
from everybuild.toolchains.services import Services

T = TypeVar("T")

_INSTALL_DIRECTORIES = [f"{prefix}/{name}" for prefix in ("/usr", "/usr/local") for name in ("include", "lib")]
_VERSIONS_KEPT = 4
_MOST_ATTEMPTS = 12
_MOST_LINKED_FILES = 20_000
"""An answer that depends on a linked directory with more files than this is not reused."""


_is_late = ContextVar("is_late", default=False)


class NoTime(Exception):
    """The scripts would have to run, and their time is over."""


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """After the deadline only the cache answers this thread, and anything else raises `NoTime`."""
    token = _is_late.set(time.monotonic() >= deadline)
    try:
        yield
    finally:
        _is_late.reset(token)


def installed_state() -> object:
    """Changes when a program, header or library is installed in a usual place."""
    return [signature(directory) for directory in (*_INSTALL_DIRECTORIES, *os.get_exec_path())]


class Scripts:
    """The build scripts of one project, with the copies that they run in and the cache of their answers."""

    def __init__(
        self, services: Services, settings: Settings, stack: ExitStack, build_files: str, decided: str = ""
    ) -> None:
        """`build_files` matches the build files' names, and `decided` the variables that the configuration sets."""
        self.services, self.checkout, self.toolbox = services, services.checkout, services.toolbox
        self.store, self.sandbox = services.store, services.processes.sandbox
        self.needs = ScriptNeeds(services.checkout, build_files, settings.build.pass_env, decided)
        self.env = self.needs.passed(self.needs.variables)
        """What the first attempt gets of the user's environment."""
        self._stack, self._guard = stack, threading.Lock()
        self._idle: list[Copy] = []

    def new_directory(self) -> Path:
        """A scratch directory that lasts for the run."""
        with self._guard:
            return self._stack.enter_context(self.store.scratch())

    def cached(
        self,
        key: str,
        shape: type[ScriptAnswer[T]],
        run: Callable[[], ScriptAnswer[T]],
        state: Callable[[T], object],
        lasts: Callable[[ConfigureError], bool] = lambda stop: False,
    ) -> ScriptAnswer[T]:
        """A cached answer that still holds, or that of `run`. `state` gives what else an answer depends on.

        A missing dependency may be installed anywhere, so such an answer is kept only if `lasts` says so.
        """
        env = self.env | self.toolbox.tool_env | {"HOME": self.checkout.home}
        env.pop("SSH_AUTH_SOCK", None)  # its name is new with every login
        key = key_of(scripts=key, env=sorted(env.items()))

        def state_of(answer: ScriptAnswer[T]) -> str:
            return key_of(footprint=self._state(answer.footprint), rest=state(answer.details))

        with self.store.exclusive(key):
            known: list[ScriptAnswer[T]] = self.store.get("results", key, list[shape]) or []  # type: ignore[valid-type]
            for answer in known:
                if answer.state == state_of(answer) and is_whole(self.store, answer.configured.tree):
                    return answer
            if _is_late.get():
                raise NoTime
            answer = run()
            if not (stop := answer.configured.stop) or stop.blame != "machine" or lasts(stop):
                kept = replace(answer, state=state_of(answer))
                self.store.put("results", key, [kept, *known[: _VERSIONS_KEPT - 1]])
            return answer

    def _state(self, footprint: Footprint) -> str:
        paths = list(map(self.checkout.path, footprint.paths))
        return key_of(
            files=self.toolbox.files.identity(paths),
            directories=[self._directory_state(path) for path in paths if os.path.isdir(path)],
            names=self._names,
            env=self.needs.passed(footprint.variables),
            head=footprint.runs_git and self._head,
            place=footprint.is_tied and str(self.checkout.root),
            limits=(footprint.was_offline and self.sandbox.offline, footprint.was_denied and self.sandbox.enabled),
        )

    def _directory_state(self, path: str) -> object:
        if is_foreign(path) or (os.path.dirname(path) == self.checkout.home and os.path.basename(path)[0] == "."):
            return [child.name for child in listed(path)]  # installed packages and settings, which change all the time
        names = [name for name, _ in islice(entries(Path(path), self.store.home), _MOST_LINKED_FILES)]
        if len(names) == _MOST_LINKED_FILES:
            return os.urandom(16)
        return key_of(files=[(name, signature(f"{path}/{name}")) for name in names])

    @cached_property
    def _names(self) -> str:
        """A hash of the project's file names, on which globs and tests for existence depend."""
        checkout = self.checkout
        own = [name for name, entered in checkout.listing if entered or not os.path.isdir(checkout.root / name)]
        above = [(checkout.name(directory), names) for directory, names in checkout.above.items()]
        beside = [name for name in self.needs.named_above if os.path.exists(checkout.root / name)]
        return key_of(own=[name for name in own if name != FILE_NAME], above=above, beside=beside)

    @cached_property
    def _head(self) -> str:
        with self.store.scratch() as scratch:
            try:
                argv, env = ["git", "rev-parse", "HEAD"], self.env | self.toolbox.env()
                return self.toolbox.processes.run(argv, scratch, cwd=self.services.root, env=env).text
            except Unavailable:
                return ""

    def attempt(self, work: Callable[[ScriptAttempt], T], *, lasting: bool = False) -> T:
        """Call `work` with a copy that no script has changed. `lasting`: its files stay for the run."""
        for _ in range(_MOST_ATTEMPTS):
            try:
                with self._copy(lasting) as copy:
                    return work(ScriptAttempt(self.toolbox, self.needs, copy))
            except Incomplete:
                continue
        raise Unavailable(why_denied(f"{max(self.needs.wanted, default='')} and many other paths"))

    @contextmanager
    def _copy(self, lasting: bool) -> Iterator[Copy]:
        """Lends a copy of the project. One to which the script has at most added files is used again."""
        with self._guard:
            self._idle = [copy for copy in self._idle if copy.wanted == self.needs.wanted]
            copy = self._idle.pop() if self._idle else None
        copy = copy or Copy(self.checkout, self.new_directory() / "copy", self.needs.wanted, links=self.sandbox.enabled)
        is_reusable = False
        try:
            yield copy
            is_reusable = not lasting and copy.restore()
        finally:
            if is_reusable:
                remove_tree(Path(copy.prefix).with_name("work"))
                with self._guard:
                    self._idle.append(copy)
            elif not lasting:
                remove_tree(Path(copy.prefix).parent)

    def is_copied(self, configured: Configured, name: str) -> bool:
        """Whether the user has this generated file too, and `copy_commands` would copy it and not link it."""
        path, neighbour = Path(self.checkout.path(name)), NEIGHBOUR.match(name)
        return path.is_file() and path.resolve() == path and (not neighbour or self._copies(configured, neighbour[0]))

    def _copies(self, configured: Configured, neighbour: str) -> bool:
        is_written = configured.neighbours.get(neighbour, False)
        return is_written and not Path(self.checkout.home).is_relative_to(self.checkout.path(neighbour))

    def copy_commands(self, configured: Configured) -> tuple[list[list[str]], str]:
        """For a user's shell: the commands that copy what the scripts need below `WORK`, and the root of that copy."""
        checkout = self.checkout
        paths = {name: Path(checkout.path(name)) for name in configured.neighbours}
        top = checkout.top if any(path.is_relative_to(checkout.top) for path in paths.values()) else checkout.root
        base = Path(os.path.commonpath([top, *paths.values()]))

        def in_copy(path: Path) -> str:
            return os.path.normpath(f"{WORK}/.copy/{path.relative_to(base)}")

        lines = [["mkdir", "-p", in_copy(top.parent)]] if base != top else []
        lines.append(["cp", "-a", checkout.name(str(top)), in_copy(top)])
        for name, path in paths.items():
            if path.exists() and not path.is_relative_to(top) and not top.is_relative_to(path):
                tool = ("cp", "-aH") if self._copies(configured, name) else ("ln", "-s")
                lines.append([*tool, f"{PROJECT}/{name}", in_copy(path)])
        return lines, in_copy(checkout.root)
