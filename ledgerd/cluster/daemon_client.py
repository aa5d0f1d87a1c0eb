"""A worker's signed requests about one piece of work, and its connection to the gateway. It has no provider's key."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from ledgerd.auth.remote import Remote, Signer
from ledgerd.cluster.messages import Heartbeat
from ledgerd.errors import NoDaemon, Refusal, TooFast
from ledgerd.event_loop import now_s
from ledgerd.gateway.connection import RELAYED_HEADER, Connection, error_response, passed_headers
from ledgerd_contracts import Answer, Cause, Failure, ModelRequest
from ledgerd_contracts.dialects import Dialect
from ledgerd_contracts.views import ErrorView, Health

RETRY_S = 1
MAX_TRIES = 30
UNREACHABLE = (aiohttp.ClientError, TimeoutError, NoDaemon)

ResultT = TypeVar("ResultT")

BEATS_PER_LEASE = 5
LONGEST_BEAT_S = 2  # Heartbeats carry cancellation.


def beat_interval_s(lease_s: float) -> float:
    return min(lease_s / BEATS_PER_LEASE, LONGEST_BEAT_S)


class DaemonClient:
    def __init__(self, http: aiohttp.ClientSession, remote: Remote, path: str, nonce: str) -> None:
        self._http, self._remote, self._path, self._nonce = http, remote, path, nonce
        self._signer: Signer | None = None

    async def post(
        self, action: str, body: bytes, headers: Mapping[str, str] = {}, **query: str
    ) -> aiohttp.ClientResponse:
        """Sends again only what the daemon says that it turned away unread. Raises Refusal or UNREACHABLE."""
        url = URL(f"{self._remote.url}/v1/{self._path}/{action}").with_query(nonce=self._nonce, **query)
        for _ in range(MAX_TRIES):
            self._signer = self._signer or await self._new_signer()
            signed = self._signer.headers("POST", url.raw_path_qs, body)
            response = await self._http.post(url, data=body, headers={**headers, **signed}, allow_redirects=False)
            if response.ok or RELAYED_HEADER in response.headers:
                return response
            error = _decoded(await response.read(), ErrorView)
            if error.code == "stale":
                self._signer = None
            elif error.code == TooFast.default_code:
                await asyncio.sleep(RETRY_S)
            else:
                break
        raise Refusal(error.message, code=error.code)

    async def call(self, action: str, body: object, result: type[ResultT]) -> ResultT:
        return _decoded(await (await self.post(action, msgspec.json.encode(body))).read(), result)

    async def insist(self, action: str, body: object, result: type[ResultT], patience_s: float) -> ResultT:
        """For what is safe to repeat."""
        return _decoded(await self.fetch(action, patience_s, msgspec.json.encode(body)), result)

    async def fetch(self, action: str, patience_s: float, body: bytes = b"") -> bytes:
        """The same, with no JSON around what may be large."""
        deadline = now_s() + patience_s
        while True:
            try:
                return await (await self.post(action, body)).read()
            except UNREACHABLE:
                if now_s() > deadline:
                    raise
            await asyncio.sleep(RETRY_S)

    async def _new_signer(self) -> Signer:
        async with self._http.get(f"{self._remote.url}/v1/health") as response:
            return Signer(self._remote, _decoded(await response.read(), Health))


def _decoded(data: bytes, kind: type[ResultT]) -> ResultT:
    try:
        return msgspec.json.decode(data, type=kind)
    except ValueError:
        raise NoDaemon(f"The daemon gave an answer that is not understood: {data[:200]!r}") from None


class WorkerConnection(Connection):
    def __init__(self, client: DaemonClient, lease_s: float, dialects: Sequence[Dialect]) -> None:
        super().__init__(dialects)
        self._client, self._lease_s = client, lease_s
        self._withdrawal: Failure | None = None

    def withdrawal(self) -> Failure | None:
        return self._withdrawal

    async def keep_beating(self) -> None:
        while True:
            await asyncio.sleep(beat_interval_s(self._lease_s))
            await self._beat()

    async def ask(self, request: ModelRequest) -> Answer:
        return await asyncio.shield(self._begin(self._ask(request)))

    async def relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        return await asyncio.shield(self._begin(self._relay(request, path, body)))

    async def _beat(self) -> None:
        """An attempt whose lease has expired goes on: it can spend nothing, and may be about to finish."""
        try:
            heartbeat = await asyncio.wait_for(self._client.call("heartbeat", None, Heartbeat), self._lease_s / 2)
        except UNREACHABLE:
            return
        except Refusal as refusal:
            heartbeat = Heartbeat(Failure(Cause.WORKER_LOST, refusal.message))
        self._withdrawal = heartbeat.withdrawal or self._withdrawal
        if heartbeat.failure:
            self.fail(heartbeat.failure)

    async def _ask(self, request: ModelRequest) -> Answer:
        try:
            if not self.closed.is_set():
                answer = await self._client.call("ask", request, Answer)
                await self._beat()
                return answer
        except (*UNREACHABLE, Refusal) as error:
            self._break(error)
        return Answer(failure=self.failure or Failure(Cause.REQUEST_REFUSED, "the attempt has ended"))

    async def _relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        headers = passed_headers(request, self.dialects)
        response = None
        try:
            async with await self._client.post("relay", body, headers, path=path[:200]) as answer:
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
        self.fail(Failure(Cause.WORKER_LOST, f"its connection to the gateway broke: {error!r}"))
