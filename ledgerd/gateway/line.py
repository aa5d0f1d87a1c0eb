"""An attempt's line to the gateway, as its host's side sees it: in the daemon, or from a worker."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from aiohttp import web

from ledgerd_contracts import Answer, Failure, ModelRequest

ResultT = TypeVar("ResultT")


class Line(ABC):
    def __init__(self) -> None:
        self.failure: Failure | None = None
        self.closed = asyncio.Event()
        self.on_answer: Callable[[], None] = lambda: None
        self._exchanges: set[asyncio.Task[Any]] = set()
        self._waited_s = self._waiting_since = 0.0

    @abstractmethod
    async def ask(self, request: ModelRequest) -> Answer: ...

    @abstractmethod
    async def relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        """Answers a program's request as the provider would."""

    @abstractmethod
    def withdrawal(self) -> Failure | None:
        """Why the attempt may not go on, such as a revocation."""

    @property
    def is_waiting(self) -> bool:
        return bool(self._exchanges)

    @property
    def waited_s(self) -> float:
        """For how long at least one request has been with the gateway."""
        return self._waited_s + (time.monotonic() - self._waiting_since if self._exchanges else 0)

    def fail(self, failure: Failure) -> None:
        """End the attempt. The first cause wins."""
        self.failure = self.failure or failure
        self.closed.set()

    async def close(self, hosts_failure: Failure | None) -> None:
        """Admit nothing more, and wait for the requests in flight: they are being paid for."""
        self.closed.set()
        if self._exchanges:
            await asyncio.gather(*self._exchanges)

    def _begin(self, exchange: Coroutine[Any, Any, ResultT]) -> asyncio.Task[ResultT]:
        """As a task of its own, so that the answer is read to the end even if the asker goes away."""
        if not self._exchanges:
            self._waiting_since = time.monotonic()
        task = asyncio.create_task(exchange)
        self._exchanges.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._waited_s, self._waiting_since = self.waited_s, time.monotonic()
        self._exchanges.discard(task)
        self.on_answer()
