"""When a run stops by itself. A breaker belongs to one run, so resuming starts with a clean slate."""

from ledgerd.core.state import RunState
from ledgerd_contracts.codes import Cause, Reason, State
from ledgerd_contracts.entries import Requested, Settled
from ledgerd_contracts.plans import Design

STREAK = 3
_CAPACITY_CAUSES = (Cause.PROVIDER_CAPACITY, Cause.PROVIDER_UNREACHABLE)
# After these even the attempts in flight may send nothing more. Any other stop lets them finish.
_BLOCKING = (Reason.USAGE_OVERRUN, Reason.KEY_REJECTED, Reason.CANCELLED)


def halt(run: RunState, reason: Reason) -> None:
    run.stop = run.stop or reason
    if reason in _BLOCKING:
        run.requests_blocked = run.requests_blocked or reason


def after_result(run: RunState, design: Design, cause: Cause | None) -> None:
    if cause is None:
        run.unknown_streak = run.capacity_streak = 0
        return
    run.unknown_streak = run.unknown_streak + 1 if cause.state is State.RESULT_UNKNOWN else 0
    run.capacity_streak = run.capacity_streak + 1 if cause in _CAPACITY_CAUSES else 0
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
