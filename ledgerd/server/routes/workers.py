"""What a cluster's workers call. `nonce` is the one with which a job was asked for or the attempt was claimed."""

from aiohttp import web

from ledgerd.cluster.leases import Lease, adopt, claim_of
from ledgerd.cluster.messages import Assignment, Claim, Heartbeat, Introduction, JobReport, NextStep, Piece, Secret
from ledgerd.cluster.offers import Caller, Offer, not_yours, other_version
from ledgerd.core.state import PlanState
from ledgerd.errors import Refusal
from ledgerd.gateway.connection import MAX_REQUEST_BYTES
from ledgerd.repositories.packs import Sha256
from ledgerd.run.attempts.execution import ExecutionResult
from ledgerd.run.preflight import NotReady
from ledgerd.server.routing import UPLOAD, Call, Routes
from ledgerd.text.refusals import refusal
from ledgerd_contracts import Answer, ModelRequest
from ledgerd_contracts.codes import Role
from ledgerd_contracts.records import Count

WORKER = [Role.WORKER]

route = Routes()


def _lease(call: Call, plan: PlanState, attempt: int, nonce: str) -> Lease | None:
    """None once its result is recorded."""
    if attempt >= len(plan.attempts) or plan.attempts[attempt].claim != claim_of(call.key or "", nonce):
        raise not_yours()
    return call.app.cluster.leases.get((plan.digest, attempt))


def _live_lease(call: Call, plan: PlanState, attempt: int, nonce: str) -> Lease:
    lease = _lease(call, plan, attempt, nonce)
    if lease is None or not lease.is_live:
        raise Refusal("The attempt's lease has ended, and its token with it.", code="lease_ended")
    return lease


def _offer(call: Call, ticket: str) -> Offer:
    if ticket not in call.app.cluster.offers:
        raise not_yours()
    return call.app.cluster.offers[ticket]


def _caller(call: Call, nonce: str) -> Caller:
    return call.key or "", nonce


@route("POST", "/offers/{ticket}/next", WORKER)
async def next_step(call: Call, ticket: Secret, nonce: Secret, body: Introduction) -> NextStep:
    """The set-up, probe or grader's command that this worker is to run next, or leave to claim the attempt."""
    return await _offer(call, ticket).next_step(_caller(call, nonce), body)


@route("POST", "/offers/{ticket}/heartbeat", WORKER)
async def job_heartbeat(call: Call, ticket: Secret, nonce: Secret) -> bool:
    """Renews the lease of a job. It is refused once the job is no longer wanted."""
    return bool(_offer(call, ticket).held_by(_caller(call, nonce)))


@route("POST", "/offers/{ticket}/piece", WORKER)
async def job_piece(call: Call, ticket: Secret, nonce: Secret, body: Sha256) -> Piece:
    """One piece of the repository that the job's case starts from."""
    return Piece(_offer(call, ticket).piece(_caller(call, nonce), body))


@route("POST", "/offers/{ticket}/changes", WORKER, media_type="application/octet-stream")
async def job_changes(call: Call, ticket: Secret, nonce: Secret) -> bytes:
    """What the attempt that a grading job is about changed in its workspace."""
    return await _offer(call, ticket).changes_for(_caller(call, nonce))


@route("POST", "/offers/{ticket}/report", WORKER, UPLOAD)
async def job_report(call: Call, ticket: Secret, nonce: Secret, body: JobReport) -> bool:
    """Ends a job."""
    _offer(call, ticket).deliver(_caller(call, nonce), body)
    return True


@route("POST", "/attempts/{plan}/{attempt}/claim", WORKER)
async def claim(call: Call, plan: PlanState, attempt: Count, nonce: Secret, body: Claim) -> Assignment:
    """Commits PREPARED for the first nonce alone, and gives it the work."""
    lease, offer = call.app.cluster.leases.get((plan.digest, attempt)), call.app.cluster.offers.get(body.ticket)
    # Only a worker from before there were jobs claims without having been told to, and so without a probe.
    if offer and not offer.taken.is_set() and _caller(call, nonce) not in offer.ready:
        raise other_version()
    if lease is None or call.key is None:
        raise not_yours()
    return lease.claim(call.key, nonce, body)


@route("POST", "/attempts/{plan}/{attempt}/heartbeat", WORKER)
async def heartbeat(call: Call, plan: PlanState, attempt: Count, nonce: Secret) -> Heartbeat:
    """Renews the lease, and tells of a cancellation."""
    lease = _lease(call, plan, attempt, nonce)
    return lease.heartbeat() if lease else Heartbeat(expired=True)


@route("POST", "/attempts/{plan}/{attempt}/piece", WORKER)
async def piece(call: Call, plan: PlanState, attempt: Count, nonce: Secret, body: Sha256) -> Piece:
    """One piece of the repository that its case starts from."""
    return Piece(_live_lease(call, plan, attempt, nonce).piece(body))


@route("POST", "/attempts/{plan}/{attempt}/ask", WORKER, MAX_REQUEST_BYTES)
async def ask(call: Call, plan: PlanState, attempt: Count, nonce: Secret, body: ModelRequest) -> Answer:
    """A host's own request, through the gateway."""
    return await _live_lease(call, plan, attempt, nonce).run.session.ask(body)


@route("POST", "/attempts/{plan}/{attempt}/relay", WORKER, MAX_REQUEST_BYTES + 1, media_type="*/*")
async def relay(
    call: Call, plan: PlanState, attempt: Count, nonce: Secret, path: str, body: bytes
) -> web.StreamResponse:
    """A program's request to that `path` of the provider, through the gateway."""
    return await _live_lease(call, plan, attempt, nonce).run.session.relay(call.request, path, body)


@route("POST", "/attempts/{plan}/{attempt}/result", WORKER, UPLOAD)
async def result(call: Call, plan: PlanState, attempt: Count, nonce: Secret, body: ExecutionResult) -> bool:
    """Gives whether it was adopted: after the lease it is, unless a retry has been reserved."""
    if lease := _lease(call, plan, attempt, nonce):
        lease.deliver(body)
        await lease.recorded.wait()
    try:
        adopted = await adopt(call.app.services, plan, plan.attempts[attempt], body)
    except NotReady as drift:
        raise refusal(drift.reason, plan.digest, drift.detail) from None
    if adopted:
        call.app.runs.grade_adopted(plan)
    return adopted
