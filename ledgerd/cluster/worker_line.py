"""The line to the gateway from a worker, which holds no provider's key."""

import asyncio
from contextlib import suppress

from aiohttp import web

from ledgerd.cluster.link import UNREACHABLE, Link
from ledgerd.cluster.messages import Pulse
from ledgerd.errors import Refusal
from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.line import Line
from ledgerd.gateway.relaying import error_response, passed_headers
from ledgerd_contracts import Answer, Cause, Failure, ModelRequest

BEATS_PER_LEASE = 5
LONGEST_BEAT_S = 2  # Heartbeats carry cancellation.


class WorkerLine(Line):
    def __init__(self, link: Link, lease_s: float) -> None:
        super().__init__()
        self._link, self._lease_s = link, lease_s
        self._withdrawal: Failure | None = None

    def withdrawal(self) -> Failure | None:
        return self._withdrawal

    async def keep_beating(self) -> None:
        while True:
            await asyncio.sleep(min(self._lease_s / BEATS_PER_LEASE, LONGEST_BEAT_S))
            await self._beat()

    async def ask(self, request: ModelRequest) -> Answer:
        return await asyncio.shield(self._begin(self._ask(request)))

    async def relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        return await asyncio.shield(self._begin(self._relay(request, path, body)))

    async def _beat(self) -> None:
        """An attempt whose lease has expired goes on: it can spend nothing, and may be about to finish."""
        try:
            pulse = await asyncio.wait_for(self._link.call("heartbeat", None, Pulse), self._lease_s / 2)
        except UNREACHABLE:
            return
        except Refusal as refusal:
            pulse = Pulse(Failure(Cause.WORKER_LOST, refusal.message))
        self._withdrawal = pulse.withdrawal or self._withdrawal
        if pulse.failure:
            self.fail(pulse.failure)

    async def _ask(self, request: ModelRequest) -> Answer:
        try:
            if not self.closed.is_set():
                answer = await self._link.call("ask", request, Answer)
                await self._beat()
                return answer
        except (*UNREACHABLE, Refusal) as error:
            self._break(error)
        return Answer(failure=self.failure or Failure(Cause.REQUEST_REFUSED, "the attempt has ended"))

    async def _relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        headers = passed_headers(request, [name for each in DIALECTS.values() for name in each.passed_headers])
        response = None
        try:
            async with await self._link.post("relay", body, headers, path=path[:200]) as answer:
                kept = {
                    name: answer.headers[name] for name in ("Content-Type", "x-should-retry") if name in answer.headers
                }
                response = web.StreamResponse(status=answer.status, headers=kept)
                with suppress(ConnectionError):
                    await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    with suppress(ConnectionError):  # The agent has hung up.
                        await response.write(chunk)
            await self._beat()
        except (*UNREACHABLE, Refusal) as error:
            self._break(error)
        return error_response(400, "The gateway cannot be reached.") if response is None else response

    def _break(self, error: Exception) -> None:
        """The request may have gone out, so it is never sent again."""
        self.fail(Failure(Cause.WORKER_LOST, f"its line to the gateway broke: {error!r}"))
