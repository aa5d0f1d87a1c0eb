"""Where a plan stands and what it needs, in words for the terminal and the pages."""

from ledgerd.advice import explain, next_step
from ledgerd.money import spending
from ledgerd.reporting.phrases import count, short
from ledgerd_contracts.codes import Reason, ReviewStage, State
from ledgerd_contracts.views import Status


def units_done(status: Status) -> int:
    ended = sum(status.units.get(state, 0) for state in (State.SUCCEEDED, State.FAILED_KNOWN, State.RESULT_UNKNOWN))
    return min(ended, status.design.units - status.units_waiting)


def spending_of(status: Status) -> str:
    if status.design.free:
        return "free rehearsal"
    if status.design.unmetered:
        return "unmetered"
    cap = status.authorization.max_microusd if status.authorization else None
    text = spending(status.charged_microusd, status.held_microusd, cap)
    return f"{text} (rehearsal)" if status.rehearsal else text


def _is_unsigned(status: Status) -> bool:
    return status.design.needs_authorization and (status.revoked or status.authorization is None)


def stage_of(status: Status) -> str:
    if status.stop_reason is Reason.DAEMON_RESTARTED and not status.finished:
        return "restarting"
    if status.running:
        is_idle = status.cluster and status.units_waiting and State.PREPARED not in status.units
        return "stopping" if status.stop_reason else "awaits a worker" if is_idle else "running"
    if status.finished:
        return "finished" if status.review in (None, ReviewStage.FINAL) else "awaits review"
    if status.units_needing_a_person:
        return "needs a person"
    if _is_unsigned(status):
        return "awaits approval"
    return "stopped" if status.attempts else "not started"


def next_steps(status: Status) -> list[str]:
    """What a person must do for the plan to finish."""
    if status.running:
        return []
    plan, steps = short(status.plan), []
    setting = status.cluster, status.team
    waiting = f"Not run: {count(status.units_waiting, 'unit')}." if status.units_waiting else ""
    if status.stop_reason and (waiting or status.stop_reason is Reason.USAGE_OVERRUN):
        steps.append(
            explain(
                status.stop_reason,
                status.plan,
                ("\n" if "\n" in status.stop_detail else " ").join([status.stop_detail, waiting]).strip(),
                f"Spent: {spending_of(status)}.",
                *setting,
            )
        )
    elif status.grades_awaited and status.finished:
        cause = f" ({status.stop_reason})" if status.stop_reason else ""
        steps.append(
            f"Grades not given yet{cause}: {status.grades_awaited}. Go on with: trialctl regrade {plan} [--max-usd N]"
        )
    elif waiting or not (status.finished or status.units_needing_a_person):
        need = Reason.NOT_AUTHORIZED if _is_unsigned(status) else Reason.DAEMON_STOPPED
        steps.append(f"{waiting} {next_step(need, status.plan, *setting)}".strip())
    if status.units_needing_a_person:
        billed = " Those that are RESULT_UNKNOWN may have been billed." * (State.RESULT_UNKNOWN in status.units)
        steps.append(
            f"No outcome for {count(status.units_needing_a_person, 'unit')}.{billed} "
            f"None will run again by itself. Review them with: trialctl recover {plan}"
        )
    return steps
