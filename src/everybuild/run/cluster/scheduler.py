"""Run jobs on a cluster. Each job's output returns to this machine's cache, so a worker may die at any time."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import cache, cached_property, partial

from msgspec.structs import replace

from everybuild.errors import Stopped, Unavailable
from everybuild.model import Job, Outcome, Phase
from everybuild.preprocessor import Preprocessed
from everybuild.run.builder import Builder, stopped_by, unchecked_by
from everybuild.run.cluster import worker
from everybuild.run.cluster.connection import Batches, Connection
from everybuild.run.cluster.messages import Order, WorkerReply
from everybuild.run.cluster.snapshot import Snapshot
from everybuild.run.compiles import NOT_FOUND
from everybuild.run.scheduler import Scheduler, finished
from everybuild.store import Damaged, key_of
from everybuild.store.trees import tree_files
from everybuild.toolchains.services import Services

_ATTEMPTS = 12
"""A job comes back from each worker that needs files, and Dask may then give it to yet another."""
_BYTES_PER_MESSAGE = 32 << 20
_LEAST_TASKS = 8


class ClusterScheduler(Scheduler):
    """A scheduler that sends jobs to Dask workers."""

    def __init__(self, builder: Builder, connection: Connection, preprocessed: Preprocessed) -> None:
        super().__init__(builder)
        self.connection, self.preprocessed, self.events = connection, preprocessed, builder.services.events
        self.toolbox, self.store = builder.services.toolbox, builder.services.store
        self._batches = Batches(connection)
        self._supplying: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._compilers = cache(partial(worker.compilers_of, self.toolbox))
        self._was_empty = self._closed = False

    @property
    def cores(self) -> int:
        return self.connection.threads or super().cores

    @property
    def width(self) -> int:
        return max(2 * self.connection.threads, _LEAST_TASKS * self._batches.size)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self.builder.services, self.preprocessed, self.connection.run)

    def wait(self, futures: Iterable[Future[Outcome]], seconds: float) -> set[Future[Outcome]]:
        done = super().wait(futures, seconds)
        if not done and not self.connection.threads and not self._was_empty:
            self._was_empty = True
            self.events.notice(f"the cluster has no worker: waiting up to {self.connection.patience:g} s for one")
        return done

    def close(self) -> None:
        self._closed = True
        super().close()
        self.connection.close()

    def _start(self, job: Job, inputs: Sequence[Future[Outcome]]) -> Future[Outcome]:
        """Start a job. The order is made on this thread, because the first one reads every file to be sent."""
        try:
            order = self._snapshot.order(job)
        except (Unavailable, OSError) as error:
            return finished(unchecked_by(error))
        return self.connection.start(self._outcome(job, order, inputs))

    async def _outcome(self, job: Job, order: Order, futures: Sequence[Future[Outcome]]) -> Outcome:
        inputs = [future.result() if future.done() else await asyncio.wrap_future(future) for future in futures]
        try:
            given = {name: digest for outcome in inputs for name, digest in outcome.products.items()}
            return stopped_by(inputs) or await self._through_cache(job, replace(order, given=given))
        except (Unavailable, OSError, Damaged) as error:
            if self._closed:
                raise Stopped from None
            return unchecked_by(error)

    async def _through_cache(self, job: Job, order: Order) -> Outcome:
        """Run a job, or reuse a cached compile. Links use a worker's libraries, so only workers cache those."""
        if not job.source:
            return self._noted(job, await self._reply(order))
        key = key_of(on_cluster=job, files=self._snapshot.key, tools=self._compilers(job.command.toolkit))
        if (known := self.store.get("results", key, WorkerReply)) and known.outcome and self._is_whole(known.outcome):
            self.builder.steps.count(hits=known.runs + known.hits)
            return self._noted(job, known)
        reply = await self._reply(order)
        outcome = self._noted(job, reply)
        if any(failure.phase == Phase.PREPROCESS for failure in outcome.failures):
            return await self._checked_here(job, outcome)
        if outcome.status != "unchecked":
            self.store.put("results", key, replace(reply, blobs=[]))
        return outcome

    def _is_whole(self, outcome: Outcome) -> bool:
        return not self._snapshot.terms.linking or all(map(self.store.has_blob, outcome.products.values()))

    async def _reply(self, order: Order) -> WorkerReply:
        preferred, tree = None, order.job.command.tree
        for _ in range(_ATTEMPTS):
            reply = await self._batches.reply(order, preferred)
            if reply.outcome:
                for blob in reply.blobs:
                    await asyncio.to_thread(self.store.add_blob, blob)
                self.builder.steps.count(reply.runs, reply.hits)
                return reply
            preferred, generated = reply.worker, [tree, *tree_files(self.store, tree).values()] if tree else []
            await self._supply(preferred, [*self._snapshot.blobs, *generated, *order.given.values()])
        raise Unavailable("the workers do not keep the files that they are sent: check their free disk space")

    async def _supply(self, address: str, digests: Sequence[str]) -> None:
        async with self._supplying[address]:  # so that two jobs do not both send a file
            pending = await self.connection.call(address, worker.missing, list(dict.fromkeys(digests))) or []
            while pending:
                await self.connection.call(address, worker.receive, await asyncio.to_thread(self._some, pending))

    def _some(self, pending: list[str]) -> list[bytes]:
        blobs, size = [], 0
        while pending and size < _BYTES_PER_MESSAGE:
            blobs.append(self.store.blob(pending.pop()))
            size += len(blobs[-1])
        return blobs

    def _noted(self, job: Job, reply: WorkerReply) -> Outcome:
        assert reply.outcome
        toolkit = job.command.toolkit
        if reply.tools and reply.tools != self._compilers(toolkit):
            note = f"{toolkit} or its host compiler differs between some workers and this machine"
            if note not in self.notes:
                self.notes.append(note)
        return reply.outcome

    async def _checked_here(self, job: Job, there: Outcome) -> Outcome:
        """Repeat a preprocessor failure locally. A header missing only on a worker is not the project's fault."""
        here = await asyncio.wrap_future(super()._start(replace(job, until=Phase.PREPROCESS), ()))
        absent = [{name for f in outcome.failures for name in NOT_FOUND.findall(f.output)} for outcome in (there, here)]
        if missing := absent[0] - absent[1]:
            raise Unavailable(f"a worker is missing {min(missing)}, which this machine has: install it on every worker")
        if here.status != "failed":
            said = " ".join(there.failures[0].output.split())[:200]
            raise Unavailable(f"it fails only on a worker ({said}): install this machine's compilers on the workers")
        return there


def scheduler_for(services: Services, source: Preprocessed, cluster: Connection | None) -> Scheduler:
    return ClusterScheduler(Builder(services), cluster, source) if cluster else Scheduler(Builder(services))
