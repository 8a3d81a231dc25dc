"""Send several orders as one task, while workers answer from their caches: Dask then costs more than the jobs do."""

import asyncio

import msgspec

from everybuild.run.cluster.connection import Connection
from everybuild.run.cluster.messages import Order, WorkerReply

_LARGEST = 32
_GATHERING_SECONDS = 0.01


class Batches:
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
        self.size = min(self.size + len(replies), _LARGEST) if replies[-1].was_quick else 1
        return replies
