"""Run jobs in parallel on this machine, each once, and each after its inputs."""

from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from everybuild.model import Job, Outcome
from everybuild.run.builder import Builder


class Scheduler:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.processes = builder.site.toolbox.processes
        # More threads than processes: one that waits for a stage which another is running must not idle a core.
        self.width = self.processes.jobs + max(1, self.processes.jobs // 2)
        self._pool = ThreadPoolExecutor(self.width, "everybuild")
        self._futures: dict[Job, Future[Outcome]] = {}

    def submit(self, job: Job) -> Future[Outcome]:
        if job not in self._futures:
            # The pool starts work in order, so a job that waits for its inputs never keeps them from starting.
            inputs = [self.submit(needed) for needed in job.inputs]
            self._futures[job] = self._pool.submit(lambda: self.builder.outcome(job, [f.result() for f in inputs]))
        return self._futures[job]

    @staticmethod
    def wait(futures: Iterable[Future[Outcome]], seconds: float) -> set[Future[Outcome]]:
        return wait(futures, seconds, FIRST_COMPLETED).done

    def close(self) -> None:
        self.processes.stop()
        self._pool.shutdown(cancel_futures=True)
