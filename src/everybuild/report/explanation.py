"""The result of `explain`, as text for people."""

from pathlib import Path

from msgspec.structs import replace

from everybuild.model import Finding
from everybuild.model.explanation import Explanation, FailedStep, Remedy, Setup
from everybuild.report.style import Style, duration
from everybuild.report.text import cause_rows, closing_lines, error_line, finding_sections, joined, remark_sections
from everybuild.report.wording import why_stopped
from everybuild.words import counted, listed

_STEPS_SHOWN, _WORDS_SHOWN, _WIDEST = 3, 6, 300


def explanation_text(explanation: Explanation, root: Path, style: Style) -> str:
    steps, findings = explanation.log.steps, explanation.findings
    sections = [_step(step, style) for step in steps[:_STEPS_SHOWN]]
    if len(steps) > _STEPS_SHOWN:
        sections.append([f"and {counted(len(steps) - _STEPS_SHOWN, 'more failed step')}"])
    in_project = any(finding.reproduce for finding in findings)
    helps = [_help(explanation, number, style) for number in range(len(findings))]
    if in_project:
        # The remedies say what `builds_with` would.
        shown = tuple(replace(f, builds_with=()) if f.units else f for f in findings)
        plain = replace(explanation, findings=shown, unchecked=(), stopped=None)
        sections += [*finding_sections(plain, root, style), *helps]
    else:
        sections += [[*_guess(finding, style), *lines] for finding, lines in zip(findings, helps, strict=True)]
    ending = closing_lines(plain, style) if in_project and not explanation.stopped else [_summary(explanation, style)]
    return joined([*sections, *remark_sections(explanation.unchecked, explanation.notes, style), ending])


def _step(step: FailedStep, style: Style) -> list[str]:
    first = step.errors[0]
    place = "".join(f"{place.file.rpartition('/')[2]}:{place.line}: " for place in first.places[:1])
    more = f"  (and {len(step.errors) - 1} more)" if len(step.errors) > 1 else ""
    target = f" of {step.target.rpartition('/')[2]}" if step.target else ""
    return [
        style("log", "blue") + style(f": a failed {step.action}{target}"[:_WIDEST], "bold"),
        style.row("error", style(f"{place}{first.message}"[:200] + more)),
        *(style.row(title, style(text[:_WIDEST])) for title, text in _configuration(step.configuration) if text),
    ]


def _configuration(setup: Setup) -> list[tuple[str, str]]:
    tools = [setup.toolkit or setup.vendor, " ".join(setup.archs), setup.std, setup.host, setup.linker, setup.compiler]
    tools += map(" ".join, setup.packages.items())
    macros = [name if value is True else f"{name}={value}" for name, value in (setup.macros or {}).items()]
    options = [f"{name}={value}" for name, value in setup.options.items() if value and not name.startswith("CMAKE_")]
    return [
        ("built with", ", ".join(filter(None, tools)) or "not shown"),
        ("options", listed(options, _WORDS_SHOWN)),
        ("macros", listed(macros, _WORDS_SHOWN)),
    ]


def _guess(finding: Finding, style: Style) -> list[str]:
    lines = [error_line(finding.kind, finding.message[:_WIDEST], style)]
    if finding.migration:
        lines += cause_rows(finding.migration, style)
        if not finding.label:
            return lines
    if finding.label:
        lines.append(style.row("because", style(finding.label[:_WIDEST])))
    condition = finding.condition if finding.configurations else "unknown from the log alone"
    return [*lines, style.row("fails when", style(f"{condition}     predicted, not built"[:_WIDEST]))]


def _help(explanation: Explanation, number: int, style: Style) -> list[str]:
    finding = explanation.findings[number]
    remedies = [remedy for remedy in explanation.remedies if remedy.finding == number]
    several = len(explanation.findings) > 1 and bool(finding.reproduce)
    title = style("help", "green") + style(f" for {finding.location}: " if several else ": ")
    if not remedies:
        tried = finding.proof == "confirmed" and finding.units and not explanation.stopped
        return [f"{title}no nearby configuration was seen to build"] if tried else []
    advice = style(", or ".join(remedy.advice for remedy in remedies), "bold")
    return [title + advice, style(f"  {_proof(remedies)}", "dim")]


def _proof(remedies: list[Remedy]) -> str:
    if not all(remedy.built for remedy in remedies):
        return "predicted, not built"
    if all(remedy.whole for remedy in remedies):
        return "verified: the whole project builds that way"
    common = [name for name in remedies[0].built if all(name in remedy.built for remedy in remedies)]
    return f"verified on {listed(common) or 'what failed'}; the rest of the project was not built"


def _summary(explanation: Explanation, style: Style) -> str:
    count, work = len(explanation.findings), explanation.work
    found = style(counted(count, "finding"), "red") if count else "No finding"
    if explanation.stopped == "dry-run":
        return "The log was only read. 0% of the plan done (dry run)."
    if explanation.stopped:
        share = 100 * work.finished_runs // max(work.planned_runs, work.finished_runs + 1)
        return f"{found}. At most {share}% of the plan done{why_stopped(explanation)}."
    if not explanation.log.steps:
        return f"{found}: the log holds no error from a compiler, a linker or CMake. 100% of the plan done."
    basis = ", predicted from the log and the toolkits alone" if count else ": the cause of the log's error is unknown"
    return f"{found}{basis}. 100% of the plan done ({duration(work.seconds)})."
