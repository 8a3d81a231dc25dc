"""`everybuild.explain`."""

import io
import os
from typing import Unpack

from everybuild.api.roots import project_root
from everybuild.engine.cancellation import Cancellation
from everybuild.engine.options import ExplainOptions, Options
from everybuild.errors import EverybuildError
from everybuild.explain.investigation import Investigation
from everybuild.explain.logs.reading import read_log
from everybuild.model.explanation import Explanation, Log
from everybuild.report.output import StrPath


def explain(log: StrPath | io.BufferedReader, path: StrPath = ".", **keywords: Unpack[ExplainOptions]) -> Explanation:
    """Say why a build failed, which other configurations fail alike, and which small change makes it build.

    `log` is a file's name, or a file that is open for reading bytes. `path` is the project; if the log is not of that
    project, the answer is predicted from the log and the toolkits alone. The other arguments are those of `check`, but
    a dry run only reads the log.
    """
    options = Options.of(keywords, ExplainOptions)
    (root, _), cancellation = project_root([path], options.config), Cancellation(options)
    investigation = Investigation(_read(log), options, cancellation)
    with cancellation:
        cancellation.start_budget()
        if investigation.log.steps and not options.dry_run:
            investigation.do(root)
    return investigation.explanation(cancellation.stopped, cancellation.seconds)


def _read(log: StrPath | io.BufferedReader) -> Log:
    if not isinstance(log, str | os.PathLike):
        return read_log(log)
    try:
        with open(log, "rb") as stream:
            return read_log(stream)
    except OSError as error:
        way_out = "give the file with the build's output, or `-` for standard input"
        raise EverybuildError(f"cannot read the log {os.fspath(log)} ({error.strerror}): {way_out}") from error
