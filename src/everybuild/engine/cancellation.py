"""Stop the tools of a command when its budget ends or the user interrupts it."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from everybuild.engine.options import Options
from everybuild.errors import Stopped
from everybuild.model.report import Ending
from everybuild.sandbox import Sandbox
from everybuild.store import Processes
from everybuild.store.capacity import default_jobs


class Cancellation:
    """The processes and the clock of one command. Leaving it as a context ends both, and suppresses a stop."""

    def __init__(self, options: Options) -> None:
        sandbox = Sandbox(options.sandbox, options.offline)
        self.processes = Processes(options.jobs or default_jobs(), options.timeout, sandbox)
        self.budget = None if options.dry_run else options.budget
        self.stopped: Ending = "dry-run" if options.dry_run else None
        self._began = self._end = math.inf
        self._created = time.monotonic()
        self._timer = threading.Timer(min(self.budget or 0, threading.TIMEOUT_MAX), self.processes.stop)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._created

    def start_budget(self) -> None:
        """Only the first call counts."""
        if self.budget is not None and not self._timer.ident:
            self._timer.start()
            self._began = time.monotonic()
            self._end = self._began + self.budget

    def share_the_rest(self) -> None:
        """From now on, a share is one of the time that is left."""
        self._began = time.monotonic()

    def deadline(self, share: float) -> float:
        """The time at which this share of the budget is spent."""
        return math.inf if self._end == math.inf else self._began + share * (self._end - self._began)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Record why the work was stopped, and pass an interrupt on as `Stopped`."""
        try:
            yield
        except (Stopped, KeyboardInterrupt) as stop:
            self._note(stop)
            raise Stopped from stop

    def resumed(self) -> "Cancellation":
        """To enter again, for work that follows. Its tools start only if nothing was stopped."""
        if not self.stopped:
            self.processes.resume()
        return self

    def _note(self, stop: BaseException) -> None:
        self.processes.stop()
        if self.stopped in (None, "dry-run"):
            self.stopped = "budget" if isinstance(stop, Stopped) else "interrupt"

    def __enter__(self) -> "Cancellation":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._timer.cancel()
        self.processes.stop()
        if isinstance(error, Stopped | KeyboardInterrupt):
            self._note(error)
        return isinstance(error, Stopped | KeyboardInterrupt)
