"""The answers, as text for people."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from everybuild.model import Finding, Grid, Presence, Report, Unchecked
from everybuild.model.report import Gathered, Hazard, Suspects
from everybuild.report.excerpt import excerpt
from everybuild.report.space import plan_lines, stages_lines
from everybuild.report.style import Style, counted, duration, listed
from everybuild.space import Value, spell

_NOTES_SHOWN = 5
_CHANGES_SHOWN = 3
_SETTINGS_SHOWN = 6
"""Of a witness with more, those that have their first value are left out."""
_LARGEST_SHOWN = 10
_GRID_WIDTH = 100
_CELLS = {
    "builds": ("✓", "+", "green", ""),
    "fails": ("✗", "X", "red", ""),
    "partly": ("◐", "x", "red", "fails with some values of the other axes"),
    "other": ("!", "!", "yellow", "fails for another cause"),
    "unknown": ("?", "?", "yellow", "not built"),
    "outside": ("·", ".", "dim", ""),
}


def report_text(report: Report, root: Path, style: Style) -> str:
    gathered = {at for group in report.gathered for at in group.findings}
    sections = [_finding(f, report, root, style) for at, f in enumerate(report.findings) if at not in gathered]
    sections += [_gathered(group, report, style) for group in report.gathered]
    sections += [_hazards(report.hazards, style), _unchecked(report.unchecked, style), _notes(report.notes, style)]
    ending = [*_suspects(report.work.suspects), *stages_lines(report.work.stages, "went"), _summary(report, style)]
    sections.append(plan_lines(report, style) if report.stopped == "dry-run" else ending)
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def remarks_text(unchecked: Sequence[Unchecked], notes: Sequence[str], style: Style) -> str:
    return "".join(
        "\n" + "\n".join(lines) + "\n" for lines in (_unchecked(unchecked, style), _notes(notes, style)) if lines
    )


def presence_text(presence: Presence, root: Path, style: Style) -> str:
    def row(title: str, text: str) -> str:
        return f"  {style(f'{title:<13}', 'bold')} {style(text)}"

    share = f"{presence.count:,} of {counted(presence.configurations, 'configuration')}"
    lines = [*excerpt(root, presence.location, "", "", presence.directives, style), ""]
    lines.append(row("compiled when", f"{presence.condition}     {share}"))
    if len(set(presence.passes.values())) > 1:
        lines += [row(f"{side} pass", condition) for side, condition in presence.passes.items()]
    lines += [row("in", listed(list(presence.units)))] if presence.units else []
    return "\n".join([*lines, *_unchecked(presence.unchecked, style)]) + "\n"


def _finding(finding: Finding, report: Report, root: Path, style: Style) -> list[str]:
    def row(title: str, text: str) -> str:
        return f"  {style(f'{title:<11}', 'bold')} {text}"

    others = [note for note in finding.related if note.note.startswith("also: ")]
    notes = [note for note in finding.related if note not in others][:_NOTES_SHOWN]
    proof = f"confirmed by {finding.confirmed_by}" if finding.proof == "confirmed" else "predicted, not built"
    about = "" if finding.extent == "proven" else "an estimated "
    is_cut_short = report.stopped and finding.extent != "proven" and finding.proof == "confirmed"
    share = f"{about}{finding.configurations:,} of {counted(report.configurations, 'configuration')}"
    lines = [
        style(f"error[{finding.kind}]", "red") + style(f": {finding.message}", "bold"),
        *excerpt(root, finding.location, finding.label, finding.subject, notes, style),
        "",
        row("fails when", f"{style(finding.condition, 'red')}     {share}, {style(proof)}"),
    ]
    lines += [row("", style("and perhaps in more: the run was stopped", "dim"))] if is_cut_short else []
    if near := [change for change in finding.builds_with if len(change) <= _CHANGES_SHOWN]:
        shown = [name for name in finding.witness if _varies(report, name)]
        if len(shown) > _SETTINGS_SHOWN:
            shown = [
                name for name in shown if finding.witness[name] != report.axes.get(name, [None])[0] or name.islower()
            ]
        witness = ", ".join(_setting(name, finding.witness[name]) for name in shown)
        changes = ", or ".join(map(_change, near[:4]))
        lines.append(row("builds with", style(changes, "green") + style(f"     (from {witness})", "dim")))
    if others:
        lines.append(row("also at", style(listed([f"{note.file}:{note.line}" for note in others], 5))))
    if len(finding.units) > 1:
        lines.append(row("breaks", style(listed(list(finding.units)))))
    if finding.fix:
        lines.append(row("fix", style(f"`everybuild fix` can try to {finding.fix}")))
    return [
        *lines,
        row("reproduce", style(finding.reproduce)),
        *(_grid(finding.grid, style) if report.depth in ("cover", "exact") else []),
    ]


def _gathered(group: Gathered, report: Report, style: Style) -> list[str]:
    title = f": {len(group.findings)} causes fail only below {group.below}, where the project lists no architecture"
    lines = [style("error", "red") + style(title, "bold")]
    for finding in (report.findings[at] for at in group.findings):
        place = f"{finding.location.file}:{finding.location.line}"
        lines.append(
            style(f"  {place}: {finding.message}") + style(f"     ({finding.condition}; {finding.proof})", "dim")
        )
    return [
        *lines,
        "  --format json has each in full. If those architectures are not to be supported, put in everybuild.toml:",
        "    [matrix]",
        style(f'    exclude = ["{group.exclude}"]'),
    ]


def _notes(notes: Sequence[str], style: Style) -> list[str]:
    return [f"{style('note', 'bold')}: {style(note)}" for note in notes]


def _varies(report: Report, name: str) -> bool:
    return len(report.axes.get(name, "several")) > 1


def _setting(name: str, value: Value) -> str:
    if name in ("toolkit", "arch", "std", "host", "linker"):
        return spell(value)
    return name if value is True else f"not {name}" if value is False else f"{name}={value}"


def _change(values: Mapping[str, Value]) -> str:
    return " and ".join(_setting(name, value) for name, value in values.items())


def _grid(grid: Grid, style: Style) -> list[str]:
    if len(grid.toolkits) * len(grid.archs) <= 1:
        return []
    margin, width = max(map(len, grid.toolkits)) + 1, max(map(len, grid.archs)) + 2
    across = max(1, _GRID_WIDTH // width)
    lines = []
    for first in range(0, len(grid.archs), across):
        lines += [
            "",
            f"  {'':{margin}}" + "".join(f"{arch:^{width}}" for arch in grid.archs[first : first + across]).rstrip(),
        ]
        for toolkit, cells in zip(grid.toolkits, grid.cells, strict=True):
            looks = (_CELLS[cell] for cell in cells[first : first + across])
            marks = "".join(style(f"{look[not style.unicode]:^{width}}", look[2]) for look in looks)
            lines.append(f"  {toolkit:{margin}}{marks}".rstrip())
    used = {cell for row in grid.cells for cell in row}
    legend = [f"{look[not style.unicode]} {look[3]}" for cell, look in _CELLS.items() if cell in used and look[3]]
    return lines + ([style(f"  {'   '.join(legend)}", "dim")] if legend else [])


def _hazards(hazards: Sequence[Hazard], style: Style) -> list[str]:
    lines = [
        style(f"hazard[{hazard.kind}]", "yellow")
        + style(f" {hazard.location.file}:{hazard.location.line}: {hazard.message}")
        for hazard in hazards[:_LARGEST_SHOWN]
    ]
    return lines + [f"and {len(hazards) - _LARGEST_SHOWN} more hazards, in --format json"] * (
        len(hazards) > _LARGEST_SHOWN
    )


def _unchecked(unchecked: Sequence[Unchecked], style: Style) -> list[str]:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for item in unchecked:
        by_reason.setdefault((item.why, item.condition), []).append(item.what)
    lines = []
    for (why, condition), what in by_reason.items():
        where = "" if condition == "always" else f", when {condition}"
        lines += [style("unchecked", "yellow") + style(f": {listed(what)}{where}", "bold"), f"  {style(why)}"]
    return lines


def _suspects(suspects: Suspects) -> list[str]:
    text = f"Reading the source gave {counted(suspects.raised, 'suspect')}: the compiler tried {suspects.tried:,}"
    return [f"{text}, and cleared {suspects.refuted:,}."] * bool(suspects.refuted)


def _summary(report: Report, style: Style) -> str:
    work = report.work
    noun = "new finding" if report.baseline else "finding"
    found = counted(len(report.findings), noun) if report.findings else f"No {noun}"
    share = 100 * work.finished_runs // work.planned_runs if work.planned_runs else 100 * (not report.stopped)
    if report.unchecked and not (report.findings or work.planned_runs or report.depth == "predict"):
        found, share = "Nothing was built", 0
    part = f"{style(report.share)}, a part of " if report.share else ""
    text = (
        f" in {part}{counted(report.configurations, 'configuration')} at depth {report.depth}. "
        f"{share}% of the plan done "
        f"({work.finished_runs:,} of {'at least ' * report.plan.truncated}{work.planned_runs:,} compiles and links; "
        f"{counted(work.compiler_runs, 'tool run')}, {work.cache_hits:,} cached, {duration(work.seconds)})"
    )
    if report.depth == "predict":
        text = text.rpartition(" (")[0] + f" (nothing was compiled, {duration(work.seconds)})"
    if report.unchecked:
        text += f"; {len(report.unchecked):,} unchecked"
    if report.stopped:
        reason = "the budget ran out" if report.stopped == "budget" else "interrupted"
        text += f"; {reason}, and the next run goes on from here"
    return style(found, "red" if report.findings else "green" if report.complete else "yellow") + f"{text}."
