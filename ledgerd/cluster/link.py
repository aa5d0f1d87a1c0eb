"""A worker's signed requests about one attempt."""

import asyncio
import time
from collections.abc import Mapping
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from ledgerd.errors import NoDaemon, Refusal, TooFast
from ledgerd.gateway.relaying import RELAYED_HEADER
from ledgerd.remote import Remote, Signer
from ledgerd_contracts.views import ErrorView, Health

RETRY_S = 1
TRIES_AT_THE_DOOR = 30
UNREACHABLE = (aiohttp.ClientError, TimeoutError, NoDaemon)

ResultT = TypeVar("ResultT")


class Link:
    def __init__(self, http: aiohttp.ClientSession, remote: Remote, attempt_id: str, nonce: str) -> None:
        self._http, self._remote, self._attempt_id, self._nonce = http, remote, attempt_id, nonce
        self._signer: Signer | None = None

    async def post(
        self, action: str, body: bytes, headers: Mapping[str, str] = {}, **query: str
    ) -> aiohttp.ClientResponse:
        """Sends again only what the daemon says that it turned away at the door. Raises Refusal or UNREACHABLE."""
        url = URL(f"{self._remote.url}/v1/attempts/{self._attempt_id}/{action}").with_query(nonce=self._nonce, **query)
        for _ in range(TRIES_AT_THE_DOOR):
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
        deadline = time.monotonic() + patience_s
        while True:
            try:
                return await self.call(action, body, result)
            except UNREACHABLE:
                if time.monotonic() > deadline:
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
