"""Whether a plan may do anything at this moment. Asked before every run, attempt and request."""

from ledgerd.core.state import PlanState
from ledgerd_contracts.codes import Isolation, Mode, Reason, State


def lacks_authority(plan: PlanState, at_ms: int, isolation: Isolation) -> Reason | None:
    authorization = plan.authorization
    if authorization is None:
        return Reason.NOT_AUTHORIZED if plan.design.needs_authorization or plan.runs_study_code else None
    if plan.revoked:
        return Reason.AUTHORIZATION_VOID if plan.voided else Reason.AUTHORIZATION_REVOKED
    if at_ms < authorization.not_before_ms:
        return Reason.AUTHORIZATION_NOT_YET_VALID
    if at_ms >= authorization.expires_ms or plan.latest_ms >= authorization.expires_ms:
        return Reason.AUTHORIZATION_EXPIRED
    if isolation is Isolation.NONE and authorization.least_isolation is Isolation.SANDBOX:
        return Reason.ISOLATION_TOO_WEAK
    return None


def unfit_for_attempts(plan: PlanState, isolation: Isolation) -> Reason | None:
    """Such a plan can still be regraded."""
    if plan.design.strict and (plan.unit_counts[State.FAILED_KNOWN] or plan.unit_counts[State.RESULT_UNKNOWN]):
        return Reason.STRICT
    logs_in = not plan.asks_the_gateway and plan.design.unmetered
    return Reason.LOGIN_NEEDS_NO_ISOLATION if logs_in and isolation is not Isolation.NONE else None


def cannot_start_attempts(plan: PlanState, at_ms: int) -> Reason | None:
    if plan.run is None:
        return Reason.NO_RUN
    if refusal := plan.run.stop or lacks_authority(plan, at_ms, plan.run.isolation):
        return refusal
    if refusal := unfit_for_attempts(plan, plan.run.isolation):
        return refusal
    needs_probe = plan.design.mode is Mode.AGENT and plan.run.isolation is Isolation.SANDBOX
    return Reason.PROBE_FAILED if needs_probe and (plan.probe is None or plan.probe.failed_checks) else None


def withdrawn(plan: PlanState, at_ms: int) -> Reason | None:
    """Why what is in flight may send nothing more."""
    if plan.run is None:
        return Reason.NO_RUN
    return plan.run.requests_blocked or lacks_authority(plan, at_ms, plan.run.isolation)
