"""The gateway as an agent's programs see it: an HTTP server that behaves like the provider."""

import asyncio
import hmac
import secrets

from aiohttp import web

from ledgerd.gateway.line import Line
from ledgerd.gateway.relaying import MAX_REQUEST_BYTES, error_response

MAX_REQUESTS_AT_ONCE = 16

# CLIs ask these in passing and manage without, so they are no fault of the attempt.
_OPTIONAL_ROUTES = ("/v1/messages/count_tokens", "/v1/responses/input_tokens")


class Front:
    """Serves one attempt, under a token of its own."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._slots = asyncio.Semaphore(MAX_REQUESTS_AT_ONCE)
        self.token = f"trial-{secrets.token_hex(24)}"

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        given = [request.headers.get(name, "").removeprefix("Bearer ") for name in ("X-Api-Key", "Authorization")]
        known = any(hmac.compare_digest(each.encode(errors="replace"), self.token.encode()) for each in given)
        if not known or self._line.closed.is_set():
            return error_response(401, "This token belongs to no open attempt.")
        if request.method != "POST" or request.path in _OPTIONAL_ROUTES:
            return error_response(404, "The gateway serves only model requests.")
        async with self._slots:
            body = bytearray()
            try:
                while len(body) <= MAX_REQUEST_BYTES and (chunk := await request.content.readany()):
                    body += chunk
            except ConnectionError:
                return error_response(400, "The request did not arrive whole.")
            return await self._line.relay(request, request.path, bytes(body[: MAX_REQUEST_BYTES + 1]))
