"""`everybuild cache`."""

from argparse import Namespace

from everybuild.api.cache import Usage, cache_usage, clear_cache
from everybuild.cli.answer import deliver
from everybuild.cli.progress import Reporter
from everybuild.report.style import Style, megabytes
from everybuild.store.upkeep import LIMIT_VARIABLE

_MEANINGS = {
    "results": "verdicts about projects",
    "facts": "what is known about the tools",
    "blobs": "files that the tools made",
    "trees": "generated files, laid out for the tools",
}


def run(arguments: Namespace, reporter: Reporter) -> int:
    usage = clear_cache() if arguments.action == "clear" else cache_usage()
    deliver(arguments, reporter, usage, lambda style: _text(usage, style))
    return 0


def _text(usage: Usage, style: Style) -> str:
    if usage.removed is not None:
        rest = f" {megabytes(usage.size)} stay, which a running check may be using." if usage.size else ""
        return style(f"Removed {megabytes(usage.removed)} from {usage.folder}.{rest}\n")
    limit = "no limit" if usage.limit is None else f"a limit of {megabytes(usage.limit)}"
    rows = [f"  {shelf:<8}{megabytes(size):>10}  {_MEANINGS[shelf]}" for shelf, size in usage.parts.items()]
    total = f"{megabytes(usage.size)}, with {limit} ({LIMIT_VARIABLE}). Toolchains are not counted."
    return "\n".join([style(usage.folder, "bold"), *rows, total, ""])
