"""Carry out a parsed command, and give its exit code."""

import gc
import os
import signal
import sys
from argparse import Namespace
from importlib import import_module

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
        code: int = import_module(f"everybuild.cli.{arguments.command}").run(arguments, reporter)
        return code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (EverybuildError, Unavailable, OSError) as error:
        reporter.error(str(error))
        return 3 if isinstance(error, Unavailable) else 2
    except MemoryError:
        reporter.error("the conditions or the source do not fit in memory: check fewer files, or list fewer switches")
        return 3
    except Exception as error:  # Python's own exit code for this, 1, would mean "findings"
        if sys.flags.dev_mode:
            raise
        said = f"everybuild has a bug ({error!r}). Please report it, with the output of a run under PYTHONDEVMODE=1"
        reporter.error(said)
        return 2
    finally:
        reporter.close()
        gc.freeze()  # else Python spends a second at exit on taking the source's blocks apart
