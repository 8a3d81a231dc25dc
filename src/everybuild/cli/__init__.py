"""The command line. Whatever is heavy is imported only once a command needs it."""

import sys

from everybuild.version import __version__


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv == ["--version"]:
        print(f"everybuild {__version__}")
        return 0
    from everybuild.cli.arguments import parser

    arguments = parser().parse_args(argv or ["--help"])
    from everybuild.cli.commands import execute

    return execute(arguments)
