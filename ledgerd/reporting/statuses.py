"""Where a plan stands, what it needs, and the log's entries, in words for the terminal and the pages."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from ledgerd.analysis.wording import billing
from ledgerd.core.causes import LASTING_FAULTS, MONEY_CAPS
from ledgerd.text.figures import count, duration, short, spending
from ledgerd.text.refusals import explain, next_step
from ledgerd_contracts.codes import Reason, ReviewStage, State
from ledgerd_contracts.views import Status

_LEFT_OUT = ("id", "ledger", "plan", "public_key")
_SHORT_LISTS = ("roles", "approver_caps", "calls", "failed_checks")
_SAID_EVEN_AT_THE_END = (Reason.USAGE_OVERRUN, *LASTING_FAULTS)
_HELD = " What is held is the worst case of requests whose charge is unknown. They may have cost far less."


def units_done(status: Status) -> int:
    ended = sum(status.units.get(state, 0) for state in (State.SUCCEEDED, State.FAILED_KNOWN, State.RESULT_UNKNOWN))
    return min(ended, status.design.units - status.units_waiting)


def spending_of(status: Status) -> str:
    if status.design.free:
        return "free rehearsal"
    if status.design.unmetered:
        return "unmetered"
    cap = status.authorization.max_microusd if status.authorization else None
    text = spending(status.charged_microusd, status.held_microusd, cap) + billing(status.design)
    return f"{text} (rehearsal)" if status.rehearsal else text


def outlook_of(status: Status) -> list[str]:
    """A run's time left, and what it waits for."""
    left = [f"about {duration(status.seconds_left)} left"] if status.seconds_left else []
    return left + [f"waiting {status.waiting}"] * bool(status.waiting)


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
    waiting = f"Still to run: {count(status.units_waiting, 'unit')}." if status.units_waiting else ""
    if status.design.exploratory and status.grades_awaited and not status.finished:
        waiting = f"{waiting} Grades not given yet: {status.grades_awaited:,}.".strip()
    if status.stop_reason and (waiting or status.stop_reason in _SAID_EVEN_AT_THE_END):
        steps.append(
            explain(
                status.stop_reason,
                status.plan,
                ("\n" if "\n" in status.stop_detail else " ").join([status.stop_detail, waiting]).strip(),
                f"Spent: {spending_of(status)}."
                + _HELD * (status.stop_reason in MONEY_CAPS and status.held_microusd > 0),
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


def entry_row(data: bytes) -> tuple[int, str, str, str, str]:
    """Its number, time, type, plan and plain facts."""
    entry = msgspec.json.decode(data)
    body = entry["body"]
    if envelope := body.get("envelope"):
        with suppress(ValueError):  # `verify` reports that.
            body |= msgspec.json.decode(base64.b64decode(envelope["payload"]), type=dict[str, Any])
        body["signer"] = ",".join(short(each["keyid"]) for each in envelope["signatures"])
    at = datetime.fromtimestamp(entry["at_ms"] / 1000, UTC)
    return entry["seq"], f"{at:%Y-%m-%dT%H:%M:%SZ}", entry["type"], short(body.get("plan", "")), " ".join(_facts(body))


def _facts(body: dict[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        is_plain = name in _SHORT_LISTS or not isinstance(value, dict | list)
        if is_plain and name not in _LEFT_OUT and not name.endswith("_blob"):
            yield f"{name}={value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
