"""One attempt's access to the gateway. It ends with the attempt."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from aiohttp import web

from ledgerd.core import requests
from ledgerd.core.authority import withdrawn
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.connection import MAX_REQUEST_BYTES, RELAYED_HEADER, Connection, error_response, passed_headers
from ledgerd.gateway.dialect import BoundedRequest, Dialect, Json, Unbounded
from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.failures import may_pass
from ledgerd.gateway.fair_queue import FairQueue
from ledgerd.gateway.model_names import checked_for_model, publishable
from ledgerd.gateway.terms import Terms
from ledgerd.gateway.upstream import Listener, Reply, Upstream
from ledgerd.log.ledger import Ledger, now_ms
from ledgerd_contracts import Answer, Cause, Failure, ModelRequest
from ledgerd_contracts.codes import Ending, Reason

if TYPE_CHECKING:
    pass


FIRST_BACKOFF_S = 0.5
LONGEST_RETRY_AFTER_S = 120
MAX_REFUSED_REQUESTS = 20

# An agent may recover from these by asking differently. Every other failure ends its attempt.
_SURVIVABLE_CAUSES = (Cause.PROVIDER_ERROR, Cause.CONTEXT_LIMIT)
_SURVIVABLE_REASONS = (Reason.MODEL_NOT_ALLOWED, Reason.ROUTE_NOT_ALLOWED, Reason.UNBOUNDED_REQUEST)
_CAUSE_OF_REFUSAL = {
    Reason.ATTEMPT_ALLOWANCE: Cause.ATTEMPT_LIMIT,
    Reason.ATTEMPT_REQUEST_CAP: Cause.ATTEMPT_LIMIT,
    Reason.CANCELLED: Cause.CANCELLED,
    Reason.AUTHORIZATION_EXPIRED: Cause.UNAUTHORIZED,
    Reason.AUTHORIZATION_REVOKED: Cause.UNAUTHORIZED,
}
MAX_NESTING = 200

_ROUTES = {"/v1" + dialect.path.removeprefix("/v1"): api for api, dialect in DIALECTS.items()}


def failure_of(reason: Reason, detail: str = "") -> Failure:
    return Failure(_CAUSE_OF_REFUSAL.get(reason, Cause.REQUEST_REFUSED), f"{reason}: {detail}".rstrip(": "))


class Exchange(NamedTuple):
    """A request that reached the provider."""

    body: Json
    answer: Answer
    started_ms: int
    ended_ms: int


class Session(Connection):
    def __init__(
        self,
        ledger: Ledger,
        upstream: Upstream,
        plan: PlanState,
        attempt: AttemptState,
        terms: Terms,
        key: str | None,
        grader: str | None,
        queue: FairQueue,
    ) -> None:
        super().__init__()
        self._ledger, self._upstream, self._plan, self._attempt = ledger, upstream, plan, attempt
        self._terms, self._key, self._grader = terms, key, grader
        self._queue = queue
        self._last_setback: Failure | None = None
        self._refused = 0
        self._settlement = asyncio.Event()
        self.observers: list[Callable[[Exchange], None]] = []

    def withdrawal(self) -> Failure | None:
        reason = withdrawn(self._plan, now_ms())
        return failure_of(reason) if reason else None

    async def close(self, hosts_failure: Failure | None) -> None:
        if hosts_failure:
            # The gateway knows better than the host why the last request went wrong.
            self.fail(self._last_setback or hosts_failure)
        await super().close(hosts_failure)

    async def ask(self, request: ModelRequest) -> Answer:
        return (await asyncio.shield(self.forward(request, {}, None))).answer

    async def relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        return await relay(self, request, path, body)

    def forward(
        self, request: ModelRequest, headers: Mapping[str, str], listener: Listener | None
    ) -> asyncio.Task[Reply]:
        return self._begin(self._exchange(request, headers, listener))

    def refuse(self, reason: Reason, detail: str = "") -> Reply:
        failure = failure_of(reason, detail)
        if failure.cause is Cause.ATTEMPT_LIMIT and not self._attempt.requests:
            # The agent has done nothing yet: the study's limit is at fault.
            failure = Failure(Cause.REQUEST_REFUSED, f"{reason}: the limit does not admit even one request")
        if not self.closed.is_set():
            self._ledger.record(requests.refuse, self._plan, self._attempt, reason)
            self._refused += 1
            self._last_setback = failure
            if reason not in _SURVIVABLE_REASONS or self._refused >= MAX_REFUSED_REQUESTS:
                self.fail(failure)
        return Reply(Ending.FREE, Answer(failure=failure))

    async def _exchange(self, request: ModelRequest, headers: Mapping[str, str], listener: Listener | None) -> Reply:
        dialect = DIALECTS[request.api]
        if dialect.provider_api != self._terms.provider.api:
            return self.refuse(Reason.ROUTE_NOT_ALLOWED, f"the plan's provider does not speak {request.api}")
        try:
            bounded = dialect.bound(request.body, self._terms)
        except Unbounded as error:
            return self.refuse(Reason.UNBOUNDED_REQUEST, str(error))
        started_ms = now_ms()
        reply = await self._in_turn(dialect, bounded, headers, listener)
        if isinstance(reply, Reason):
            return self.refuse(reply, f"a request to {publishable(bounded.model)}")
        for resend in range(self._terms.resends):
            if not await self._wait_to_resend(reply, resend):
                break
            if isinstance(again := await self._in_turn(dialect, bounded, headers, listener), Reason):
                break
            reply = again
        self._last_setback = failure = reply.answer.failure
        if failure and not (failure.cause in _SURVIVABLE_CAUSES and reply.ending is Ending.FREE):
            self.fail(failure)
        for observer in self.observers:
            observer(Exchange(request.body, reply.answer, started_ms, now_ms()))
        return reply

    async def _in_turn(
        self, dialect: Dialect, bounded: BoundedRequest, headers: Mapping[str, str], listener: Listener | None
    ) -> Reply | Reason:
        """Admitted only after the wait, so that a revocation meanwhile still stops it."""
        await self._queue.acquire(self._plan.digest)
        try:
            if isinstance(number := await self._admit(bounded), Reason):
                self._queue.forgo_pause()
                return number
            return await self._send(number, dialect, bounded, headers, listener)
        finally:
            self._queue.release(self._plan.digest)

    async def _admit(self, bounded: BoundedRequest) -> int | Reason:
        """Reserve the request and give its number, once the attempt's other requests leave room for it."""
        body = self._ledger.blob(bounded.payload)
        while not self.closed.is_set():
            number = self._plan.requests
            decision = self._ledger.decide(
                requests.admit, self._plan, self._attempt, bounded.model, bounded.bound, body.digest, self._grader
            )
            if decision is Reason.REQUESTS_IN_FLIGHT:
                self._settlement.clear()
                await self._settlement.wait()
            elif isinstance(decision, Reason):
                return decision
            else:
                self._ledger.keep(body)
                return number
        return Reason.ATTEMPT_CLOSED

    async def _send(
        self,
        number: int,
        dialect: Dialect,
        bounded: BoundedRequest,
        headers: Mapping[str, str],
        listener: Listener | None,
    ) -> Reply:
        # Commit first. A crash between these lines holds money that was not spent;
        # the opposite order could spend money that no entry shows.
        await self._ledger.durable()
        reply = await self._upstream.send(
            dialect, self._terms, {**dialect.headers(self._key), **headers}, bounded.payload, listener
        )
        answer = reply.answer
        body_blob = self._ledger.put(reply.body) if reply.body else None
        facts = (reply.status, answer.usage, publishable(answer.model), body_blob, reply.scripted)
        self._ledger.record(requests.settle, self._plan, number, reply.ending, *facts)
        self._settlement.set()
        reply.answer = checked_for_model(answer, bounded.model, self._terms.provider)
        return reply

    async def _wait_to_resend(self, reply: Reply, resend: int) -> bool:
        failure = reply.answer.failure
        if reply.ending is not Ending.FREE or not failure or not may_pass(reply.status, failure):
            return False
        delay_s = FIRST_BACKOFF_S * 2**resend if reply.retry_after_s is None else reply.retry_after_s
        if delay_s > LONGEST_RETRY_AFTER_S:
            return False
        with suppress(TimeoutError):
            await asyncio.wait_for(self.closed.wait(), delay_s)
        return True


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
