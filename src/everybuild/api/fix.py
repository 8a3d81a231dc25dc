"""`everybuild.fix`."""

import time
from contextlib import suppress
from typing import get_args

from everybuild.api.roots import project_root
from everybuild.engine.check import stopping_after
from everybuild.engine.session import Names, StrPath, open_session, processes_for
from everybuild.errors import EverybuildError, Stopped, suggestion
from everybuild.fix.patch import diff_of, write
from everybuild.fix.search import FixSearch
from everybuild.fix.verify import CopyVerifier
from everybuild.model import Events, Work
from everybuild.model.repair import Repair
from everybuild.model.report import BuildSystem, Depth, Ending
from everybuild.store import Store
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
    sandbox: bool = True,
    events: Events | None = None,
) -> Repair:
    """Find a patch that mends a project's findings, and verify it with the compilers on a copy.

    With `apply`, write it, if it is fully verified and leaves no finding; with `partial` too, even if it leaves some.
    The other arguments are those of `check`. A file that cannot be written, or changed meanwhile, raises
    `EverybuildError`, and then no file is changed.
    """
    if depth not in _DEPTHS:
        raise EverybuildError(f"a patch cannot be verified at depth `{depth}`; {suggestion(str(depth), _DEPTHS)}")
    processes = processes_for(jobs, timeout, sandbox=sandbox, offline=offline)
    if partial and not apply:
        raise EverybuildError("--partial says what --apply may write: give both, or neither")
    started, events = time.monotonic(), events or Events()
    root, parts = project_root(paths, config)
    try:
        with stopping_after(budget, processes):
            session = open_session(
                root, Store(forget=not cache), processes, events,
                config=config, toolkit=toolkit, arch=arch, only=only, offline=offline, build_system=build_system,
            )  # fmt: skip
            bench = CopyVerifier(session, depth, parts, None if budget is None else started + budget, events)
            search = FixSearch(bench, bench.first())
    except (Stopped, KeyboardInterrupt) as stop:
        is_budget = isinstance(stop, Stopped) and not isinstance(stop.__cause__, KeyboardInterrupt)
        return _nothing(depth, "budget" if is_budget else "interrupt", time.monotonic() - started)
    with bench.cleanup, suppress(Stopped), bench.stoppable():
        search.run()
    patch = diff_of(search.state.draft)
    withheld = _why_not(search, partial, bool(bench.stopped)) if patch and apply else ""
    if applied := bool(patch and apply and not withheld):
        write(search.state.draft)
    report = search.state.report
    return Repair(
        depth=depth,
        configurations=report.configurations,
        complete=not bench.stopped and not report.unchecked,
        stopped=bench.stopped,
        patch=patch.decode("utf-8", "surrogateescape"),
        applied=applied,
        withheld=withheld,
        fixes=tuple(search.fixes),
        unfixed=tuple(search.unfixed),
        unchecked=report.unchecked,
        work=bench.work(time.monotonic() - started),
    )


def _nothing(depth: Depth, stopped: Ending, seconds: float) -> Repair:
    """The work was stopped before the project was read."""
    work = Work(compiler_runs=0, cache_hits=0, planned_runs=0, finished_runs=0, seconds=round(seconds, 2))
    return Repair(depth=depth, configurations=0, complete=False, stopped=stopped, work=work)


def _why_not(search: FixSearch, partial: bool, stopped: bool) -> str:
    if stopped:
        return "the work was stopped"
    if any(fix.verified != "fully" for fix in search.fixes):
        return "it is only partly verified"
    return "it leaves findings, and --partial was not given" if search.unfixed and not partial else ""
