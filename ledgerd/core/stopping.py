"""When a run stops by itself: at a look, or by a circuit breaker.

A look fixes the outcomes of a prefix of the frozen order, never of whatever arrived first. A breaker belongs to one
run, so resuming resets it.
"""

from collections.abc import Sequence

from ledgerd.core.causes import LASTING_FAULTS
from ledgerd.core.state import AttemptState, Decision, LedgerState, PlanState, RunState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Call, Cause, Reason, State, Stopping
from ledgerd_contracts.entries import Requested, Settled
from ledgerd_contracts.plans import Design

LOOKS = 5
STREAK = 3
_CAPACITY_CAUSES = (Cause.PROVIDER_CAPACITY, Cause.PROVIDER_UNREACHABLE)
# After these even the attempts in flight may send nothing more. Any other stop lets them finish.
_BLOCKING = (Reason.USAGE_OVERRUN, Reason.CANCELLED, *LASTING_FAULTS)


def blocks_at(look: int, blocks: int, stopping: Stopping) -> int:
    """Looks count from 1. A block here is the analysis's: a pair, or in general scope a whole case."""
    return -(-look * blocks // LOOKS) if stopping is Stopping.FIVE_LOOKS else look


def units_at(look: int, design: Design) -> int:
    return blocks_at(look, design.analysis_blocks, design.analysis.stopping) * design.units // design.analysis_blocks


def look_is_due(plan: PlanState) -> bool:
    if plan.design.analysis.stopping is Stopping.FIXED or plan.concluded:
        return False
    # From the end, where the units that are still running are.
    return all(map(plan.is_resolved, reversed(range(len(plan.looked_at), units_at(len(plan.looks) + 1, plan.design)))))


def look(state: LedgerState, at_ms: int, plan: PlanState, calls: Sequence[Call]) -> Decision:
    """The calls follow from the frozen analysis, which an auditor works out again."""
    if not look_is_due(plan) or len(calls) != len(plan.design.arms) - 1:
        return Reason.INVALID_TRANSITION
    return [entries.Looked(plan.digest, units_at(len(plan.looks) + 1, plan.design), tuple(calls))]


def halt(run: RunState, reason: Reason) -> None:
    run.stop = run.stop or reason
    if reason in _BLOCKING:
        run.requests_blocked = run.requests_blocked or reason


def reason_to_wait(plan: PlanState, run: RunState, attempt: AttemptState, cause: Cause) -> Reason | None:
    """Why its unit stays waiting: the run has stopped at what a person can put right, and no model answered it."""
    if plan.design.rules == 1 or attempt.may_have_paid or not plan.asks_the_gateway:
        return None
    if run.requests_blocked and cause is LASTING_FAULTS.get(run.requests_blocked):
        return run.requests_blocked
    return run.stop if cause is Cause.CAP_REACHED else None


def after_result(run: RunState, design: Design, attempt: AttemptState) -> None:
    if (cause := attempt.cause) is None:
        run.unknown_streak = run.capacity_streak = 0
        return
    # Only a unit's last attempt counts, or one bad case would stop the run.
    if not attempt.is_due_retry:
        was_resent_in_vain = design.retries and attempt.resends and attempt.failed_requests
        run.unknown_streak = run.unknown_streak + 1 if cause.state is State.RESULT_UNKNOWN else 0
        run.capacity_streak = run.capacity_streak + 1 if cause in _CAPACITY_CAUSES or was_resent_in_vain else 0
    if cause is Cause.KEY_REJECTED:
        halt(run, Reason.KEY_REJECTED)
    elif design.strict:
        halt(run, Reason.STRICT)
    elif run.unknown_streak >= STREAK:
        halt(run, Reason.UNKNOWN_STREAK)
    elif run.capacity_streak >= STREAK:
        halt(run, Reason.CAPACITY_STREAK)


def after_settlement(run: RunState, design: Design, request: Requested, settled: Settled) -> None:
    # A rehearsal's prices are zero, so only its tokens can show an overrun.
    rehearsed = settled.usage and settled.usage.output > request.bound.output_tokens and design.free
    if settled.charged_microusd > request.reserved_microusd or rehearsed:
        halt(run, Reason.USAGE_OVERRUN)
