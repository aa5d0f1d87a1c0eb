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
from ledgerd.text.refusals import Resuming, explain, next_step, what_happened
from ledgerd_contracts.codes import Isolation, Reason, ReviewStage, State
from ledgerd_contracts.views import Status

_LEFT_OUT = ("id", "ledger", "plan", "public_key")
_SHORT_LISTS = ("roles", "approver_caps", "calls", "failed_checks")
_SAID_EVEN_AT_THE_END = (Reason.USAGE_OVERRUN, *LASTING_FAULTS)
_FAILED = {State.FAILED_KNOWN, State.RESULT_UNKNOWN}
_CAPS = (*MONEY_CAPS, Reason.ATTEMPT_CAP, Reason.REQUEST_CAP)
_SET_BY_SIGNING = (
    *(Reason.SPENDING_CAP, Reason.ATTEMPT_CAP, Reason.REQUEST_CAP),
    *(Reason.AUTHORIZATION_NOT_YET_VALID, Reason.MODE_MISMATCH),
)
_UNSIGNED_STAGES = {
    Reason.NOT_AUTHORIZED: "awaits approval",
    Reason.AUTHORIZATION_EXPIRED: "approval expired",
    Reason.AUTHORIZATION_REVOKED: "approval revoked",
    Reason.AUTHORIZATION_VOID: "approval void",
    Reason.AUTHORIZATION_NOT_YET_VALID: "approval not valid yet",
}
_LOOSE = " --isolation none"
_HELD = " What is held is the worst case of requests whose charge is unknown. They may have cost far less."


def units_done(status: Status) -> int:
    """Those that will not run again by themselves, with an outcome or without."""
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


def _lacking(status: Status) -> Reason | None:
    """An older daemon does not say, and then an expiry goes unseen."""
    if status.lacks_authority or not status.design.needs_authorization:
        return status.lacks_authority
    return Reason.AUTHORIZATION_REVOKED if status.revoked else None if status.authorization else Reason.NOT_AUTHORIZED


def _stop(status: Status) -> Reason | None:
    """What stands in the way of its waiting units, apart from a signature."""
    if (
        status.design.strict
        and status.units_waiting
        and status.units.keys() & _FAILED
        and status.stop_reason not in _SAID_EVEN_AT_THE_END
    ):
        return Reason.STRICT
    may_be_lifted = status.signed_since_stop and status.stop_reason in _SET_BY_SIGNING
    return None if may_be_lifted else status.stop_reason


def awaits_signature(status: Status) -> bool:
    return stage_of(status) in _UNSIGNED_STAGES.values()


def stage_of(status: Status) -> str:
    has_work = status.running or status.units_waiting or not (status.finished or status.units_needing_a_person)
    if status.stop_reason is Reason.DAEMON_RESTARTED and has_work:
        return "restarting"
    if status.running:
        is_idle = status.cluster and status.units_waiting and State.PREPARED not in status.units
        return "stopping" if status.stop_reason or _lacking(status) else "awaits a worker" if is_idle else "running"
    if status.finished:
        return "finished" if status.review in (None, ReviewStage.FINAL) else "awaits review"
    if status.units_needing_a_person:
        return "needs a person"
    if lacking := _lacking(status):
        return _UNSIGNED_STAGES[lacking]
    if (stop := _stop(status)) in _CAPS:
        return "cap reached"
    return "stopped" if status.attempts or stop else "not started"


def _resuming(status: Status) -> Resuming:
    signed, design = status.authorization, status.design
    may_be_loose = signed is not None and signed.least_isolation is Isolation.NONE
    return Resuming(
        run=("explore FOLDER" + " --rehearse" * bool(design.rehearsal)) * design.exploratory,
        unsandboxed=design.unmetered or (may_be_loose and (status.unsandboxed or not status.attempts)),
        unsigned=_lacking(status) is not None,
    )


def next_steps(status: Status) -> list[str]:
    """What a person must do for the plan to finish."""
    return [] if status.running else list(filter(None, [_to_go_on(status), _to_recover(status)]))


def _to_go_on(status: Status) -> str:
    stop, lacking, how = _stop(status), _lacking(status), _resuming(status)
    setting = status.cluster, status.team, how
    waiting = f"Still to run: {count(status.units_waiting, 'unit')}." if status.units_waiting else ""
    if status.design.exploratory and status.grades_awaited and not status.finished:
        waiting = f"{waiting} Grades not given yet: {status.grades_awaited:,}.".strip()
    lapse = what_happened(lacking) if lacking and lacking not in (stop, Reason.NOT_AUTHORIZED) else ""
    if stop and (waiting or stop in _SAID_EVEN_AT_THE_END):
        rest = f"{waiting} {lapse}".strip() if waiting else ""
        detail = ("\n" if "\n" in status.stop_detail else " ").join([status.stop_detail, rest]).strip()
        money = f"Spent: {spending_of(status)}." + _HELD * (stop in MONEY_CAPS and status.held_microusd > 0)
        return explain(stop, status.plan, detail, money, *setting)
    if status.grades_awaited and status.finished:
        cause = f" ({status.stop_reason})" if status.stop_reason else ""
        cap = "--max-usd N" if lacking else "[--max-usd N]"
        command = f"trialctl regrade {short(status.plan)} {cap}{_LOOSE * how.unsandboxed}"
        return f"Grades not given yet{cause}: {status.grades_awaited}. Go on with: {command}"
    if waiting or not (status.finished or status.units_needing_a_person):
        step = next_step(lacking or Reason.DAEMON_STOPPED, status.plan, *setting)
        return " ".join(filter(None, [waiting, lapse, step if status.attempts else step.replace("Resume", "Run it")]))
    return ""


def _to_recover(status: Status) -> str:
    if not status.units_needing_a_person:
        return ""
    plan, lacking = short(status.plan), _lacking(status)
    billed = " Those that are RESULT_UNKNOWN may have been billed." * (State.RESULT_UNKNOWN in status.units)
    signing = ""
    if lacking and not (status.units_waiting or status.design.strict):
        command = f"trialctl authorize {plan} --max-usd N{_LOOSE * _resuming(status).unsandboxed}"
        signing = f" {what_happened(lacking)} A retry first needs `{command}`."
    return (
        f"No outcome for {count(status.units_needing_a_person, 'unit')}.{billed} "
        f"None will run again by itself.{signing} Review them with: trialctl recover {plan}"
    )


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
