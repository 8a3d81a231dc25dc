"""What the formats for other programs all say about a report."""

import os
from pathlib import Path

from everybuild.model import Finding, Report, Unchecked
from everybuild.model.report import Hazard
from everybuild.report.style import Style, counted
from everybuild.report.text import report_text


def summary(report: Report, root: Path) -> str:
    """The last line of the text report, which says what share of the plan was done."""
    return report_text(report, root, Style()).rstrip("\n").rpartition("\n")[2]


def reach(finding: Finding, report: Report) -> str:
    about = "" if finding.extent == "proven" else "an estimated "
    proof = f"confirmed by {finding.confirmed_by}" if finding.proof == "confirmed" else "predicted, not built"
    return f"{about}{finding.configurations:,} of {counted(report.configurations, 'configuration')}, {proof}"


def details(finding: Finding, report: Report) -> str:
    lines = [finding.message, f"Fails when {finding.condition} ({reach(finding, report)})."]
    lines += [f"{note.file}:{note.line}: {note.note}" for note in finding.related]
    return "\n".join([*lines, *([f"Reproduce: {finding.reproduce}"] if finding.reproduce else [])])


def unchecked_line(item: Unchecked) -> str:
    return f"{item.what}{'' if item.condition == 'always' else f', when {item.condition}'}: {item.why}"


def hazard_line(hazard: Hazard) -> str:
    return f"{hazard.location.file}:{hazard.location.line}: {hazard.message}"


def repository_of(root: Path) -> Path:
    """CI services want paths from the top of the checkout, which may lie above the project, or above its submodule."""
    checkouts = [folder for folder in (root, *root.parents) if (folder / ".git").exists()]
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or root.anchor).resolve()
    return workspace if workspace in checkouts else next(iter(checkouts), root)


def from_repository(root: Path, file: str) -> str:
    return os.path.relpath(root / file, repository_of(root))
