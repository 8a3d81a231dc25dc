"""A report for GitHub Actions: annotations, and a job summary."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from everybuild.model import Finding, Location, Report
from everybuild.report.style import printable
from everybuild.report.wording import details, from_repository, hazard_line, outcome, reach, unchecked_line

_ANNOTATIONS_SHOWN = 10
"""GitHub shows only this many annotations of each level for a step."""
_LONGEST_TEXT = 4000
_LARGEST_SECTION = 200_000
"""In bytes. GitHub rejects a whole summary of more than 1 MiB."""


def annotations(report: Report, root: Path) -> str:
    def command(level: str, title: str, text: str, at: Location | None = None) -> str:
        place = {"file": from_repository(root, at.file), "line": str(max(at.line, 1))} if at else {}
        properties = ",".join(f"{name}={_property(value)}" for name, value in (place | {"title": title}).items())
        return f"::{level} {properties}::{_data(text[:_LONGEST_TEXT])}\n"

    errors = [command("error", f"everybuild: {f.kind}", details(f, report), f.location) for f in report.findings]
    warnings = [command("warning", "everybuild: unchecked", unchecked_line(item)) for item in report.unchecked]
    if not report.complete:
        warnings.insert(0, command("warning", "everybuild: incomplete", outcome(report)))
    if len(errors) > _ANNOTATIONS_SHOWN:
        rest = f"{len(errors) - _ANNOTATIONS_SHOWN:,} more findings are in the log and the job summary."
        warnings.insert(0, command("warning", "everybuild: more findings", rest))
    notices = [command("notice", f"everybuild: {h.kind}", h.message, h.location) for h in report.hazards]
    return "".join(line for level in (errors, warnings, notices) for line in level[:_ANNOTATIONS_SHOWN])


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def job_summary(report: Report) -> str:
    """Markdown whose blocks are HTML, each on one line, so that nothing in them is read as Markdown."""
    blocks = [
        "## everybuild",
        f"<p>{escape(outcome(report))}</p>",
        *_section("Findings", (_finding(finding, report) for finding in report.findings)),
        *_section("Unchecked", map(_item, map(unchecked_line, report.unchecked))),
        *_section("Hazards", map(_item, map(hazard_line, report.hazards))),
        *_section("Notes", map(_item, report.notes)),
    ]
    return "\n\n".join(blocks) + "\n\n"


def _code(text: str) -> str:
    """In code, GitHub also makes no links, mentions or emoji."""
    return "<code>" + escape(printable(text[:_LONGEST_TEXT])).replace("\n", "&#10;") + "</code>"


def _item(text: str) -> str:
    return f"<li>{_code(text)}</li>"


def _finding(finding: Finding, report: Report) -> str:
    command = f"<details><summary>Reproduce</summary><pre>{_code(finding.reproduce)}</pre></details>"
    return (
        f"<li><b>{finding.kind}</b> at {_code(str(finding.location))}<br>{_code(finding.message)}<br>"
        f"Fails when {_code(finding.condition)}: {escape(printable(reach(finding, report)))}."
        f"{command if finding.reproduce else ''}</li>"
    )


def _section(title: str, items: Iterable[str]) -> list[str]:
    every, size = list(items), 0
    shown: list[str] = []
    for item in every:
        if (size := size + len(item.encode())) > _LARGEST_SECTION:
            shown.append(f"<li>and {len(every) - len(shown):,} more</li>")
            break
        shown.append(item)
    return [f"### {title}", f"<ul>{''.join(shown)}</ul>"] if shown else []
