"""Decisions about model requests, which draw on their attempt's hold."""

from ledgerd.core.authority import lacks_authority
from ledgerd.core.decision import Decision
from ledgerd.core.pricing import cost_microusd, worst_case_microusd
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Ending, Reason, State
from ledgerd_contracts.prices import Bound, Usage
from ledgerd_contracts.records import LARGEST_INTEGER


def costs_nothing(status: int | None) -> bool:
    """None stands for a connection that was never made."""
    return status is None or 400 <= status < 500 or status in (503, 529)


def admit(
    state: LedgerState, at_ms: int, plan: PlanState, attempt: AttemptState, model: str, bound: Bound, body_blob: str
) -> Decision:
    if plan.run is None or attempt.state is not State.PREPARED or attempt.answer_lost:
        return Reason.ATTEMPT_CLOSED
    if refusal := plan.run.requests_blocked or lacks_authority(plan, at_ms, plan.run.isolation):
        return refusal
    arm = plan.design.arm_of(attempt.unit)
    if model not in arm.models:
        return Reason.MODEL_NOT_ALLOWED
    if bound.output_tokens > arm.max_output_tokens:
        return Reason.UNBOUNDED_REQUEST
    worst_microusd = worst_case_microusd(plan.run.prices[arm.provider, model], bound)
    return _over_caps(plan, attempt, worst_microusd) or [
        entries.Requested(plan.digest, attempt.number, plan.requests, model, bound, worst_microusd, body_blob)
    ]


def _over_caps(plan: PlanState, attempt: AttemptState, worst_microusd: int) -> Reason | None:
    if attempt.requests >= plan.design.arm_of(attempt.unit).max_requests:
        return Reason.ATTEMPT_REQUEST_CAP
    if attempt.charged_microusd + attempt.kept_microusd + worst_microusd > attempt.hold_microusd:
        return Reason.ATTEMPT_ALLOWANCE
    if attempt.drawn_microusd + worst_microusd > attempt.hold_microusd:
        return Reason.REQUESTS_IN_FLIGHT
    if authorization := plan.authorization:
        if plan.requests >= authorization.max_requests:
            return Reason.REQUEST_CAP
        if attempt.requests >= authorization.max_requests_per_attempt:
            return Reason.ATTEMPT_REQUEST_CAP
        # The hold fitted the cap of its day, but a lower one may have replaced it.
        if plan.drawn_microusd + worst_microusd > authorization.max_microusd:
            return Reason.SPENDING_CAP
    return None


def refuse(state: LedgerState, at_ms: int, plan: PlanState, attempt: AttemptState, reason: Reason) -> Decision:
    if attempt.state is not State.PREPARED:
        return Reason.ATTEMPT_CLOSED
    return [entries.Refused(plan.digest, reason, attempt=attempt.number)]


def settle(
    state: LedgerState,
    at_ms: int,
    plan: PlanState,
    request: int,
    ending: Ending,
    status: int | None = None,
    usage: Usage | None = None,
    served_model: str | None = None,
    body_blob: str | None = None,
    scripted: bool = False,
) -> Decision:
    """Checks no cap, authorization or month: the money is gone, and the log must say so."""
    requested = plan.open_requests.get(request)
    if requested is None or plan.run is None or (usage is not None) != (ending is Ending.METERED):
        return Reason.INVALID_TRANSITION
    if ending is Ending.FREE and not costs_nothing(status):
        return Reason.INVALID_TRANSITION
    arm = plan.design.arm_of(plan.attempts[requested.attempt].unit)
    charged = cost_microusd(plan.run.prices[arm.provider, requested.model], usage) if usage else 0
    return [
        entries.Settled(
            plan.digest,
            requested.attempt,
            request,
            ending,
            min(charged, LARGEST_INTEGER),
            status,
            usage,
            served_model,
            body_blob,
            scripted,
        )
    ]
