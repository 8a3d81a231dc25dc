"""Run jobs in parallel on this machine, each once, and each after its inputs."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from everybuild.model import Job, Outcome
from everybuild.run.builder import Builder

_REMEMBERED = 10_000
"""How many jobs are remembered, so that memory does not grow with the plan. Older ones are found in the cache."""


class Scheduler:
    """A thread pool for jobs. Submitting an equal job again returns the same future."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.processes = builder.services.processes
        self.notes: list[str] = []
        # More threads than processes: a thread that waits for another thread's stage must not leave a core idle.
        self._threads = self.processes.jobs + max(1, self.processes.jobs // 2)
        self._pool = ThreadPoolExecutor(self._threads, "everybuild")
        self._futures: OrderedDict[Job, Future[Outcome]] = OrderedDict()

    @property
    def cores(self) -> int:
        return self.processes.jobs

    @property
    def width(self) -> int:
        """How many jobs keep it busy."""
        return self._threads

    def submit(self, job: Job) -> Future[Outcome]:
        if job not in self._futures:
            self._futures[job] = self._start(job, [self.submit(needed) for needed in job.inputs])
        self._futures.move_to_end(job)
        if len(self._futures) > _REMEMBERED:
            self._futures.popitem(last=False)
        return self._futures[job]

    def _start(self, job: Job, inputs: Sequence[Future[Outcome]]) -> Future[Outcome]:
        # The pool starts work in order, so a job that waits for its inputs never keeps them from starting.
        return self._pool.submit(lambda: self.builder.outcome(job, [future.result() for future in inputs]))

    def wait(self, futures: Iterable[Future[Outcome]], seconds: float) -> set[Future[Outcome]]:
        return wait(futures, seconds, FIRST_COMPLETED).done

    def close(self) -> None:
        """Shut down. If jobs are unfinished, their processes are stopped and no new process can start."""
        if not all(future.done() for future in self._futures.values()):
            self.processes.stop()
        self._pool.shutdown(cancel_futures=True)


def finished(outcome: Outcome) -> Future[Outcome]:
    """A completed future, for a job that cannot be started."""
    future: Future[Outcome] = Future()
    future.set_result(outcome)
    return future
