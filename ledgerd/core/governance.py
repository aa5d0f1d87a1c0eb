"""Decisions about the ledger itself, its plans, and what people sign."""

from ledgerd.core import keys, review_rules, sample_size
from ledgerd.core.authority import lacks_authority
from ledgerd.core.envelope import command_in, signer_of
from ledgerd.core.people import Holder
from ledgerd.core.state import Decision, LedgerState, PlanState
from ledgerd.core.versions import RULES
from ledgerd_contracts import commands, entries
from ledgerd_contracts.codes import Isolation, Reason, Recovery, Role
from ledgerd_contracts.plans import Amendment

MAX_UNITS = 1_000_000

_SIGNING_ROLES = {
    kind.payload_type: frozenset(roles)
    for kind, roles in (
        (commands.Authorization, [Role.APPROVER]),
        (commands.RecoveryOrder, [Role.APPROVER]),
        (commands.RegradeOrder, [Role.APPROVER]),
        (commands.ExtensionOrder, [Role.APPROVER]),
        (commands.Revocation, [Role.APPROVER, Role.ADMIN]),
        (commands.RedactionOrder, [Role.ADMIN]),
        (commands.Invitation, [Role.ADMIN]),
        (commands.KeyRevocation, [Role.ADMIN]),
        (commands.LabelsOrder, [Role.RATER, Role.SUBMITTER]),
    )
}


def open_ledger(state: LedgerState, at_ms: int, verifier_key: str, rules: int | None = None) -> Decision:
    return Reason.INVALID_TRANSITION if state.size else [entries.Opened(verifier_key, rules or RULES.newest)]


def restore(state: LedgerState, at_ms: int, verifier_key: str, checkpoint: str) -> Decision:
    """Under its old identity it would be a fork, and the old authorizations could be spent twice."""
    origins = [key.partition("+")[0] for key in (state.verifier_key, *state.earlier_keys)]
    is_new = verifier_key.partition("+")[0] not in origins
    return [entries.Restored(verifier_key, checkpoint)] if is_new else Reason.INVALID_TRANSITION


def set_policy(state: LedgerState, at_ms: int, policy: entries.PolicySet) -> Decision:
    return [] if policy == state.policy else [policy]


def freeze(state: LedgerState, at_ms: int, frozen: entries.Frozen) -> Decision:
    design = frozen.design
    if frozen.plan != design.digest or len(frozen.arm_blobs) != len(design.arms):
        return Reason.INVALID_TRANSITION
    has_outcome = design.primary_question or any(each.required for each in design.graders)
    if len(design.arms) < 2 or design.units > MAX_UNITS or not has_outcome or not review_rules.is_well_formed(design):
        return Reason.INVALID_TRANSITION
    if design.retries and (design.strict or design.rules == 1):
        return Reason.INVALID_TRANSITION
    if not sample_size.is_well_formed(design):
        return Reason.INVALID_TRANSITION
    if frozen.submitter and not state.has_role(frozen.submitter, Role.SUBMITTER):
        return Reason.ROLE_MISSING
    return [] if frozen.plan in state.plans else [frozen]


def accept_command(
    state: LedgerState, at_ms: int, envelope: commands.Envelope, labels_blob: str | None = None
) -> Decision:
    if refusal := keys.unfit_signer(state, envelope, _SIGNING_ROLES.get(envelope.payload_type, frozenset())):
        return refusal
    try:
        command = command_in(envelope)
    except ValueError:
        return Reason.BAD_SIGNATURE
    if command.ledger != state.origin:
        return Reason.WRONG_LEDGER
    if command.id in state.commands:
        # No effect the second time, or replaying an old authorization would undo its revocation.
        return [] if state.commands[command.id] == command else Reason.COMMAND_CONFLICT
    signer = state.holders[signer_of(envelope, state.keys) or ""]
    match command:
        case commands.PlanCommand():
            return _accept_for_plan(state, at_ms, command, envelope, signer)
        case commands.LabelsOrder() if labels_blob:
            return review_rules.accept_labels(state, command, envelope, signer, labels_blob)
        case commands.Invitation():
            return keys.invite(state, at_ms, command, envelope)
        case commands.KeyRevocation():
            return keys.revoke(state, at_ms, command, envelope)
        case commands.RedactionOrder():
            return [entries.Redacted(envelope)]
    return Reason.INVALID_TRANSITION


def _accept_for_plan(
    state: LedgerState, at_ms: int, command: commands.PlanCommand, envelope: commands.Envelope, signer: Holder
) -> Decision:
    plan = state.plans.get(command.plan)
    if plan is None:
        return Reason.UNKNOWN_PLAN
    match command:
        case commands.Authorization():
            refusal = _unfit_authorization(plan, at_ms, command) or _against_policy(state, plan, command, signer)
            return refusal or [entries.Authorized(plan.digest, envelope)]
        case commands.RecoveryOrder():
            return _unfit_recovery(plan, at_ms, command) or [entries.Recovered(plan.digest, envelope)]
        case commands.RegradeOrder():
            # An amendment can bring new code to run, and judges to pay.
            own = _own_submission(state, plan, signer) if command.amendment else None
            return own or _unfit_regrade(plan, command.amendment) or [entries.Regraded(plan.digest, envelope)]
        case commands.ExtensionOrder():
            refusal = _own_submission(state, plan, signer) or sample_size.unfit_for_extension(plan)
            return refusal or [entries.Extended(plan.digest, envelope)]
        case _:
            return [entries.Revoked(plan.digest, envelope)] if plan.authorization else Reason.NOT_AUTHORIZED


def _unfit_authorization(plan: PlanState, at_ms: int, authorization: commands.Authorization) -> Reason | None:
    if authorization.mode is not plan.design.mode:
        return Reason.MODE_MISMATCH
    if authorization.expires_ms <= at_ms:
        return Reason.AUTHORIZATION_EXPIRED
    return None


def _against_policy(
    state: LedgerState, plan: PlanState, signed: commands.Authorization, approver: Holder
) -> Reason | None:
    if signed.least_isolation is Isolation.NONE and state.policy.least_isolation is Isolation.SANDBOX:
        return Reason.SANDBOX_REQUIRED
    most = state.cap_of(approver).max_microusd
    if most is not None and signed.max_microusd > most:
        return Reason.APPROVER_CAP
    return _own_submission(state, plan, approver)


def _own_submission(state: LedgerState, plan: PlanState, approver: Holder) -> Reason | None:
    submitter = state.holders.get(plan.frozen.submitter or "")
    is_own = approver.is_same_person(submitter) if submitter else approver.is_owner
    return Reason.APPROVER_IS_SUBMITTER if is_own and state.policy.separate_approver else None


def _unfit_recovery(plan: PlanState, at_ms: int, order: commands.RecoveryOrder) -> Reason | None:
    if plan.run:
        return Reason.RUN_IN_PROGRESS
    if plan.review and order.action is Recovery.RETRY:
        return Reason.UNDER_REVIEW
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
