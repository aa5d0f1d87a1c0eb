"""A ledger that goes on from a backup, and cannot know what the original did afterwards."""

from ledgerd.core.accounts import book
from ledgerd.core.decision import Decision
from ledgerd.core.months import month_of
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Cause, Reason, State


def restore(state: LedgerState, at_ms: int, verifier_key: str, checkpoint: str) -> Decision:
    """Under its old identity it would be a fork, and the old authorizations could be spent twice."""
    origins = [key.partition("+")[0] for key in (state.verifier_key, *state.earlier_keys)]
    return (
        Reason.INVALID_TRANSITION
        if verifier_key.partition("+")[0] in origins
        else [entries.Restored(verifier_key, checkpoint)]
    )


def forget_the_future(state: LedgerState, plan: PlanState, at_ms: int) -> None:
    """Voids the authorization. An unknown attempt now stands for whatever each open unit did since the backup."""
    plan.revoked = plan.voided = plan.authorization is not None
    for unit in plan.unstarted_units():
        plan.unit_counts[plan.unit_state(unit)] -= 1
        attempt = plan.latest.get(unit)
        if attempt is None or attempt.state is not State.RESERVED:
            attempt = plan.latest[unit] = AttemptState(len(plan.attempts), unit, month_of(at_ms), 0, attempt)
            plan.attempts.append(attempt)
        plan.open_attempts.pop(attempt.number, None)
        plan.refused.pop(unit, None)
        attempt.state, attempt.cause, attempt.judgements = State.RESULT_UNKNOWN, Cause.RESTORED, {}
        attempt.kept_microusd = attempt.hold_microusd
        book(state, plan, attempt)
        plan.unit_counts[State.RESULT_UNKNOWN] += 1
    plan.blocks_begun = plan.design.blocks
