"""Runs one prepared attempt, and records its result."""

import asyncio
import time

import msgspec

from ledgerd.core import attempts
from ledgerd.core.authority import lacks_authority
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.session import Session, failure_of
from ledgerd.log.ledger import now_ms
from ledgerd.run.services import Services
from ledgerd.study.arms import Arm
from ledgerd_contracts import Answer, Case, Cause, Evidence, Failure, ModelRequest
from ledgerd_contracts.codes import Reason

WATCH_INTERVAL_S = 0.25
GRACE_S = 5  # For a host to hand in what it has, once its attempt has been ended.


class LentAttempt:
    """All that a host can reach."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def ask(self, request: ModelRequest) -> Answer:
        return await self._session.ask(request)


async def run_attempt(services: Services, plan: PlanState, attempt: AttemptState, arm: Arm, case: Case) -> Evidence:
    # Commit first. A crash between these lines wastes one slot;
    # the opposite order could pay for the same attempt twice.
    await services.ledger.durable()
    started = time.monotonic()
    session = services.gateway.open(plan, attempt, arm.terms)
    host = asyncio.create_task(_run_host(arm, case, LentAttempt(session)))
    evidence = await _supervise(host, session, plan, arm, started)
    await session.close(evidence.failure)

    data = services.gateway.scrubber.answer(
        msgspec.json.encode(msgspec.structs.replace(evidence, failure=session.failure))
    )
    cause = session.failure.cause if session.failure else None
    duration_ms = round((time.monotonic() - started) * 1000)
    services.ledger.record(attempts.finish, plan, attempt, cause, services.ledger.put(data), duration_ms)
    return msgspec.json.decode(data, type=Evidence)


async def _run_host(arm: Arm, case: Case, lent: LentAttempt) -> Evidence:
    try:
        evidence = await arm.host(arm.setup).run(arm.prompt(case), lent)
        return msgspec.json.decode(msgspec.json.encode(evidence), type=Evidence)
    except (Exception, SystemExit) as error:
        return Evidence(failure=Failure(Cause.HOST_ERROR, ascii(error)))


async def _supervise(
    host: asyncio.Task[Evidence], session: Session, plan: PlanState, arm: Arm, started: float
) -> Evidence:
    while not host.done() and not session.closed.is_set():
        await asyncio.wait([host], timeout=WATCH_INTERVAL_S)
        # A one-request host's answer is being paid for either way, so it is left to arrive and count.
        if host.done() or (arm.makes_one_request and session.is_waiting):
            continue
        # The monotonic clock stands still while the machine sleeps.
        if time.monotonic() - started - session.waited_s > arm.settings.timeout_s:
            session.fail(Failure(Cause.TIMEOUT, f"it ran for more than {arm.settings.timeout_s:g} s"))
        elif reason := _withdrawn(plan):
            session.fail(failure_of(reason))
    if not host.done():
        await asyncio.wait([host], timeout=GRACE_S)
    if host.done() and not host.cancelled():
        return host.result()
    host.cancel()
    return Evidence(failure=Failure(Cause.HOST_ERROR, "the host handed in no evidence"))


def _withdrawn(plan: PlanState) -> Reason | None:
    if plan.run is None:
        return Reason.NO_RUN
    return plan.run.requests_blocked or lacks_authority(plan, now_ms(), plan.run.isolation)
