"""The answer of `fix` as text: a diff, between comments that `git apply` and `patch` pass over."""

from everybuild.model import Finding
from everybuild.model.repair import Fix, Repair, Unfixed
from everybuild.report.style import Style, counted, duration, why_stopped

_LOOKS = {"+": "green", "-": "red", "@": "blue"}


def repair_bytes(repair: Repair, style: Style, on_terminal: bool) -> bytes:
    """The patch keeps the bytes of the files, unless a terminal would act on them."""
    sections = [_fixed(fix, repair) for fix in repair.fixes] + [_unfixed(left) for left in repair.unfixed]
    sections += [[f"unchecked: {item.what}, when {item.condition}", f"  {item.why}"] for item in repair.unchecked]
    comments = [
        style(f"# {line}".rstrip(), "yellow" if line.startswith(("  review", "not fixed")) else "")
        for lines in sections
        for line in (*(part for text in lines for part in text.split("\n")), "")
    ]
    patch = repair.patch
    if on_terminal:
        lines = (line.rstrip("\r").expandtabs() for line in patch.split("\n"))
        patch = "\n".join(style(line, _LOOKS.get(line[:1], "")) for line in lines)
    text = "".join(f"{line}\n" for line in comments) + patch + style(f"# {summary(repair)}", "bold") + "\n"
    return text.encode("utf-8", "surrogateescape")


def _finding(verdict: str, finding: Finding) -> list[str]:
    place = f"{finding.location.file}:{finding.location.line}"
    return [f"{verdict}[{finding.kind}] {place}: {finding.message}", f"  fails when   {finding.condition}"]


def _fixed(fix: Fix, repair: Repair) -> list[str]:
    verdict = "fix" if fix.verified == "fully" else "partly verified fix"
    builds = f"{fix.builds:,} {'compile or link' if fix.builds == 1 else 'compiles and links'}"
    return [
        *(line for finding in fix.findings for line in _finding(verdict, finding)),
        *(f"  edit         {edit}" for edit in fix.edits),
        f"  verified     {fix.verified}, at depth {repair.depth}, by {builds}",
        *["  tokens       the same in every configuration that built before"] * fix.same_tokens,
        *(f"  review       {note}" for note in fix.review),
    ]


def _unfixed(left: Unfixed) -> list[str]:
    return [
        *_finding("not fixed", left.finding),
        *(f"  tried        {attempt.edit}; but {attempt.why_not}" for attempt in left.tried),
        f"  next         {left.decide}",
    ]


def summary(repair: Repair) -> str:
    work, fixed = repair.work, sum(len(fix.findings) for fix in repair.fixes)
    found = counted(fixed + len(repair.unfixed), "finding")
    if not repair.fixes:
        text = f"No patch for {found}" if repair.unfixed else "No finding to fix"
    else:
        partly = ", partly verified" * any(fix.verified != "fully" for fix in repair.fixes)
        text = f"{'Applied a' if repair.applied else 'A'} patch for {fixed:,} of {found}{partly}"
        text += ", marked for review" * any(fix.review for fix in repair.fixes)
    share = 100 * work.finished_runs // work.planned_runs if work.planned_runs else 100 * (not repair.stopped)
    text += f", in {counted(repair.configurations, 'configuration')} at depth {repair.depth}. "
    text += f"Not applied: {repair.withheld}. " * bool(repair.withheld)
    text += f"{share}% of the plan{' so far' * bool(repair.stopped)} done "
    text += f"({counted(work.compiler_runs, 'tool run')}, {duration(work.seconds)})"
    if repair.stopped:
        text += f"; {why_stopped(repair.stopped)}, and the next run goes on from here"
    return f"{text}."
