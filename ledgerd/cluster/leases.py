"""An attempt on offer to the cluster, then leased to the worker that claims it; and results that come late."""

import asyncio
import hmac
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from ledgerd.cluster.messages import Assignment, Claim, Heartbeat
from ledgerd.cluster.offers import Offer, not_yours
from ledgerd.core import attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.event_loop import now_s
from ledgerd.gateway.model_names import checked_for_model
from ledgerd.gateway.session import Exchange
from ledgerd.gateway.upstream import stored_answer
from ledgerd.log.chain import Frame, decode_entry
from ledgerd.log.ledger import now_ms
from ledgerd.log.store import Reader
from ledgerd.plans.arms import Arm
from ledgerd.plans.trial import Trial
from ledgerd.run.attempts.execution import ExecutionResult
from ledgerd.run.attempts.recorder import AttemptRecorder
from ledgerd.run.preflight import load_trial
from ledgerd.run.services import Obstacle, Services
from ledgerd_contracts import Cause, Evidence, Failure, entries
from ledgerd_contracts.codes import Ending, Reason, State


def claim_of(worker: str, nonce: str) -> tuple[str, str]:
    return worker, sha256(nonce.encode()).hexdigest()


class Lease:
    def __init__(self, services: Services, trial: Trial, plan: PlanState, attempt: AttemptState, offer: Offer) -> None:
        self._ledger, self._offer, self._lease_s = services.ledger, offer, offer.materials.lease_s
        self.plan, self.attempt, self._case = plan, attempt, plan.case_of(attempt.unit)
        self.run = AttemptRecorder(services, trial, plan, attempt)
        self.refusal: Reason | None = None
        self._heard_s = 0.0
        self._executed: asyncio.Future[ExecutionResult] = asyncio.get_running_loop().create_future()
        self.recorded = asyncio.Event()

    @property
    def is_live(self) -> bool:
        return not self._executed.done()

    def claim(self, worker: str, nonce: str, claim: Claim) -> Assignment:
        """The first nonce gets PREPARED. The same one may ask again, if its answer was lost."""
        own = claim_of(worker, nonce)
        if (
            not hmac.compare_digest(claim.ticket, self._offer.ticket)
            or self.attempt.claim not in (None, own)
            or not self.is_live
        ):
            raise not_yours()
        if self.attempt.claim is None:
            if isinstance(decision := self._ledger.decide(attempts.prepare, self.plan, self.attempt, *own), Reason):
                self.refusal = decision
                raise not_yours()
            self.run.started_ms = now_ms()
            self._offer.taken.set()
        self._heard_s = now_s()
        return self._offer.materials.assignment(
            self._case, self.run.arm, self._offer.ready[worker, nonce], self.run.setting.contents
        )

    def heartbeat(self) -> Heartbeat:
        self._heard_s, session = now_s(), self.run.session
        return Heartbeat(session.failure, session.withdrawal()) if self.is_live else Heartbeat(expired=True)

    def deliver(self, executed: ExecutionResult) -> None:
        if self.is_live:
            self._executed.set_result(executed)

    async def see_through(self) -> Obstacle | None:
        """Until its result is recorded: the worker's, or else that it is unknown."""
        while self.is_live and (left_s := self._heard_s + self._lease_s - now_s()) > 0:
            await asyncio.wait([self._executed], timeout=left_s)
        silence = Failure(Cause.WORKER_LOST, f"its worker was silent for {self._lease_s:g} s")
        self.deliver(ExecutionResult(Evidence(), ended_by=silence))
        await self.run.record(executed := self._executed.result())
        self.recorded.set()
        failure = executed.evidence.failure
        return (Reason.CLUSTER_UNAVAILABLE, f"Cause: {failure.detail}") if executed.setup_failed and failure else None

    def piece(self, name: str) -> bytes:
        return self._offer.materials.piece(self._case, name)


async def adopt(services: Services, plan: PlanState, attempt: AttemptState, executed: ExecutionResult) -> bool:
    """Raises NotReady if the plan has drifted."""
    await services.ledger.durable()
    if not attempts.is_adoptable(plan, attempt) or (
        executed.ended_by and executed.ended_by.cause.state is State.RESULT_UNKNOWN
    ):
        return False
    run, reader = AttemptRecorder(services, load_trial(services, plan), plan, attempt), services.ledger.reader
    frames = [decode_entry(data) for data in reader.entries_of_attempt(plan.digest, attempt.number)]
    run.started_ms = next(each.at_ms for each in frames if isinstance(each.body, entries.Prepared))
    for exchange in _exchanges(reader, frames, run.arm):
        run.see(exchange)
        if exchange.answer.failure:
            run.session.fail(exchange.answer.failure)
    # The log shows how long each resend was put off. Any wait before a first try went with the lost session.
    asked_ms = {each.body.request: each.at_ms for each in frames if isinstance(each.body, entries.Requested)}
    for frame in frames:
        if isinstance(frame.body, entries.Requested) and frame.body.resend_of is not None:
            run.session.delays.note_wait(asked_ms[frame.body.resend_of] / 1000, frame.at_ms / 1000)
    adopted = entries.Adopted(*msgspec.structs.astuple(await run.result_of(executed)))
    return not isinstance(services.ledger.decide(attempts.adopt, plan, attempt, adopted), Reason)


def _exchanges(reader: Reader, frames: list[Frame[entries.Event]], arm: Arm) -> Iterator[Exchange]:
    """Those that the provider answered, so that delivery and the served model are checked as in any attempt."""
    asked = {each.body.request: (each.at_ms, each.body) for each in frames if isinstance(each.body, entries.Requested)}
    resent = {request.resend_of for _, request in asked.values()}
    for frame in frames:
        if not isinstance(settled := frame.body, entries.Settled) or settled.request in resent:
            continue
        if settled.ending is not Ending.FREE and settled.body_blob:
            started_ms, request = asked[settled.request]
            body = msgspec.json.decode(reader.blob(request.body_blob), type=dict[str, Any])
            dialect, answer = stored_answer(arm.terms.dialects, reader.blob(settled.body_blob))
            yield Exchange(dialect, body, checked_for_model(answer, request.model, arm.terms), started_ms, frame.at_ms)
