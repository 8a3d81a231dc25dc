"""`everybuild.check`."""

import time
from contextlib import ExitStack
from functools import cache as once
from typing import get_args

from everybuild.api.keeping import against_baselines, write_html
from everybuild.api.roots import project_root
from everybuild.baseline import Baselines
from everybuild.engine.check import Run, report_of_nothing, stopping_after
from everybuild.engine.paths import lone_sources
from everybuild.engine.scope import share_of
from everybuild.engine.session import Names, StrPath, open_session, processes_for
from everybuild.errors import EverybuildError, Stopped, suggestion
from everybuild.model import Events, Report
from everybuild.model.report import BuildSystem, Depth, Ending
from everybuild.plan.planner import CoverPolicy
from everybuild.preprocessor.units import Needs
from everybuild.report.output import require_writable
from everybuild.run.cluster import connected
from everybuild.store import Store
from everybuild.store.process import DEFAULT_TIMEOUT


def check(
    *paths: StrPath,
    depth: Depth = "cover",
    config: StrPath | None = None,
    toolkit: Names = None,
    arch: Names = None,
    only: str | None = None,
    build_system: BuildSystem = "auto",
    since: str | None = None,
    shard: str | None = None,
    cluster: str | None = None,
    budget: float | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cache: bool = True,
    classes: bool = True,
    offline: bool = False,
    sandbox: bool = True,
    baseline: StrPath | None = None,
    write_baseline: StrPath | None = None,
    html: StrPath | None = None,
    events: Events | None = None,
) -> Report:
    """Find the configurations in which a project fails to build.

    `paths` is the project (by default the current folder), or files and folders in it. The other arguments are the
    options of `everybuild check`; `budget` and `timeout` are in seconds. Bad usage or settings raise `EverybuildError`.
    An interrupt stops the compilers and returns what is known, with `stopped` set.
    """
    if depth not in get_args(Depth):
        raise EverybuildError(f"there is no depth `{depth}`; {suggestion(str(depth), get_args(Depth))}")
    processes = processes_for(jobs, timeout, sandbox=sandbox, offline=offline)
    require_writable(html, "--html")
    baselines = Baselines(baseline, write_baseline, dry_run)
    started, events = time.monotonic(), events or Events()
    root, parts = project_root(paths, config)
    share = share_of(root, since, shard, config, depth)
    run, limit = None, None if dry_run else budget
    stopped: Ending = "dry-run" if dry_run else None
    try:
        with ExitStack() as stack:
            connection = stack.enter_context(connected(cluster, timeout))
            start_clock = once(lambda: stack.enter_context(stopping_after(limit, processes)))
            sources = frozenset() if since else lone_sources(root, parts)
            session = open_session(
                root, Store(forget=not cache), processes, events, tools_ready=start_clock, budget=limit,
                sources=sources, config=config, toolkit=toolkit, arch=arch, only=only, offline=offline,
                build_system=build_system,
            )  # fmt: skip
            run = Run(session, depth, events, share, connection)
            # To a `cover` or `exact` plan, suspects only add an order and a few runs: not worth a dry run's time.
            predicting = not dry_run or bool(shard) or depth in ("predict", "quick")
            needs = Needs(classes, depth != "predict" or bool(since), sources)
            run.plan(parts, needs, predicting, CoverPolicy(screens=True, hurried=limit is not None))
            if not dry_run:
                if session.settings.is_open:
                    events.planned(run.report("dry-run", time.monotonic() - started))
                run.build()
    except Stopped:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupt"
    seconds = time.monotonic() - started
    report = run.report(stopped, seconds, offering=True) if run else report_of_nothing(depth, stopped, seconds)
    report = against_baselines(report, run, baselines, only, whole=not share.title)
    if html is not None:
        write_html(html, report, run, root)
    return report
