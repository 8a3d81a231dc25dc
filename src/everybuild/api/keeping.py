"""What `check` does with its report before it returns it: the baseline, and the page."""

from pathlib import Path

from everybuild.baseline import Baselines, BaselineScope
from everybuild.engine.check import Run
from everybuild.model import Report
from everybuild.report.output import StrPath
from everybuild.report.page import write_page
from everybuild.space import Axis, Space


def against_baselines(report: Report, run: Run | None, baselines: Baselines, only: str | None, whole: bool) -> Report:
    """`whole`: the run was asked for the whole plan of its targets, and not for a shard or a change's part of it."""
    if not run or not run.campaign:
        return baselines.unapplied(report)
    session = run.session
    bounds = [f"not ({restriction.condition})" for restriction in session.restrictions if restriction.unchecked]
    targets = () if session.inference.is_fallback else run.campaign.planner.targets
    scope = BaselineScope(session.settings, targets, [*bounds, *filter(None, [only])], whole and not report.stopped)
    return baselines.applied(report, run.campaign.evidence, run.prediction.sure, scope)


def write_html(path: StrPath, report: Report, run: Run | None, root: Path) -> None:
    if run:
        write_page(path, report, root, run.session.matrix.space, run.campaign.evidence if run.campaign else None)
    else:
        space = Space([Axis.plain("toolkit", "toolkit", [""]), Axis.plain("arch", "arch", [""])])
        space.narrow(space.false)
        write_page(path, report, root, space, None)
