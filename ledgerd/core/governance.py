"""Decisions about the ledger itself, its plans, and what people sign."""

from ledgerd.core.authority import lacks_authority
from ledgerd.core.decision import Decision
from ledgerd.core.envelope import command_in, from_base64, key_id, signer_of, to_base64
from ledgerd.core.state import RULES_VERSION, LedgerState, PlanState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Isolation, Reason, Recovery
from ledgerd_contracts.commands import Authorization, Envelope, PlanCommand, RecoveryOrder, RegradeOrder
from ledgerd_contracts.plans import Amendment

MAX_UNITS = 1_000_000


def open_ledger(state: LedgerState, at_ms: int, verifier_key: str) -> Decision:
    return Reason.INVALID_TRANSITION if state.size else [entries.Opened(verifier_key, RULES_VERSION)]


def set_policy(state: LedgerState, at_ms: int, monthly_microusd: int | None) -> Decision:
    return [] if monthly_microusd == state.monthly_microusd else [entries.PolicySet(monthly_microusd)]


def enrol_key(state: LedgerState, at_ms: int, public_key: str) -> Decision:
    try:
        raw = from_base64(public_key)
    except ValueError:
        return Reason.UNKNOWN_KEY
    if len(raw) != 32:
        return Reason.UNKNOWN_KEY
    return [] if key_id(raw) in state.keys else [entries.KeyEnrolled(to_base64(raw))]


def freeze(state: LedgerState, at_ms: int, frozen: entries.Frozen) -> Decision:
    design = frozen.design
    if frozen.plan != design.digest or len(frozen.arm_blobs) != len(design.arms):
        return Reason.INVALID_TRANSITION
    if len(design.arms) < 2 or design.units > MAX_UNITS or not any(each.required for each in design.graders):
        return Reason.INVALID_TRANSITION
    return [] if frozen.plan in state.plans else [frozen]


def accept_command(state: LedgerState, at_ms: int, envelope: Envelope) -> Decision:
    if not any(each.keyid in state.keys for each in envelope.signatures):
        return Reason.UNKNOWN_KEY
    if signer_of(envelope, state.keys) is None:
        return Reason.BAD_SIGNATURE
    try:
        command = command_in(envelope)
    except ValueError:
        return Reason.BAD_SIGNATURE
    if command.ledger != state.origin:
        return Reason.WRONG_LEDGER
    if command.id in state.commands:
        # No effect the second time, or replaying an old authorization would undo its revocation.
        return [] if state.commands[command.id] == command else Reason.COMMAND_CONFLICT
    if not isinstance(command, PlanCommand):
        return [entries.Redacted(envelope)]
    plan = state.plans.get(command.plan)
    if plan is None:
        return Reason.UNKNOWN_PLAN
    match command:
        case Authorization():
            return _unfit_authorization(plan, at_ms, command) or [entries.Authorized(plan.digest, envelope)]
        case RecoveryOrder():
            return _unfit_recovery(plan, at_ms, command) or [entries.Recovered(plan.digest, envelope)]
        case RegradeOrder():
            return _unfit_regrade(plan, command.amendment) or [entries.Regraded(plan.digest, envelope)]
        case _:
            return [entries.Revoked(plan.digest, envelope)] if plan.authorization else Reason.NOT_AUTHORIZED


def _unfit_authorization(plan: PlanState, at_ms: int, authorization: Authorization) -> Reason | None:
    if authorization.mode is not plan.design.mode:
        return Reason.MODE_MISMATCH
    if authorization.expires_ms <= at_ms:
        return Reason.AUTHORIZATION_EXPIRED
    return None


def _unfit_recovery(plan: PlanState, at_ms: int, order: RecoveryOrder) -> Reason | None:
    if plan.run:
        return Reason.RUN_IN_PROGRESS
    if plan.design.strict and order.action is Recovery.RETRY:
        return Reason.STRICT
    recoverable = {each.number for each in plan.latest.values() if each.is_recoverable}
    if not order.attempts or not recoverable.issuperset(order.attempts):
        return Reason.NOT_RECOVERABLE
    # An order that cannot be carried out now would lie in wait for a later, unsuspecting `submit`.
    return lacks_authority(plan, at_ms, Isolation.SANDBOX) if order.action is Recovery.RETRY else None


def _unfit_regrade(plan: PlanState, amendment: Amendment | None) -> Reason | None:
    if plan.run:
        return Reason.RUN_IN_PROGRESS
    if amendment is None:
        return None
    prefix = f"{len(plan.amendments) + 1}:"
    named_well = all(each.name in plan.graders or each.name.startswith(prefix) for each in amendment.graders)
    return None if named_well and any(each.required for each in amendment.graders) else Reason.INVALID_TRANSITION
