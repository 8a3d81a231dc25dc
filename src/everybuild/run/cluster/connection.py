"""The line to a Dask scheduler: run a task, or call a worker, and give up when the cluster is gone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, TypeVar
from uuid import uuid4

from everybuild.errors import EverybuildError, Unavailable
from everybuild.run.cluster import worker
from everybuild.run.cluster.messages import release

T = TypeVar("T")

_CONNECT_SECONDS = 4
_ANSWER_SECONDS = 120
_PARTING_SECONDS = 5
_POLL_SECONDS = 0.5
_LOST = "the connection to the scheduler was lost: run again"


@contextmanager
def connected(address: str | None, patience: float) -> Iterator["Connection | None"]:
    """`patience` is how many seconds the cluster may be without workers."""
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
            connection.start(connection.greet()).result()
            yield connection
        finally:
            connection.part()
    finally:
        with suppress(Exception):
            client.close(timeout=_PARTING_SECONDS)  # type: ignore[no-untyped-call]


class Connection:
    """Its coroutines run on the loop of Dask's client."""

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

    async def greet(self) -> None:
        """Workers that join later are checked with their first job."""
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
        """If its worker dies, Dask gives it to another."""
        from distributed import KilledWorker

        place = {"workers": [preferred], "allow_other_workers": True} if preferred else {}
        key = f"everybuild-{self.run}{next(self._numbers):x}"
        try:
            replies: bytes = await self._unless_ended(
                lambda: self.client.submit(worker.perform, self._release, orders, key=key, **place)
            )
        except KilledWorker:
            raise Unavailable("several workers died while they had this job: give them more memory") from None
        except (EverybuildError, Unavailable):
            raise
        except Exception as error:
            if self.client.status != "running":
                raise Unavailable(_LOST) from None
            raise EverybuildError(
                f"the cluster cannot run a job ({error!r}): "
                "install this everybuild and this Dask for the scheduler and every worker"
            ) from None
        return replies

    async def call(self, address: str, function: Callable[[Any], Awaitable[T]], argument: object) -> T | None:
        """None if the worker is gone."""
        with suppress(ConnectionError, TimeoutError, KeyError):
            answers = await self._unless_ended(
                lambda: self.client.run(function, argument, workers=[address], on_error="ignore")
            )
            answer: T | None = answers.get(address)
            return answer
        return None

    def part(self) -> None:
        """Give up what is not done, and end the tools that run for it."""

        async def parting() -> None:
            self._end("the run was stopped")
            if self._watching:
                self._watching.cancel()
                await self.client.run(worker.finish, self.run, on_error="ignore")

        with suppress(Exception):
            self.start(asyncio.wait_for(parting(), _PARTING_SECONDS)).result(_PARTING_SECONDS + 1)
