"""`everybuild when`."""

from argparse import Namespace

from everybuild.api import when
from everybuild.api.roots import project_root
from everybuild.cli.answer import deliver
from everybuild.cli.options import space_options
from everybuild.cli.progress import Reporter
from everybuild.report.text import presence_text


def run(arguments: Namespace, reporter: Reporter) -> int:
    file, line = arguments.place
    presence = when(file, line, **space_options(arguments, reporter))
    root, _ = project_root([file], arguments.config)
    deliver(arguments, reporter, presence, lambda style: presence_text(presence, root, style))
    return 3 if presence.unchecked else 0
