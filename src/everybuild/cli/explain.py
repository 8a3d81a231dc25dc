"""`everybuild explain`."""

import io
import sys
from argparse import Namespace
from typing import cast

from everybuild.api import explain
from everybuild.api.roots import project_root
from everybuild.cli import INTERRUPTED
from everybuild.cli.answer import deliver
from everybuild.cli.options import space_options, work_options
from everybuild.cli.progress import Reporter
from everybuild.report.explanation import explanation_text


def run(arguments: Namespace, reporter: Reporter) -> int:
    if arguments.log == "-" and sys.stdin.isatty():
        reporter.notice("Paste the log, then press Ctrl-D.")
    explanation = explain(
        cast("io.BufferedReader", sys.stdin.buffer) if arguments.log == "-" else arguments.log,
        arguments.path,
        dry_run=arguments.dry_run,
        classes=not arguments.no_classes,
        **work_options(arguments),
        **space_options(arguments, reporter),
    )
    root, _ = project_root([arguments.path], arguments.config)
    deliver(arguments, reporter, explanation, lambda style: explanation_text(explanation, root, style), root)
    if explanation.stopped == "interrupt":
        return INTERRUPTED
    if explanation.stopped == "budget" and not explanation.findings:
        return 3  # the log has an error, so silence would be no answer
    return explanation.exit_code()
