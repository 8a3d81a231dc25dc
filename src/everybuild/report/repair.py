"""The result of `fix` as text: a diff, between comments that `git apply` and `patch` ignore."""

from everybuild.model import Finding
from everybuild.model.repair import Fix, Repair, Unfixed
from everybuild.report.style import Style, duration
from everybuild.report.wording import percent_done, why_stopped
from everybuild.words import counted

_LOOKS = {"+": "green", "-": "red", "@": "blue"}


def repair_bytes(repair: Repair, style: Style, on_terminal: bool) -> bytes:
    """The comments and the patch. The patch keeps the bytes of the files, unless a terminal would act on them."""
    comments = "".join(_fixed(fix, repair, style) for fix in repair.fixes)
    comments += "".join(_unfixed(left, style) for left in repair.unfixed)
    for item in repair.unchecked:
        comments += _comment([f"unchecked: {item.what}, when {item.condition}", f"  {item.why}", ""], style)
    patch = repair.patch
    if on_terminal:
        lines = (line.rstrip("\r").expandtabs() for line in patch.split("\n"))
        patch = "\n".join(style(line, _LOOKS.get(line[:1], "")) for line in lines)
    text = comments + patch + style(f"# {summary(repair)}", "bold") + "\n"
    return text.encode("utf-8", "surrogateescape")


def _comment(texts: list[str], style: Style, look: str = "") -> str:
    return "".join(style(f"# {line}".rstrip(), look) + "\n" for text in texts for line in text.split("\n"))


def _finding(verdict: str, finding: Finding, style: Style, look: str = "") -> str:
    headline = _comment([f"{verdict}[{finding.kind}] {finding.location}: {finding.message}"], style, look)
    return headline + _comment([f"  fails when   {finding.condition}"], style)


def _fixed(fix: Fix, repair: Repair, style: Style) -> str:
    verdict = "fix" if fix.verified == "fully" else "partly verified fix"
    builds = f"{fix.builds:,} {'compile or link' if fix.builds == 1 else 'compiles and links'}"
    rows = [f"  edit         {edit}" for edit in fix.edits]
    rows.append(f"  verified     {fix.verified}, at depth {repair.depth}, by {builds}")
    if fix.same_tokens:
        rows.append("  tokens       the same in every configuration that built before")
    review = _comment([f"  review       {note}" for note in fix.review], style, "yellow")
    return "".join(_finding(verdict, one, style) for one in fix.findings) + f"{_comment(rows, style)}{review}#\n"


def _unfixed(left: Unfixed, style: Style) -> str:
    rows = [f"  tried        {attempt.edit}; but {attempt.why_not}" for attempt in left.tried]
    rows += [f"  next         {left.decide}", ""]
    return _finding("not fixed", left.finding, style, "yellow") + _comment(rows, style)


def summary(repair: Repair) -> str:
    work, fixed = repair.work, sum(len(fix.findings) for fix in repair.fixes)
    found = counted(fixed + len(repair.unfixed), "finding")
    if not repair.fixes:
        text = f"No patch for {found}" if repair.unfixed else "No finding to fix"
    else:
        partly = ", partly verified" if any(fix.verified != "fully" for fix in repair.fixes) else ""
        text = f"{'Applied a' if repair.applied else 'A'} patch for {fixed:,} of {found}{partly}"
        text += ", marked for review" if any(fix.review for fix in repair.fixes) else ""
    text += f", in {counted(repair.configurations, 'configuration')} at depth {repair.depth}. "
    text += f"Not applied: {repair.withheld}. " if repair.withheld else ""
    text += f"{percent_done(repair)}% of the plan{' so far' if repair.stopped else ''} done"
    return f"{text} ({counted(work.compiler_runs, 'tool run')}, {duration(work.seconds)}){why_stopped(repair)}."
