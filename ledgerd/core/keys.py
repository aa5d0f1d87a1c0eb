"""Decisions about keys: who gets one, with which roles, and until when."""

from ledgerd.core.envelope import command_in, from_base64, is_signed_by, key_id, signer_of, to_base64
from ledgerd.core.people import OWNERS_ROLES, Holder
from ledgerd.core.state import Decision, LedgerState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Reason, Role
from ledgerd_contracts.commands import Envelope, Invitation, Joining, KeyRevocation


def _raw(public_key: str) -> bytes | None:
    try:
        raw = from_base64(public_key)
    except ValueError:
        return None
    return raw if len(raw) == 32 else None


def enrol_owner(state: LedgerState, at_ms: int, public_key: str) -> Decision:
    if (raw := _raw(public_key)) is None:
        return Reason.UNKNOWN_KEY
    holder = state.holders.get(key_id(raw))
    if holder and holder.revoked:
        return Reason.KEY_REVOKED
    return [] if holder and holder.is_owner else [entries.KeyEnrolled(to_base64(raw))]


def invite(state: LedgerState, at_ms: int, invitation: Invitation, envelope: Envelope) -> Decision:
    raw = _raw(invitation.public_key)
    if raw is None or key_id(raw) in state.invitations or invitation.expires_ms <= at_ms:
        return Reason.INVITATION_INVALID
    return [entries.Invited(envelope)]


def revoke(state: LedgerState, at_ms: int, order: KeyRevocation, envelope: Envelope) -> Decision:
    holder = state.holders.get(order.key)
    if holder is None and order.key not in state.invitations:
        return Reason.UNKNOWN_KEY
    return [] if holder and holder.revoked else [entries.KeyRevoked(envelope)]


def join(state: LedgerState, at_ms: int, envelope: Envelope) -> Decision:
    try:
        joining = command_in(envelope)
    except ValueError:
        return Reason.BAD_SIGNATURE
    invitation, _ = state.invitations.get(_invitation_key(envelope), (None, ""))
    if not isinstance(joining, Joining) or invitation is None or at_ms >= invitation.expires_ms:
        return Reason.INVITATION_INVALID
    if not is_signed_by(envelope, from_base64(invitation.public_key)):
        return Reason.BAD_SIGNATURE
    if joining.ledger != state.origin:
        return Reason.WRONG_LEDGER
    if (raw := _raw(joining.public_key)) is None:
        return Reason.UNKNOWN_KEY
    holder = state.holders.get(key_id(raw))
    return Reason.KEY_REVOKED if holder and holder.revoked else [entries.Joined(envelope)]


def _invitation_key(envelope: Envelope) -> str:
    return envelope.signatures[0].keyid if envelope.signatures else ""


def unfit_signer(state: LedgerState, envelope: Envelope, roles: frozenset[Role]) -> Reason | None:
    signer = signer_of(envelope, state.keys)
    if signer is None:
        names_a_known_key = any(each.keyid in state.keys for each in envelope.signatures)
        return Reason.BAD_SIGNATURE if names_a_known_key else Reason.UNKNOWN_KEY
    if state.holders[signer].revoked:
        return Reason.KEY_REVOKED
    return None if state.holders[signer].roles & roles else Reason.ROLE_MISSING


def after_enrolment(state: LedgerState, at_ms: int, public_key: str, invitation: Invitation | None) -> None:
    """A key that is known already gains the roles and keeps its name, so nobody sheds a name by joining again."""
    raw = from_base64(public_key)
    key = key_id(raw)
    name = (invitation.name or key[:12]) if invitation else "owner"
    holder = state.holders.setdefault(key, Holder(key, name, frozenset(), at_ms))
    holder.roles |= frozenset(invitation.roles) if invitation else OWNERS_ROLES
    holder.is_owner |= invitation is None
    state.keys[key] = raw


def after_command(state: LedgerState, at_ms: int, envelope: Envelope) -> None:
    match command_in(envelope):
        case Invitation() as invitation:
            admin = signer_of(envelope, state.keys) or ""
            state.invitations[key_id(from_base64(invitation.public_key))] = invitation, admin
        case Joining(public_key=public_key):
            after_enrolment(state, at_ms, public_key, state.invitations.pop(_invitation_key(envelope))[0])
        case KeyRevocation(key=key):
            # What a stolen key has signed must stop with it.
            state.invitations = {own: each for own, each in state.invitations.items() if key not in (own, each[1])}
            if key in state.holders:
                state.holders[key].revoked = True
            for plan in state.plans.values():
                plan.revoked |= plan.approver is not None and plan.approver.key == key
