"""The ledger as one sentence."""

from collections.abc import Sequence
from itertools import groupby

from everybuild.model import Report
from everybuild.model.coverage import Coverage
from everybuild.words import counted


def shown_by(coverage: Coverage, report: Report) -> str:
    files, regions = coverage.files, coverage.regions
    wanted = files.checked + files.unchecked, regions.checked + regions.unchecked
    excluded = f" {counted(files.excluded, 'file')} {'is' if files.excluded == 1 else 'are'} excluded." * bool(
        files.excluded
    )
    if report.depth in ("predict", "quick") and files.checked:
        read = f"{_share((files.checked, regions.checked), wanted)} were read"
        if not (unseen := wanted[0] - files.compiled):
            return f"{read}, and a compiler saw each file.{excluded}"
        return f"{read}; no compiler saw {counted(unseen, 'file') if files.compiled else 'any'}.{excluded}"
    if not files.compiled:
        return f"No file was compiled.{excluded}"
    compiled = f"{_share((files.compiled, regions.compiled), wanted)} were compiled"
    if report.stopped:
        oldest = next(iter(coverage.toolkits.values()), 0)
        return f"{compiled} once; the oldest toolkit has seen {oldest}%.{excluded}"
    toolkits = [name for name, share in coverage.toolkits.items() if share]
    spans = " and ".join([*_spans(toolkits, "-"), *_spans(coverage.compiled_archs, "")])
    return f"{compiled}{spans and ', with '}{spans}.{excluded}"


def _share(done: tuple[int, int], wanted: tuple[int, int]) -> str:
    files, regions = counted(wanted[0], "file"), counted(wanted[1], "region")
    if done == wanted:
        return f"{'All ' if wanted[0] > 1 else ''}{files} and {regions}"
    return f"{done[0]:,} of {files} and {done[1]:,} of {regions}"


def _spans(names: Sequence[str], mark: str) -> list[str]:
    """From the first to the last of each vendor. What precedes `mark` is said only once."""
    groups = (list(group) for _, group in groupby(names, lambda name: name[:2]))
    return [f"{own[0]} to {own[-1].split(mark, 1)[-1] if mark else own[-1]}" if own[1:] else own[0] for own in groups]
