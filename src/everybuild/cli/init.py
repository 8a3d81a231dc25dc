"""`everybuild init`."""

from argparse import Namespace

from everybuild.api import init
from everybuild.cli.options import space_options
from everybuild.cli.progress import Reporter


def run(arguments: Namespace, reporter: Reporter) -> int:
    options = {
        name: value for name, value in space_options(arguments, reporter).items() if name not in ("config", "only")
    }
    reporter.notice(f"wrote {init(arguments.path, **options)}")
    return 0
