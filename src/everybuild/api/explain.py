"""`everybuild.explain`."""

import io
import os
import time
from typing import get_args

from everybuild.api.roots import project_root
from everybuild.engine.check import stopping_after
from everybuild.engine.session import Names, StrPath, processes_for
from everybuild.errors import EverybuildError, Stopped, suggestion
from everybuild.explain.investigation import Investigation
from everybuild.explain.logs import read_log
from everybuild.model import Events
from everybuild.model.explanation import Explanation, Log
from everybuild.model.report import BuildSystem, Depth, Ending
from everybuild.store import Store
from everybuild.store.process import DEFAULT_TIMEOUT


def explain(
    log: StrPath | io.BufferedReader,
    path: StrPath = ".",
    *,
    depth: Depth = "cover",
    config: StrPath | None = None,
    toolkit: Names = None,
    arch: Names = None,
    only: str | None = None,
    build_system: BuildSystem = "auto",
    budget: float | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cache: bool = True,
    classes: bool = True,
    offline: bool = False,
    sandbox: bool = True,
    events: Events | None = None,
) -> Explanation:
    """Say why a build failed, which other configurations fail alike, and which small change makes it build.

    `log` is a file's name, or a file that is open for reading bytes. `path` is the project; if the log is not of that
    project, the answer is predicted from the log and the toolkits alone. The other arguments are those of `check`, but
    a dry run only reads the log.
    """
    if depth not in get_args(Depth):
        raise EverybuildError(f"there is no depth `{depth}`; {suggestion(str(depth), get_args(Depth))}")
    processes = processes_for(jobs, timeout, sandbox=sandbox, offline=offline)
    started, (root, _) = time.monotonic(), project_root([path], config)
    options = {"config": config, "toolkit": toolkit, "arch": arch, "only": only, "offline": offline}
    work = Investigation(_read(log), depth, Store(forget=not cache), processes, events or Events(), options, classes)
    stopped: Ending = "dry-run" if dry_run else None
    try:
        with stopping_after(budget, processes):
            if work.log.steps and not dry_run:
                work.do(root, build_system)
    except Stopped:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupt"
    return work.explanation(stopped, time.monotonic() - started)


def _read(log: StrPath | io.BufferedReader) -> Log:
    if not isinstance(log, str | os.PathLike):
        return read_log(log)
    try:
        with open(log, "rb") as stream:
            return read_log(stream)
    except OSError as error:
        way_out = "give the file with the build's output, or `-` for standard input"
        raise EverybuildError(f"cannot read the log {os.fspath(log)} ({error.strerror}): {way_out}") from error
