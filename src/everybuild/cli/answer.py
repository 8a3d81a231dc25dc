"""Write a command's result, in the format and to the file that were asked for."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from everybuild.cli.progress import Reporter, style_for
from everybuild.model import Presence, Report
from everybuild.model.repair import Repair
from everybuild.report.formats import REPORT_FORMATS
from everybuild.report.json import as_json
from everybuild.report.repair import repair_bytes, summary
from everybuild.report.style import Style, without_commands


def deliver(
    arguments: Namespace, reporter: Reporter, answer: object, as_text: Callable[[Style], str], root: Path | None = None
) -> None:
    """Write the result. A report's paths are relative to `root`, which is by default the current directory."""
    reporter.close()
    if arguments.format == "json":
        text = as_json(answer)
    else:
        text = as_text(Style() if arguments.output else style_for(sys.stdout))
        if isinstance(answer, Report | Presence):  # other results, such as a matrix for CI, must not be altered
            text = without_commands(text)
    if isinstance(answer, Report) and (chosen := REPORT_FORMATS.get(arguments.format)):
        text = chosen.render(answer, root or Path.cwd()) + (text if chosen.with_text else "")
        if chosen.job_summary:
            _add_job_summary(chosen.job_summary(answer), reporter)
    if arguments.output:
        try:
            Path(arguments.output).write_text(text, encoding="utf-8")
            return
        except OSError:
            sys.stdout.buffer.write(text.encode())
            raise
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, errors="replace"))
    sys.stdout.flush()


def deliver_patch(repair: Repair, output: str | None, reporter: Reporter) -> None:
    """Write the result of `fix` as bytes, because the locale must not recode a patch."""
    reporter.close()
    on_terminal = not output and sys.stdout.isatty()
    data = repair_bytes(repair, style_for(sys.stdout) if on_terminal else Style(), on_terminal)
    if output:
        Path(output).write_bytes(data)
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    if sys.stderr.isatty() and not on_terminal:  # otherwise `fix | git apply` would hide a call for review
        reporter.notice(summary(repair))


def _add_job_summary(text: str, reporter: Reporter) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            reporter.notice(f"the job summary was not written to {path} (GITHUB_STEP_SUMMARY): {error.strerror}")
