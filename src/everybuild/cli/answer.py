"""Deliver a command's answer, in the format and to the place that were asked for."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from everybuild.cli.progress import Reporter, style_for
from everybuild.errors import EverybuildError
from everybuild.report.json import as_json
from everybuild.report.style import Style


def require_writable(output: str | None) -> None:
    """Before the work, so that an hour's result is not lost to a typing slip."""
    if output is not None:
        path = Path(output)
        if path.is_dir() or not os.access(path if path.exists() else path.absolute().parent, os.W_OK):
            raise EverybuildError(
                f"cannot write to {output}: give --output a file in a folder that exists and is writable"
            )


def deliver(arguments: Namespace, reporter: Reporter, answer: object, as_text: Callable[[Style], str]) -> None:
    reporter.close()
    text = (
        as_json(answer)
        if arguments.format == "json"
        else as_text(Style() if arguments.output else style_for(sys.stdout))
    )
    if arguments.output:
        try:
            Path(arguments.output).write_text(text, encoding="utf-8")
            return
        except OSError:
            sys.stdout.buffer.write(text.encode())
            raise
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, errors="replace"))
    sys.stdout.flush()
