"""`everybuild.check`."""

from typing import Unpack

from msgspec.structs import replace

from everybuild.api.roots import project_root
from everybuild.baseline import Baselines, BaselineScope
from everybuild.engine.cancellation import Cancellation
from everybuild.engine.options import CheckOptions, Options
from everybuild.engine.results import Progress, report_of
from everybuild.engine.scope import selection_of
from everybuild.engine.turns import checked
from everybuild.fix.offers import with_offers
from everybuild.ledger.accounts import nothing_read
from everybuild.model import Report
from everybuild.report.output import StrPath, require_writable
from everybuild.report.page import write_page
from everybuild.store.cache import cache_home
from everybuild.store.checkout import Checkout


def check(
    *paths: StrPath,
    baseline: StrPath | None = None,
    write_baseline: StrPath | None = None,
    html: StrPath | None = None,
    **keywords: Unpack[CheckOptions],
) -> Report:
    """Find the configurations in which a project fails to build.

    `paths` is the project (by default the current directory), or files and directories in it. The other arguments are
    the options of `everybuild check`; `budget` and `timeout` are in seconds. Bad usage or settings raise
    `EverybuildError`. An interrupt stops the compilers and returns what is known, with `stopped` set.
    """
    options = Options.of(keywords, CheckOptions)
    require_writable(html, "--html")
    baselines, cancellation = Baselines(baseline, write_baseline, options.dry_run), Cancellation(options)
    root, parts = project_root(paths, options.config)
    selection = selection_of(root, parts, options)
    progress = checked(root, selection, options, cancellation)
    report = report_of(progress, options.depth, cancellation.stopped, cancellation.seconds)
    if not report.coverage:
        report = replace(report, coverage=nothing_read(Checkout(root, cache_home())), share=selection.title)
    if progress.executor:
        with cancellation.resumed():  # an edit may include a header whose tests only a compiler can answer
            offered = with_offers(report.findings, progress.executor.evidence, progress.prediction)
            report = replace(report, findings=tuple(offered))
    report = _with_baselines(report, progress, baselines, options.only)
    if html is not None:
        space = progress.session.matrix.space if progress.session else None
        write_page(
            html, report, root, space, progress.executor.evidence if progress.executor else None, progress.ledger
        )
    return report


def _with_baselines(report: Report, progress: Progress, baselines: Baselines, only: str | None) -> Report:
    if not (session := progress.session) or not progress.executor or not progress.ledger:
        return baselines.unapplied(report)
    bounds = [f"not ({restriction.condition})" for restriction in session.restrictions if restriction.unchecked]
    is_whole = not report.share and not report.stopped
    scope = BaselineScope(
        session.settings, progress.scope.targets, [*bounds, *filter(None, [only])], is_whole, progress.ledger
    )
    return baselines.applied(report, progress.executor.evidence, progress.prediction.sure, scope)
