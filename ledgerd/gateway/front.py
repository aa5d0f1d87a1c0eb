"""The gateway as an agent's programs see it: an HTTP server that behaves like the provider."""

import asyncio
import hmac
import secrets

import msgspec
from aiohttp import web

from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.session import Session
from ledgerd.gateway.upstream import Reply
from ledgerd_contracts import Api, ModelRequest
from ledgerd_contracts.codes import Reason

MAX_REQUEST_BYTES = 32 * 2**20
MAX_REQUESTS_AT_ONCE = 16
MAX_NESTING = 200

_ROUTES = {"/v1" + dialect.path.removeprefix("/v1"): api for api, dialect in DIALECTS.items()}
# CLIs ask these in passing and manage without, so they are no fault of the attempt.
_OPTIONAL_ROUTES = ("/v1/messages/count_tokens", "/v1/responses/input_tokens")


class Front:
    """Serves one attempt, under a token of its own."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._slots = asyncio.Semaphore(MAX_REQUESTS_AT_ONCE)
        self.token = f"trial-{secrets.token_hex(24)}"

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        given = [request.headers.get(name, "").removeprefix("Bearer ") for name in ("X-Api-Key", "Authorization")]
        known = any(hmac.compare_digest(each.encode(errors="replace"), self.token.encode()) for each in given)
        if not known or self._session.closed.is_set():
            return _error(401, "This token belongs to no open attempt.")
        if request.method != "POST" or request.path in _OPTIONAL_ROUTES:
            return _error(404, "The gateway serves only model requests.")
        if request.path not in _ROUTES:
            return _whole(self._session.refuse(Reason.ROUTE_NOT_ALLOWED, ascii(request.path[:100])))
        async with self._slots:
            try:
                body = await _json_object(request)
            except (ValueError, RecursionError) as error:
                return _whole(self._session.refuse(Reason.UNBOUNDED_REQUEST, str(error)))
            except ConnectionError:
                return _error(400, "The request did not arrive whole.")
            return await self._forward(request, _ROUTES[request.path], body)

    async def _forward(self, request: web.BaseRequest, api: Api, body: dict[str, object]) -> web.StreamResponse:
        passed = {name: ",".join(request.headers.getall(name, [])) for name in DIALECTS[api].passed_headers}
        headers = {name: value for name, value in passed.items() if value and value.isascii() and value.isprintable()}
        relay = _Relay()
        exchange = self._session.forward(ModelRequest(api, body), headers, relay)
        exchange.add_done_callback(lambda _: relay.chunks.put_nowait(None))
        response = None
        try:
            while (chunk := await relay.chunks.get()) is not None:
                if response is None:
                    response = web.StreamResponse(headers={"Content-Type": relay.content_type})
                    await response.prepare(request)
                await response.write(chunk)
        except ConnectionError:
            pass
        reply = await asyncio.shield(exchange)
        return _whole(reply) if response is None else response


class _Relay:
    """Lets the gateway read at the provider's pace, however slowly the agent reads."""

    def __init__(self) -> None:
        self.content_type = ""
        self.chunks: asyncio.Queue[bytes | None] = asyncio.Queue()

    def begin(self, content_type: str) -> None:
        self.content_type = content_type

    def write(self, data: bytes) -> None:
        self.chunks.put_nowait(data)


async def _json_object(request: web.BaseRequest) -> dict[str, object]:
    data = bytearray()
    while chunk := await request.content.readany():
        data += chunk
        if len(data) > MAX_REQUEST_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_REQUEST_BYTES >> 20} MB")
    body = msgspec.json.decode(data, type=dict[str, object])
    level: list[object] = [body]
    for _ in range(MAX_NESTING):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        level = [item for container in containers for item in container]
    if level:
        raise ValueError(f"it nests deeper than {MAX_NESTING} levels")
    return body


def _whole(reply: Reply) -> web.Response:
    if reply.status and reply.status >= 400:
        return web.Response(status=reply.status, body=reply.body, content_type="application/json")
    return _error(400, reply.answer.failure.detail if reply.answer.failure else "The provider sent nothing.")


def _error(status: int, message: str) -> web.Response:
    """In a shape that the SDKs of both vendors read."""
    error = {"type": "invalid_request_error", "message": f"ledgerd: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status, headers={"x-should-retry": "false"})
