"""The space and the plan, as text for people."""

from collections.abc import Mapping, Sequence

from everybuild.model import Report
from everybuild.model.report import Builds, Stages
from everybuild.report.style import Style, counted, duration
from everybuild.space import Value, spell

_LARGEST_SHOWN = 10
_LONG = 600
_QUICKER = (
    "Quicker: --depth predict or quick; --since REV; a PATH; --only 'arch >= sm_80'; --budget 5m; "
    "or `everybuild init`, and shorten its lists."
)


def space_lines(count: int, axes: Mapping[str, Sequence[Value]], origins: Mapping[str, str], style: Style) -> list[str]:
    values: dict[str, list[str]] = {}
    for name, listed in axes.items():
        setting, _, member = name.partition("[")
        if member:
            values.setdefault(setting, []).extend([member[:-1]] * (True in listed))
        else:
            values[name] = [spell(value) or '""' for value in listed]
    lines = [style(counted(count, "configuration"), "bold")]
    for name, words in values.items():
        origin = style(f"     ({origins[name]})", "dim") if origins.get(name) else ""
        lines.append(style(f"  {name}: {'' if name in axes else 'any subset of '}{', '.join(words)}") + origin)
    return lines


def _size(report: Report) -> str:
    plan = report.plan
    return (
        f"{'At least ' * plan.truncated}{counted(plan.compiles, 'compile')} and {counted(plan.links, 'link')}, "
        f"where the whole matrix has {counted(plan.matrix_compiles, 'compile')}: "
        f"roughly {duration(plan.estimated_seconds)} if nothing is cached."
    )


def stages_lines(stages: Stages, verb: str) -> list[str]:
    if not (stages.front_ends or stages.unoptimised):
        return []
    return [
        f"Of the compiles, {stages.real:,} {verb} with the real flags, {stages.unoptimised:,} through the assembler "
        f"unoptimised, and {stages.front_ends:,} through the front ends alone."
    ]


def outlook_text(report: Report, style: Style) -> str:
    """What is said before the work starts."""
    lines = space_lines(report.configurations, report.axes, report.origins, style)
    lines += [_size(report)] * (report.depth != "predict") + [_QUICKER] * (report.plan.estimated_seconds > _LONG)
    return "\n".join(lines) + "\n"


def plan_lines(report: Report, style: Style) -> list[str]:
    lines = space_lines(report.configurations, report.axes, report.origins, style)
    largest = sorted(report.plan.runs.items(), key=lambda item: -item[1])
    lines += ["", style(f"Plan at depth {report.depth}", "bold")]
    lines += [style(f"  {runs:>7,}  {name}") for name, runs in largest[:_LARGEST_SHOWN]]
    if rest := largest[_LARGEST_SHOWN:]:
        lines.append(f"  {sum(runs for _, runs in rest):>7,}  {len(rest)} others")
    quicker = [_QUICKER] * (report.plan.estimated_seconds > _LONG)
    stages = stages_lines(report.plan.stages, "would go")
    return [*lines, "", *quicker, *stages, f"{_size(report)} 0% of the plan done (dry run)."]


def builds_text(builds: Builds, style: Style) -> str:
    lines = space_lines(builds.configurations, builds.axes, builds.origins, style)
    lines += [
        "",
        style(f"{counted(len(builds.builds), 'whole build')} to compile every line that can be compiled", "bold"),
    ]
    for build in builds.builds:
        changed = (
            name for name, value in build.items() if name in ("toolkit", "arch") or value != builds.default[name]
        )
        lines.append(style("  " + "  ".join(f"{name}={spell(build[name])}" for name in changed)))
    return "\n".join(lines) + "\n"
