"""The values of `--format` for a report, besides text and JSON. To add one, write its module and add a line here."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from everybuild.model import Report
from everybuild.report import github, junit, sarif


class ReportFormat(NamedTuple):
    """How to write a report for another program."""

    render: Callable[[Report, Path], str]
    """Takes the report and the project's root."""
    with_text: bool = False
    """The text report follows its output."""
    job_summary: Callable[[Report], str] | None = None


REPORT_FORMATS = {
    "sarif": ReportFormat(sarif.as_sarif),
    "github": ReportFormat(github.annotations, with_text=True, job_summary=github.job_summary),
    "junit": ReportFormat(junit.as_junit),
}
