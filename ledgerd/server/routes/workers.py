"""What a cluster's workers call. `nonce` is the one with which the attempt was claimed."""

from aiohttp import web

from ledgerd.cluster.leases import Lease, adopt, claim_of, not_yours
from ledgerd.cluster.messages import Assignment, Claim, Heartbeat, Piece, Secret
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


@route("POST", "/attempts/{plan}/{attempt}/claim", WORKER)
async def claim(call: Call, plan: PlanState, attempt: Count, nonce: Secret, body: Claim) -> Assignment:
    """Commits PREPARED for the first nonce alone, and gives it the work."""
    lease = call.app.cluster.leases.get((plan.digest, attempt))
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
