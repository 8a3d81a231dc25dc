"""Check the current directory with no settings, and print the CPU time until the first compile starts."""

import os
import signal
import threading

import everybuild
from everybuild.errors import Stopped
from everybuild.run.compiles import Compile

_first = threading.Lock()


def _note(_: Compile) -> None:
    if _first.acquire(blocking=False):
        print(sum(os.times()[:4]), flush=True)
        os.kill(os.getpid(), signal.SIGINT)
    raise Stopped


if __name__ == "__main__":
    Compile.outcome = _note
    everybuild.check(".", cache=False)
