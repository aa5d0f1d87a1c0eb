"""One attempt's access to the gateway. It ends with the attempt."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
from aiohttp import web

from ledgerd.core import requests
from ledgerd.core.authority import withdrawn
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.connection import MAX_REQUEST_BYTES, RELAYED_HEADER, Connection, error_response, passed_headers
from ledgerd.gateway.fair_queue import FairQueue
from ledgerd.gateway.model_names import checked_for_model, publishable
from ledgerd.gateway.upstream import Listener, Reply, Terms, Upstream, may_pass
from ledgerd.log.blobs import RecentBlobs
from ledgerd.log.ledger import Ledger, now_ms
from ledgerd.registry import described
from ledgerd_contracts import Answer, Cause, Failure, ModelRequest
from ledgerd_contracts.codes import Ending, Reason
from ledgerd_contracts.dialects import BoundedRequest, Dialect, Unbounded
from ledgerd_contracts.scripted import Json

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


def failure_of(reason: Reason, detail: str = "") -> Failure:
    return Failure(_CAUSE_OF_REFUSAL.get(reason, Cause.REQUEST_REFUSED), f"{reason}: {detail}".rstrip(": "))


def internal_failure(error: Exception) -> Failure:
    """It costs the one attempt, and is never held against the agent."""
    logging.error("An attempt met a fault in ledgerd or a plugin.", exc_info=error)
    return Failure(Cause.INTERNAL_ERROR, f"{described(error)[:500]}. ledgerd.log has the details")


class Exchange(NamedTuple):
    """A request that reached the provider."""

    dialect: Dialect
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
        super().__init__(terms.dialects)
        self._ledger, self._upstream, self._plan, self._attempt = ledger, upstream, plan, attempt
        self._terms, self._key, self._grader = terms, key, grader
        self._queue = queue
        self._last_setback: Failure | None = None
        self._refused = 0
        self._settlement = asyncio.Event()
        self._requests, self._responses = RecentBlobs(), RecentBlobs()
        self.on_exchange: Callable[[Exchange], None] = lambda _: None

    def withdrawal(self) -> Failure | None:
        reason = withdrawn(self._plan, now_ms())
        return failure_of(reason) if reason else None

    async def close(self, hosts_failure: Failure | None) -> None:
        if hosts_failure:
            # The gateway knows better than the host why the last request went wrong.
            self.fail(self._last_setback or hosts_failure)
        await super().close(hosts_failure)

    async def ask(self, request: ModelRequest) -> Answer:
        dialect = next((each for each in self.dialects if each.name == request.api), None)
        if dialect is None:
            return self._refuse(Reason.ROUTE_NOT_ALLOWED, f"the plan's provider does not speak {request.api}").answer
        return (await asyncio.shield(self._begin(self._exchange(dialect, request.body, {}, None)))).answer

    async def relay(self, request: web.BaseRequest, path: str, body: bytes) -> web.StreamResponse:
        dialect = next((each for each in self.dialects if each.route == path), None)
        if dialect is None:
            return _whole(self._refuse(Reason.ROUTE_NOT_ALLOWED, f"the plan's provider has no {path[:100]!a}"))
        try:
            asked = _json_object(body)
        except (ValueError, RecursionError) as error:
            return _whole(self._refuse(Reason.UNBOUNDED_REQUEST, str(error)))
        buffer = _Buffer()
        exchange = self._begin(self._exchange(dialect, asked, passed_headers(request, [dialect]), buffer))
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

    def _refuse(self, reason: Reason, detail: str = "") -> Reply:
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

    async def _exchange(
        self, dialect: Dialect, body: Json, headers: Mapping[str, str], listener: Listener | None
    ) -> Reply:
        try:
            bounded = dialect.bound(body, self._terms.limits)
        except (Unbounded, RecursionError) as error:
            return self._refuse(Reason.UNBOUNDED_REQUEST, str(error))
        except Exception as error:
            self.fail(internal_failure(error))
            return Reply(Ending.FREE, Answer(failure=self.failure))
        started_ms = now_ms()
        reply = await self._in_turn(dialect, bounded, headers, listener)
        if isinstance(reply, Reason):
            return self._refuse(reply, f"a request to {publishable(bounded.model)}")
        for resend in range(self._terms.resends):
            if not await self._wait_to_resend(reply, resend):
                break
            if isinstance(again := await self._in_turn(dialect, bounded, headers, listener), Reason):
                break
            reply = again
        self._last_setback = failure = reply.answer.failure
        if failure and not (failure.cause in _SURVIVABLE_CAUSES and reply.ending is Ending.FREE):
            self.fail(failure)
        try:
            self.on_exchange(Exchange(dialect, body, reply.answer, started_ms, now_ms()))
        except Exception as error:
            self.fail(internal_failure(error))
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
                self._ledger.keep(self._requests.linked(body))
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
        try:
            reply = await self._upstream.send(dialect, self._terms, self._key, headers, bounded.payload, listener)
        except Exception as error:
            reply = Reply(Ending.LOST, Answer(failure=Failure(Cause.ANSWER_LOST, internal_failure(error).detail)))
        answer, body_blob = reply.answer, None
        if reply.body:
            body_blob = self._ledger.keep(self._responses.linked(self._ledger.blob(reply.body)))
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
