"""The space and the plan, as text for people."""

from collections.abc import Mapping, Sequence

from everybuild.model import Report
from everybuild.model.report import Builds, Stages
from everybuild.report.style import Style
from everybuild.report.wording import plan_size, summary
from everybuild.space import Value, spell
from everybuild.words import counted

_LARGEST_SHOWN = 10
_LONG = 600
_QUICKER = (
    "For a faster run: use --depth predict or quick, --since REV, a PATH, --only 'arch >= sm_80' or --budget 5m; "
    "or run `everybuild init` and shorten the lists in everybuild.toml."
)


def space_lines(count: int, axes: Mapping[str, Sequence[Value]], origins: Mapping[str, str], style: Style) -> list[str]:
    values: dict[str, list[str]] = {}
    for name, listed in axes.items():
        setting, _, member = name.partition("[")
        if member:
            values.setdefault(setting, []).extend([member[:-1]] if True in listed else [])
        else:
            values[name] = [spell(value) or '""' for value in listed]
    lines = [style(counted(count, "configuration"), "bold")]
    for name, words in values.items():
        origin = style(f"     ({origins[name]})", "dim") if origins.get(name) else ""
        lines.append(style(f"  {name}: {'' if name in axes else 'any subset of '}{', '.join(words)}") + origin)
    return lines


def stages_lines(stages: Stages, verb: str) -> list[str]:
    if not (stages.front_ends or stages.unoptimised):
        return []
    return [
        f"Of the compiles, {stages.real:,} {verb} with the real flags, {stages.unoptimised:,} unoptimised up to the "
        f"assembler, and {stages.front_ends:,} through the front ends only."
    ]


def rounds_lines(report: Report) -> list[str]:
    """For a plan that is not done: its rounds, and which of them are."""
    if not report.stopped or not report.rounds[1:]:
        return []
    if report.stopped == "dry-run":
        return ["Rounds: " + ", ".join(f"{each.name} ({each.planned_runs:,})" for each in report.rounds) + "."]
    finished = ", ".join(each.name for each in report.rounds if each.finished)
    rest = ", ".join(f"{r.name} ({r.finished_runs:,} of {r.planned_runs:,})" for r in report.rounds if not r.finished)
    return [f"Rounds finished: {finished or 'none'}." + (rest and f" Not finished: {rest}.")]


def outlook_text(report: Report, style: Style) -> str:
    """The space and the size of the plan, shown before the work starts."""
    lines = space_lines(report.configurations, report.axes, report.origins, style)
    if report.depth != "predict":
        lines.append(plan_size(report.plan))
    return "\n".join([*lines, *_advice(report)]) + "\n"


def _advice(report: Report) -> list[str]:
    return [_QUICKER] if report.plan.estimated_seconds > _LONG else []


def plan_lines(report: Report, style: Style) -> list[str]:
    lines = space_lines(report.configurations, report.axes, report.origins, style)
    largest = sorted(report.plan.runs.items(), key=lambda item: -item[1])
    lines += ["", style(f"Plan at depth {report.depth}", "bold")]
    lines += [style(f"  {runs:>7,}  {name}") for name, runs in largest[:_LARGEST_SHOWN]]
    if rest := largest[_LARGEST_SHOWN:]:
        lines.append(f"  {sum(runs for _, runs in rest):>7,}  {len(rest)} others")
    stages = stages_lines(report.plan.stages, "would run")
    return [*lines, "", *_advice(report), *rounds_lines(report), *stages, summary(report)]


def builds_lines(builds: Builds, style: Style) -> list[str]:
    lines = space_lines(builds.configurations, builds.axes, builds.origins, style)
    title = f"{counted(len(builds.builds), 'whole build')} to compile every line that can be compiled"
    lines += ["", style(title, "bold")]
    for build, flags in zip(builds.builds, builds.flags, strict=True):
        changed = (name for name in build if name in ("toolkit", "arch") or build[name] != builds.default[name])
        lines.append(style("  " + "  ".join(f"{name}={spell(build[name])}" for name in changed)))
        lines += [style(f"      {flags}", "dim")] if flags else []
    return lines
