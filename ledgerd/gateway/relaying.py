"""Takes a program's HTTP request through the gateway, and streams the answer back."""

import asyncio
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web

from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.upstream import Reply
from ledgerd_contracts import ModelRequest
from ledgerd_contracts.codes import Reason

if TYPE_CHECKING:
    from ledgerd.gateway.session import Session

MAX_REQUEST_BYTES = 32 * 2**20
MAX_NESTING = 200
RELAYED_HEADER = "X-Ledgerd-Relayed"  # Tells a worker the provider's errors from the daemon's own.

_ROUTES = {"/v1" + dialect.path.removeprefix("/v1"): api for api, dialect in DIALECTS.items()}


def passed_headers(request: web.BaseRequest, names: list[str]) -> dict[str, str]:
    passed = {name: ",".join(request.headers.getall(name, [])) for name in names}
    return {name: value for name, value in passed.items() if value and value.isascii() and value.isprintable()}


async def relay(session: "Session", request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
    if path not in _ROUTES:
        return _whole(session.refuse(Reason.ROUTE_NOT_ALLOWED, ascii(path[:100])))
    try:
        asked = ModelRequest(_ROUTES[path], _json_object(body))
    except (ValueError, RecursionError) as error:
        return _whole(session.refuse(Reason.UNBOUNDED_REQUEST, str(error)))
    buffer = _Buffer()
    exchange = session.forward(asked, passed_headers(request, [*DIALECTS[asked.api].passed_headers]), buffer)
    exchange.add_done_callback(lambda _: buffer.chunks.put_nowait(None))
    response = None
    try:
        while (chunk := await buffer.chunks.get()) is not None:
            if response is None:
                response = web.StreamResponse(headers={"Content-Type": buffer.content_type, RELAYED_HEADER: "1"})
                await response.prepare(request)
            await response.write(chunk)
    except ConnectionError:
        pass
    reply = await asyncio.shield(exchange)
    return _whole(reply) if response is None else response


class _Buffer:
    """Lets the gateway read at the provider's pace, however slowly the agent reads."""

    def __init__(self) -> None:
        self.content_type = ""
        self.chunks: asyncio.Queue[bytes | None] = asyncio.Queue()

    def begin(self, content_type: str) -> None:
        self.content_type = content_type

    def write(self, data: bytes) -> None:
        self.chunks.put_nowait(data)


def _json_object(data: bytes) -> dict[str, object]:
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
        return web.Response(
            status=reply.status, body=reply.body, content_type="application/json", headers={RELAYED_HEADER: "1"}
        )
    return error_response(400, reply.answer.failure.detail if reply.answer.failure else "The provider sent nothing.")


def error_response(status: int, message: str) -> web.Response:
    """In a shape that the SDKs of both vendors read."""
    error = {"type": "invalid_request_error", "message": f"ledgerd: {message}"}
    return web.json_response(
        {"type": "error", "error": error}, status=status, headers={"x-should-retry": "false", RELAYED_HEADER: "1"}
    )
