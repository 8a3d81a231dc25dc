"""Turn the options that several commands share into arguments of the library calls."""

import math
import sys
from argparse import Namespace
from typing import Any

from everybuild.cli.progress import Reporter

_TERMINAL_BUDGET = 600.0
_LONGEST_TIMEOUT = 2e6  # what a poll can wait


def space_options(arguments: Namespace, reporter: Reporter) -> dict[str, Any]:
    only = arguments.only and (
        arguments.only[0] if len(arguments.only) == 1 else " and ".join(map("({})".format, arguments.only))
    )
    return {
        "config": arguments.config,
        "toolkit": arguments.toolkit and ",".join(arguments.toolkit),
        "arch": arguments.arch and ",".join(arguments.arch),
        "only": only,
        "build_system": arguments.build_system,
        "offline": arguments.offline,
        "sandbox": not arguments.no_sandbox,
        "events": reporter,
    }


def work_options(arguments: Namespace) -> dict[str, Any]:
    budget = arguments.budget
    if budget is None and sys.stderr.isatty():
        budget = _TERMINAL_BUDGET
    return {
        "depth": arguments.depth,
        "budget": None if budget == math.inf else budget,
        "jobs": arguments.jobs,
        "timeout": min(arguments.timeout, _LONGEST_TIMEOUT),
        "cache": not arguments.no_cache,
    }
