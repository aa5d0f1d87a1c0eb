"""Serves the routes. Each gives a record, which is sent only once all that it tells of is on disk."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

import msgspec
from aiohttp import web

from ledgerd.auth.request_signatures import content_digest
from ledgerd.cluster.messages import TAKEN
from ledgerd.core.people import Holder
from ledgerd.core.versions import UnknownVersion
from ledgerd.errors import BadInput, CheckFailed, Forbidden, Problem, TooFast, TooLarge, Unauthenticated
from ledgerd.log.blobs import DamagedBlob
from ledgerd.server.app import App
from ledgerd.server.routes import ROUTES
from ledgerd.server.routing import UPLOAD, Call, Route
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.views import ErrorView

LARGE_BYTES = 8 * 2**20
LARGE_AT_ONCE = 2
BODY_SILENCE_S = 60


class Api:
    def __init__(self, app: App, at_socket: bool) -> None:
        """Whoever can open the socket owns the ledger. Anywhere else a request needs a key."""
        self._app, self._at_socket = app, at_socket
        self._large = asyncio.Semaphore(LARGE_AT_ONCE)

    def add_to(self, application: web.Application) -> web.Application:
        for route in ROUTES:
            application.router.add_route(route.method, route.path, self._handler(route))
        return application

    def _handler(self, route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        return partial(self._serve, route)

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        holder = None
        try:
            holder = self._admitted(route, request)
            response = _response(await self._answer(route, request, holder), 200, route.media_type)
            code = "ok"
        except Exception as error:
            problem = as_problem(error)
            where = (problem.key, problem.case) if isinstance(problem, BadInput) else ((), None)
            response, code = (
                _response(ErrorView(problem.code, problem.message, *where), problem.http_status),
                problem.code,
            )
            if isinstance(problem, TooFast):
                response.headers["Retry-After"] = "1"
            if request.can_read_body:
                response.force_close()
        await self._app.services.ledger.durable()
        self._app.responses[response.status] += 1
        is_routine = route.method == "GET" or route.path.startswith(("/v1/attempts", "/v1/offers"))
        if response.status != TooFast.http_status and (code not in ("ok", TAKEN) or not is_routine):
            facts = {"route": f"{route.method} {route.path}", "code": code, "key": holder and holder.key}
            logging.info("request", extra={"facts": facts | {"from": request.remote or "socket"}})
        return response

    def _admitted(self, route: Route, request: web.Request) -> Holder | None:
        if self._at_socket:
            return None
        if route.roles is None:
            self._app.authenticator.pace_address(request)
            return None
        holder = self._app.authenticator.holder_of(request)
        if not holder.roles & route.roles:
            raise Forbidden(
                f"That takes the role {' or '.join(sorted(route.roles))}, and this key is "
                f"{' and '.join(sorted(holder.roles))}. This command spent nothing. Ask someone who has that role."
            )
        return holder

    async def _answer(self, route: Route, request: web.Request, holder: Holder | None) -> object:
        app = self._app
        app.lifetime.note_activity()
        await app.is_ready.wait()
        limit = route.max_bytes or app.services.config.server.upload_mb * 2**20
        async with AsyncExitStack() as stack:
            size = request.content_length if request.content_length is not None else limit * request.body_exists
            if LARGE_BYTES < size <= limit and route.max_bytes == UPLOAD:
                await stack.enter_async_context(self._large)
            body = await read_body(request, limit)
            if holder and request.headers.get("Content-Digest") != content_digest(body):
                raise Unauthenticated("The body is not the one that was signed.", code=Reason.BAD_SIGNATURE)
            if holder and holder.revoked:  # While its body was arriving.
                raise Unauthenticated("This key was revoked.", code=Reason.KEY_REVOKED)
            call = Call(app, request, holder, self._at_socket)
            return await route.handler(call, **route.arguments(call, body))


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    body = bytearray()
    try:
        while max(request.content_length or 0, len(body)) <= limit:
            if request.content.at_eof():
                return bytes(body)
            async with asyncio.timeout(BODY_SILENCE_S):
                body += await request.content.readany()
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise BadInput("The request did not arrive whole. Nothing was recorded. Send it again.") from None
    raise TooLarge(f"The request is larger than the limit of {limit / 2**20:g} MB. Nothing was recorded.")


def _response(result: object, status: int, media_type: str = "application/json") -> web.StreamResponse:
    if isinstance(result, web.StreamResponse):
        return result
    body = result if isinstance(result, bytes) else msgspec.json.encode(result)
    return web.Response(body=body, status=status, content_type=media_type)


def as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case UnknownVersion():
            return BadInput(f"Upgrade ledgerd: {error}. Nothing was spent.", code="needs_upgrade")
        case DamagedBlob():
            return CheckFailed(f"The ledger's {error}. See which entry needs it with: trialctl verify")
    logging.error("A request failed.", exc_info=error)
    return CheckFailed(f"The daemon met a fault of its own: {error!r}. Its log has the details.", code="fault")
