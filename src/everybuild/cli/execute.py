"""Run a parsed command, and turn its errors and signals into exit codes."""

import gc
import os
import signal
import sys
from argparse import Namespace

from everybuild.cli import INTERRUPTED
from everybuild.cli.progress import Reporter
from everybuild.errors import EverybuildError, Unavailable
from everybuild.report.output import require_writable


def execute(arguments: Namespace) -> int:
    # The tools have process groups of their own, so they must be stopped from here.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    reporter = Reporter()
    try:
        require_writable(arguments.output)
        from everybuild.cli.commands import COMMANDS

        return COMMANDS[arguments.command](arguments, reporter)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (EverybuildError, Unavailable, OSError) as error:
        reporter.error(str(error))
        return 3 if isinstance(error, Unavailable) else 2
    except MemoryError:
        reporter.error("the conditions or the source do not fit in memory: check fewer files, or list fewer options")
        return 3
    except Exception as error:  # Python's own exit code for this, 1, would mean "findings"
        if sys.flags.dev_mode:
            raise
        advice = "Please report it, with the output of a run under PYTHONDEVMODE=1"
        reporter.error(f"everybuild has a bug ({error!r}). {advice}")
        return 2
    finally:
        reporter.close()
        gc.freeze()  # otherwise Python spends a second at exit freeing the source's blocks
