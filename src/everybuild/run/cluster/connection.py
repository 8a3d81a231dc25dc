"""The connection to a Dask scheduler: send orders, call a worker, and give up when the cluster is gone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, TypeVar
from uuid import uuid4

import msgspec

from everybuild.errors import EverybuildError, Unavailable
from everybuild.run.cluster import worker
from everybuild.run.cluster.messages import Order, WorkerReply, release

T = TypeVar("T")

_CONNECT_SECONDS = 4
_ANSWER_SECONDS = 120
_CLOSING_SECONDS = 5
_POLL_SECONDS = 0.5
_GATHERING_SECONDS = 0.01
_LARGEST_BATCH = 32
_LOST = "the connection to the scheduler was lost: run again"


@contextmanager
def connected(address: str | None, patience: float) -> Iterator["Connection | None"]:
    """Connect to `address`, if given. `patience` is how many seconds the cluster may be without workers."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise EverybuildError("--cluster needs Dask: run `pip install 'everybuild[cluster]'`") from None
    try:
        if not address.strip():  # Dask would look for a cluster of its own choice
            raise ValueError("the address is empty")
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="everybuild")  # type: ignore[no-untyped-call]
    except Exception as error:  # Dask's errors have no common base
        raise EverybuildError(
            f"--cluster: no Dask scheduler answers at `{address}` ({error or type(error).__name__}): "
            "start one with `dask scheduler`, and give its address, as in tcp://HOST:8786"
        ) from None
    try:
        connection = Connection(client, patience)
        try:
            connection.start(connection.check_workers()).result()
            yield connection
        finally:
            connection.close()
    finally:
        with suppress(Exception):
            client.close(timeout=_CLOSING_SECONDS)  # type: ignore[no-untyped-call]


class Connection:
    """One run's connection to a cluster. Its coroutines run on the event loop of Dask's client."""

    def __init__(self, client: Any, patience: float) -> None:
        self.client, self.patience = client, patience
        self.run = uuid4().hex
        self.threads = 0
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop
        self._release, self._numbers = release(), count()
        self._ended: asyncio.Future[str] = self._loop.create_future()
        """Why no more work can be done."""
        self._watching: asyncio.Task[None] | None = None

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def check_workers(self) -> None:
        """Check that each worker has this release. Workers that join later are checked with their first job."""
        try:
            self.threads = await self._count_threads()
            answers = await asyncio.wait_for(self.client.run(release, on_error="return"), _ANSWER_SECONDS)
        except (OSError, TimeoutError) as error:
            raise EverybuildError(f"--cluster: the cluster stopped answering ({error!r}): see its logs") from None
        for address, answer in answers.items():
            if isinstance(answer, ImportError | AttributeError):
                raise EverybuildError(f"the worker {address} cannot run everybuild ({answer}): install it there")
            if isinstance(answer, str) and answer != self._release:
                raise EverybuildError(worker.mismatch(address, answer, self._release))

    async def _count_threads(self) -> int:
        return sum((await asyncio.wait_for(self.client.nthreads(), _ANSWER_SECONDS)).values())

    async def _watch(self) -> None:
        last_seen = time.monotonic()
        while time.monotonic() - last_seen <= self.patience or self.threads:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if self.client.status != "running":
                    raise ConnectionError
                self.threads = await self._count_threads()
            except Exception:
                return self._end(_LOST)
            last_seen = time.monotonic() if self.threads else last_seen
        return self._end(f"the cluster had no worker for {self.patience:g} s: start some, or raise --timeout")

    def _end(self, why: str) -> None:
        if not self._ended.done():
            self._ended.set_result(why)

    async def _unless_ended(self, begin: Callable[[], Awaitable[T]]) -> T:
        async def begun() -> T:
            return await begin()

        self._watching = self._watching or asyncio.create_task(self._watch())
        if not self._ended.done():
            task = asyncio.create_task(begun())
            either: list[asyncio.Future[Any]] = [task, self._ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled():
                return task.result()
            task.cancel()
        raise Unavailable(self._ended.result() if self._ended.done() else _LOST)

    async def perform(self, orders: bytes, preferred: str | None) -> bytes:
        """Run encoded orders on a worker. If that worker dies, Dask gives them to another."""
        from distributed import KilledWorker

        place = {"workers": [preferred], "allow_other_workers": True} if preferred else {}
        key = f"everybuild-{self.run}{next(self._numbers):x}"
        try:
            replies: bytes = await self._unless_ended(
                lambda: self.client.submit(worker.perform, self._release, orders, key=key, **place)
            )
        except KilledWorker:
            raise Unavailable("several workers died while running this job: give them more memory") from None
        except (EverybuildError, Unavailable):
            raise
        except Exception as error:
            if self.client.status != "running":
                raise Unavailable(_LOST) from None
            raise EverybuildError(
                f"the cluster cannot run a job ({error!r}): "
                "install the same versions of everybuild and Dask for the scheduler and every worker"
            ) from None
        return replies

    async def call(self, address: str, function: Callable[[Any], Awaitable[T]], argument: object) -> T | None:
        """Call a function on one worker. Returns None if the worker is gone."""
        with suppress(ConnectionError, TimeoutError, KeyError):
            answers = await self._unless_ended(
                lambda: self.client.run(function, argument, workers=[address], on_error="ignore")
            )
            answer: T | None = answers.get(address)
            return answer
        return None

    def close(self) -> None:
        """Abandon the unfinished jobs, and stop their tools on the workers."""

        async def closing() -> None:
            self._end("the run was stopped")
            if self._watching:
                self._watching.cancel()
                await self.client.run(worker.finish, self.run, on_error="ignore")

        with suppress(Exception):
            self.start(asyncio.wait_for(closing(), _CLOSING_SECONDS)).result(_CLOSING_SECONDS + 1)


class Batches:
    """Sends several orders as one task while workers answer from their caches, as Dask then costs more than a job."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.size = 1
        self._open: tuple[list[Order], asyncio.Task[list[WorkerReply]]] | None = None

    async def reply(self, order: Order, preferred: str | None) -> WorkerReply:
        while not preferred and self.size > 1:
            if not self._open or len(self._open[0]) >= self.size:
                self._open = (fresh := list[Order]()), asyncio.create_task(self._send_soon(fresh))
            orders, sending = self._open
            orders.append(order)
            position = len(orders) - 1
            if position < len(replies := await sending):  # else the worker stopped before it
                return replies[position]
        return (await self._send([order], preferred))[0]

    async def _send_soon(self, orders: list[Order]) -> list[WorkerReply]:
        await asyncio.sleep(_GATHERING_SECONDS)
        if self._open and self._open[0] is orders:
            self._open = None
        return await self._send(orders, None)

    async def _send(self, orders: list[Order], preferred: str | None) -> list[WorkerReply]:
        packed = await self.connection.perform(msgspec.msgpack.encode(orders), preferred)
        replies = msgspec.msgpack.decode(packed, type=list[WorkerReply])
        self.size = min(self.size + len(replies), _LARGEST_BATCH) if replies[-1].was_quick else 1
        return replies
