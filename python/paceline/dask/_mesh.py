"""The exchanges between ranks, over the workers' own connections.

Each pair of ranks keeps one connection for the length of a job. It is made to the worker's own port and under the
cluster's security, and it breaks the moment that either rank fails or dies, which is how the others find out.
"""

from __future__ import annotations

import asyncio
import queue
from collections.abc import Callable
from typing import Any

from distributed.comm.core import connect
from distributed.core import Status

_OPERATION = "paceline_join"
_LOOK_UP_SECONDS = 0.2


class Stopped(Exception):
    """This rank has nothing wrong with it, but the job cannot go on."""


class Mesh:
    """One rank's connections. Only `deal` and `hang_up` are for the task's thread; the rest runs on the event loop."""

    def __init__(self, worker: Any, job: str, addresses: list[str]) -> None:
        self.rank, self.ranks = addresses.index(worker.address), len(addresses)
        self.is_wanted: Callable[[], bool] = lambda: True
        self._worker, self._job, self._addresses = worker, job, addresses
        self._loop = asyncio.get_running_loop()
        self._is_open = True
        self._peers = [rank for rank in range(self.ranks) if rank != self.rank]
        # In either direction, None is the last message.
        self._inboxes: dict[int, queue.SimpleQueue[bytes | None]] = {peer: queue.SimpleQueue() for peer in self._peers}
        self._outboxes: dict[int, asyncio.Queue[bytes | None]] = {peer: asyncio.Queue() for peer in self._peers}
        self._calls: list[asyncio.Task[None]] = []

    def deal(self, messages: list[bytes]) -> list[bytes]:
        """Sends each other rank its message, and returns theirs."""
        self._check()
        self._loop.call_soon_threadsafe(self._post, messages)
        return [b"" if rank == self.rank else self._receive(rank) for rank in range(self.ranks)]

    def hang_up(self) -> None:
        """Closes the connections, once all that was sent has gone."""
        self._is_open = False
        self._loop.call_soon_threadsafe(self._post, [None] * self.ranks)

    def _check(self) -> None:
        if not (self._is_open and self.is_wanted()) or self._worker.status in (Status.closing, Status.closed):
            raise Stopped("the job was called off")

    def _receive(self, peer: int) -> bytes:
        while True:
            try:
                message = self._inboxes[peer].get(timeout=_LOOK_UP_SECONDS)
            except queue.Empty:
                self._check()
                continue
            if message is None:
                raise Stopped(f"{self._addresses[self.rank]} lost its connection to {self._addresses[peer]}")
            return message

    def _post(self, messages: list[Any]) -> None:
        # Calling at the first exchange, and not sooner, gives every worker time to expect the job.
        if not self._calls:
            self._calls = [self._loop.create_task(self._call(peer)) for peer in self._peers if peer < self.rank]
        for peer in self._peers:
            self._outboxes[peer].put_nowait(messages[peer])

    async def _call(self, peer: int) -> None:
        try:
            comm = await connect(self._addresses[peer], **self._worker.connection_args)
            await comm.write({"op": _OPERATION, "job": self._job, "rank": self.rank, "reply": False})
        except OSError:
            self._inboxes[peer].put(None)
        else:
            await self.carry(comm, peer)

    async def carry(self, comm: Any, peer: int) -> None:
        """Moves messages both ways until both ranks have said their last, or the connection breaks."""

        async def send() -> None:
            while True:
                message = await self._outboxes[peer].get()
                await comm.write({"bytes": message})
                if message is None:
                    return

        async def receive() -> None:
            try:
                while (message := (await comm.read())["bytes"]) is not None:
                    self._inboxes[peer].put(message)
            finally:
                self._inboxes[peer].put(None)

        try:
            await asyncio.gather(send(), receive(), return_exceptions=True)
            await comm.close()
        finally:
            comm.abort()


class Switchboard:
    """A worker's jobs, and the handler through which their other ranks call."""

    def __init__(self) -> None:
        self.meshes: dict[str, Mesh] = {}

    @classmethod
    def of(cls, worker: Any) -> Switchboard:
        own: Switchboard = worker.handlers.setdefault(_OPERATION, cls().answer).__self__
        return own

    async def answer(self, comm: Any, job: str, rank: int) -> None:
        if job in self.meshes:
            await self.meshes[job].carry(comm, rank)
        comm.abort()
