"""`everybuild matrix`."""

import json
from argparse import Namespace

from everybuild.api import matrix
from everybuild.cli.answer import deliver
from everybuild.cli.options import space_options
from everybuild.cli.progress import Reporter
from everybuild.report.space import builds_text
from everybuild.report.style import Style
from everybuild.report.text import remarks_text


def run(arguments: Namespace, reporter: Reporter) -> int:
    builds = matrix(arguments.path, **space_options(arguments, reporter))

    def as_text(style: Style) -> str:
        if arguments.format == "github":  # one line, as $GITHUB_OUTPUT takes it
            return json.dumps({"include": builds.builds}) + "\n"
        return builds_text(builds, style) + remarks_text(builds.unchecked, builds.notes, style)

    deliver(arguments, reporter, builds, as_text)
    return 3 if builds.unchecked else 0
