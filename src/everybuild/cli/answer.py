"""Deliver a command's answer, in the format and to the place that were asked for."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from everybuild.cli.progress import Reporter, style_for
from everybuild.model import Presence, Report
from everybuild.report.github import annotations, job_summary
from everybuild.report.json import as_json
from everybuild.report.junit import as_junit
from everybuild.report.sarif import as_sarif
from everybuild.report.style import Style, without_commands


def deliver(
    arguments: Namespace, reporter: Reporter, answer: object, as_text: Callable[[Style], str], root: Path | None = None
) -> None:
    """`root` is where the paths of a report start; by default, here."""
    reporter.close()
    root = root or Path.cwd()
    if arguments.format == "json":
        text = as_json(answer)
    elif arguments.format in ("sarif", "junit") and isinstance(answer, Report):
        text = (as_sarif if arguments.format == "sarif" else as_junit)(answer, root)
    else:
        text = as_text(Style() if arguments.output else style_for(sys.stdout))
        if isinstance(answer, Report | Presence):  # other answers, such as a patch, must arrive as they are
            text = without_commands(text)
    if arguments.format == "github" and isinstance(answer, Report):
        text = annotations(answer, root) + text
        _add_summary(job_summary(answer, root), reporter)
    if arguments.output:
        try:
            Path(arguments.output).write_text(text, encoding="utf-8")
            return
        except OSError:
            sys.stdout.buffer.write(text.encode())
            raise
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, errors="replace"))
    sys.stdout.flush()


def _add_summary(summary: str, reporter: Reporter) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(summary)
        except OSError as error:
            reporter.notice(f"the job summary was not written to {path} (GITHUB_STEP_SUMMARY): {error.strerror}")
