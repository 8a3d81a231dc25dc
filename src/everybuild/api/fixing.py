"""`everybuild.fix`."""

import os
import time
from contextlib import suppress
from typing import get_args

from everybuild.api.bench import Workbench
from everybuild.api.session import Names, StrPath, open_session, project_root
from everybuild.errors import EverybuildError, Stopped, suggestion
from everybuild.model import Events
from everybuild.model.report import BuildSystem, Depth
from everybuild.repair.patch import diff_of, write
from everybuild.repair.records import Repair
from everybuild.repair.search import Search
from everybuild.store import Processes, Store
from everybuild.store.process import DEFAULT_TIMEOUT

_DEPTHS = [depth for depth in get_args(Depth) if depth != "predict"]


def fix(
    *paths: StrPath,
    apply: bool = False,
    partial: bool = False,
    depth: Depth = "cover",
    config: StrPath | None = None,
    toolkit: Names = None,
    arch: Names = None,
    only: str | None = None,
    build_system: BuildSystem = "auto",
    budget: float | None = None,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cache: bool = True,
    offline: bool = False,
    events: Events | None = None,
) -> Repair:
    """Find a patch that mends a project's findings, and verify it with the compilers on a copy.

    With `apply`, write it, if it is fully verified and leaves no finding; with `partial` too, even if it leaves some.
    The other arguments are those of `check`. A file that cannot be written, or changed meanwhile, raises
    `EverybuildError`, and then no file is changed.
    """
    if depth not in _DEPTHS:
        raise EverybuildError(f"a patch cannot be verified at depth `{depth}`; {suggestion(str(depth), _DEPTHS)}")
    if jobs is not None and jobs < 1:
        raise EverybuildError("--jobs must be at least 1")
    if partial and not apply:
        raise EverybuildError("--partial says what --apply may write: give both, or neither")
    started, events = time.monotonic(), events or Events()
    root, parts = project_root(paths, config)
    session = open_session(
        root, Store(forget=not cache), Processes(jobs or len(os.sched_getaffinity(0)), timeout), events,
        config=config, toolkit=toolkit, arch=arch, only=only, offline=offline, build_system=build_system,
    )  # fmt: skip
    bench = Workbench(session, depth, parts, budget, events)
    with bench.cleanup:
        first = bench.first()
        if search := first and Search(bench, first):
            with suppress(Stopped), bench.stoppable():
                search.run()
    patch = diff_of(search.state.draft) if search else b""
    withheld = _why_not(search, partial, bool(bench.stopped)) if search and patch and apply else ""
    if applied := bool(search and patch and apply and not withheld):
        assert search
        write(search.state.draft)
    space, unchecked = session.matrix.space, search.state.report.unchecked if search else ()
    return Repair(
        depth=depth,
        configurations=space.count(space.universe),
        complete=not bench.stopped and not unchecked,
        stopped=bench.stopped,
        patch=patch.decode("utf-8", "surrogateescape"),
        applied=applied,
        withheld=withheld,
        fixes=tuple(search.fixes) if search else (),
        unfixed=tuple(search.unfixed) if search else (),
        unchecked=unchecked,
        work=bench.work(time.monotonic() - started),
    )


def _why_not(search: Search, partial: bool, stopped: bool) -> str:
    if stopped:
        return "the work was stopped"
    if any(fix.verified != "fully" for fix in search.fixes):
        return "it is only partly verified"
    return "it leaves findings, and --partial was not given" if search.unfixed and not partial else ""
