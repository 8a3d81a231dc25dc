"""The sentences, paths and lines of source that several formats share."""

import os
from pathlib import Path

from everybuild.model import Finding, Plan, Report, Unchecked
from everybuild.model.repair import Repair
from everybuild.model.report import Hazard, when_clause
from everybuild.report.coverage import shown_by
from everybuild.report.style import Style, duration
from everybuild.space import Value
from everybuild.words import counted

_PLAIN = Style()


def summary(report: Report, style: Style = _PLAIN) -> str:
    """The last line of a report: what was shown, in the project's terms."""
    if report.stopped == "dry-run":
        return f"{plan_size(report.plan)} 0% of the plan done (dry run)."
    noun = "new finding" if report.baseline else "finding"
    found = counted(len(report.findings), noun) if report.findings else f"no {noun}"
    if report.share:
        found += f" in {report.share}"
    if report.stopped:
        found = f"Not finished: {found} so far"
    elif report.unchecked:
        found += f", {'and' if report.findings else 'but'} {len(report.unchecked):,} unchecked"
    verdict = style(
        f"{found[0].upper()}{found[1:]}.", "red" if report.findings else "green" if report.complete else "yellow"
    )
    return f"{verdict} {style(shown_by(report.coverage, report))}" if report.coverage else verdict


def outcome(report: Report) -> str:
    """The last two lines as one, for a format that has room for only one message."""
    return summary(report) if report.stopped == "dry-run" else f"{summary(report)} {work_line(report)}"


def work_line(report: Report) -> str:
    """How much of the plan was done."""
    work, runs = report.work, "nothing was compiled"
    if report.depth != "predict":
        runs = f"{work.finished_runs:,} of {'at least ' if report.plan.truncated else ''}{work.planned_runs:,} "
        runs += f"compiles and links; {counted(work.compiler_runs, 'tool run')}, {work.cache_hits:,} cached"
    done = 0 if report.unchecked and not work.planned_runs and report.depth != "predict" else percent_done(report)
    return (
        f"{counted(report.configurations, 'configuration')} at depth {report.depth}: "
        f"{done}% of the plan done ({runs}, {duration(work.seconds)}){why_stopped(report)}."
    )


def plan_size(plan: Plan) -> str:
    return (
        f"{'At least ' if plan.truncated else ''}{counted(plan.compiles, 'compile')} and {counted(plan.links, 'link')},"
        f" where the whole matrix has {counted(plan.matrix_compiles, 'compile')}:"
        f" roughly {duration(plan.estimated_seconds)} if nothing is cached."
    )


def percent_done(result: Report | Repair) -> int:
    work = result.work
    return 100 * work.finished_runs // work.planned_runs if work.planned_runs else 0 if result.stopped else 100


def why_stopped(result: Report | Repair) -> str:
    reason = "the budget ran out" if result.stopped == "budget" else "interrupted"
    return f"; {reason}, and the next run continues from here" if result.stopped else ""


def reach(finding: Finding, report: Report) -> str:
    about = "" if finding.extent == "proven" else "an estimated "
    proof = f"confirmed by {finding.confirmed_by}" if finding.proof == "confirmed" else "predicted, not built"
    return f"{about}{finding.configurations:,} of {counted(report.configurations, 'configuration')}, {proof}"


def varying(finding: Finding, report: Report) -> dict[str, Value]:
    """The finding's witness, without the axes that have only one value."""
    return {name: value for name, value in finding.witness.items() if len(report.axes.get(name, "several")) > 1}


def details(finding: Finding, report: Report) -> str:
    lines = [finding.message, f"Fails when {finding.condition} ({reach(finding, report)})."]
    lines += [f"{note.file}:{note.line}: {note.note}" for note in finding.related]
    return "\n".join([*lines, *([f"Reproduce: {finding.reproduce}"] if finding.reproduce else [])])


def unchecked_line(item: Unchecked) -> str:
    accept = f". To accept that, add under [build]: {item.accept}" if item.accept else ""
    return f"{item.what}{when_clause(item.condition, ',')}: {item.why}{accept}"


def hazard_line(hazard: Hazard) -> str:
    return f"{hazard.location}: {hazard.message}"


def from_repository(root: Path, file: str) -> str:
    """A path as CI services want it: from the top of the checkout, which may be above the project or its submodule."""
    checkouts = [directory for directory in (root, *root.parents) if (directory / ".git").exists()]
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or root.anchor).resolve()
    return os.path.relpath(root / file, workspace if workspace in checkouts else next(iter(checkouts), root))


def lines_of(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError:
        return []
