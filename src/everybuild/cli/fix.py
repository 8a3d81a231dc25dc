"""`everybuild fix`."""

import sys
from argparse import Namespace
from pathlib import Path

from everybuild.api import fix
from everybuild.cli import INTERRUPTED
from everybuild.cli.answer import deliver
from everybuild.cli.options import space_options, work_options
from everybuild.cli.progress import Reporter, style_for
from everybuild.model.repair import Repair
from everybuild.report.repair import repair_bytes, summary
from everybuild.report.style import Style


def run(arguments: Namespace, reporter: Reporter) -> int:
    repair = fix(
        *arguments.paths,
        apply=arguments.apply,
        partial=arguments.partial,
        **work_options(arguments),
        **space_options(arguments, reporter),
    )
    if arguments.format == "json":
        deliver(arguments, reporter, repair, lambda style: "")
    else:
        _deliver_patch(repair, arguments.output, reporter)
    return INTERRUPTED if repair.stopped == "interrupt" else repair.exit_code(arguments.require_complete)


def _deliver_patch(repair: Repair, output: str | None, reporter: Reporter) -> None:
    """As bytes, since the locale must not recode a patch."""
    reporter.close()
    on_terminal = not output and sys.stdout.isatty()
    data = repair_bytes(repair, style_for(sys.stdout) if on_terminal else Style(), on_terminal)
    if output:
        Path(output).write_bytes(data)
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    if sys.stderr.isatty() and not on_terminal:  # else `fix | git apply` would hide a call for review
        reporter.notice(summary(repair))
