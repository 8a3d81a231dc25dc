"""The command line. Slow imports are delayed, so that `--version` answers at once."""

import os
import sys

from everybuild.version import __version__

INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        _restart_in_utf8()
        argv = sys.argv[1:]
    if argv == ["--version"]:
        print(f"everybuild {__version__}")
        return 0
    try:
        from everybuild.cli.arguments import parser

        arguments = parser().parse_args(argv or ["--help"])
        from everybuild.cli.execute import execute

        return execute(arguments)
    except KeyboardInterrupt:  # the imports take long enough to be interrupted
        return INTERRUPTED


def _restart_in_utf8() -> None:
    """Restart Python in UTF-8 mode, because build files and tools write paths in UTF-8 whatever the locale."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.environ.setdefault("PYTHONIOENCODING", sys.getfilesystemencoding())  # the terminal is still the locale's
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
