"""Decisions about model requests, which draw on their attempt's hold."""

from ledgerd.core.authority import lacks_authority
from ledgerd.core.pricing import cost_microusd, worst_case_microusd
from ledgerd.core.state import AttemptState, AwaitedGrade, Decision, LedgerState, PlanState
from ledgerd.core.versions import RULES
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Ending, Reason, State
from ledgerd_contracts.plans import ArmDesign, JudgeDesign
from ledgerd_contracts.prices import Bound, Usage
from ledgerd_contracts.records import LARGEST_INTEGER


def costs_nothing(status: int | None) -> bool:
    """None stands for a connection that was never made."""
    return status is None or 400 <= status < 500 or status in (503, 529)


@RULES.versioned
def admit(
    state: LedgerState,
    at_ms: int,
    plan: PlanState,
    attempt: AttemptState,
    model: str,
    bound: Bound,
    body_blob: str,
    grader: str | None = None,
) -> Decision:
    """With a `grader`, the request is that judge's."""
    is_open = grader in plan.awaited_grades(attempt) if grader else attempt.state is State.PREPARED
    if plan.run is None or not is_open or attempt.answer_lost:
        return Reason.ATTEMPT_CLOSED
    if refusal := plan.run.requests_blocked or lacks_authority(plan, at_ms, plan.run.isolation):
        return refusal
    arm, judge = plan.design.arm_of(attempt.unit), plan.graders[grader].judge if grader else None
    models = [judge.model] if judge else () if grader else arm.models
    price = plan.run.prices.get((plan.provider_of(attempt, grader), model))
    if model not in models or price is None:
        return Reason.MODEL_NOT_ALLOWED
    if bound.output_tokens > (judge.bound.output_tokens if judge else arm.max_output_tokens):
        return Reason.UNBOUNDED_REQUEST
    worst_microusd = worst_case_microusd(price, bound)
    if grader and judge:
        refusal = _over_judges_share(attempt.judgements[grader], judge, worst_microusd)
    else:
        refusal = _over_allowance(plan, arm, attempt, worst_microusd)
    if refusal := refusal or _over_caps(plan, worst_microusd):
        return refusal
    number = plan.requests
    return [entries.Requested(plan.digest, attempt.number, number, model, bound, worst_microusd, body_blob, grader)]


def _over_judges_share(judgement: AwaitedGrade, judge: JudgeDesign, worst_microusd: int) -> Reason | None:
    if judgement.is_paid or judgement.requests >= judge.max_requests:
        return Reason.ATTEMPT_REQUEST_CAP
    return Reason.ATTEMPT_ALLOWANCE if worst_microusd > judgement.hold_microusd else None


def _over_allowance(plan: PlanState, arm: ArmDesign, attempt: AttemptState, worst_microusd: int) -> Reason | None:
    signed = plan.authorization
    if attempt.requests >= arm.max_requests or (signed and attempt.requests >= signed.max_requests_per_attempt):
        return Reason.ATTEMPT_REQUEST_CAP
    allowance = attempt.hold_microusd - attempt.judges_hold_microusd
    if attempt.charged_microusd + attempt.kept_microusd + worst_microusd > allowance:
        return Reason.ATTEMPT_ALLOWANCE
    return Reason.REQUESTS_IN_FLIGHT if attempt.drawn_microusd + worst_microusd > allowance else None


def _over_caps(plan: PlanState, worst_microusd: int) -> Reason | None:
    if authorization := plan.authorization:
        if plan.requests >= authorization.max_requests:
            return Reason.REQUEST_CAP
        # The hold fitted the cap of its day, but a lower one may have replaced it.
        if plan.drawn_microusd + worst_microusd > authorization.max_microusd:
            return Reason.SPENDING_CAP
    return None


@RULES.versioned
def refuse(state: LedgerState, at_ms: int, plan: PlanState, attempt: AttemptState, reason: Reason) -> Decision:
    if attempt.state is not State.PREPARED and not plan.awaited_grades(attempt):
        return Reason.ATTEMPT_CLOSED
    return [entries.Refused(plan.digest, reason, attempt=attempt.number)]


@RULES.versioned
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
    provider = plan.provider_of(plan.attempts[requested.attempt], requested.grader)
    charged = cost_microusd(plan.run.prices[provider, requested.model], usage) if usage else 0
    facts = (status, usage, served_model, body_blob, scripted)
    return [entries.Settled(plan.digest, requested.attempt, request, ending, min(charged, LARGEST_INTEGER), *facts)]
