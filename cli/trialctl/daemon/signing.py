"""The commands that the user signs, and what an approver is shown first."""

import secrets
import sys
import time
from dataclasses import dataclass

import typer

from ledgerd.auth.keys import signed, user_key
from ledgerd.auth.remote import Remote
from ledgerd.errors import Refusal
from ledgerd.text.figures import count, dollars, short
from ledgerd.text.terminal import quoted, tell
from ledgerd_contracts.codes import Isolation, Recovery, Role
from ledgerd_contracts.commands import Authorization, Command, ExtensionOrder, RecoveryOrder, RegradeOrder, Revocation
from ledgerd_contracts.plans import Amendment
from ledgerd_contracts.records import LARGEST_INTEGER
from ledgerd_contracts.views import Briefing, Preview, Status
from trialctl.daemon.client import Client
from trialctl.display.summaries import describe_preview

USUAL_VALIDITY_MS = 24 * 3_600_000
CLOCK_SKEW_MS = 60_000
RESENDS_IN_A_NIGHT = 10_000

LINES_SHOWN = 40
FILES_SHOWN = 20


@dataclass(frozen=True)
class Caps:
    microusd: int
    validity_ms: int | None = None
    attempts: int | None = None
    requests: int | None = None
    requests_per_attempt: int | None = None


def warn_of_a_low_cap(preview: Preview, cap_microusd: int, spent_microusd: int = 0) -> None:
    if cap_microusd - spent_microusd < preview.forecast.least_cap_microusd:
        least = dollars(preview.forecast.least_cap_microusd)
        request = preview.forecast.request_microusd
        why = f" One request reserves about {dollars(request)}, which a lower `max_output_tokens` would shrink."
        what = "what is left of the cap" if spent_microusd else "the cap"
        tell(f"Warning: {what} is below {least}, so one case's arms may not start or finish.{why * bool(request)}")


def authorize(client: Client, status: Status, caps: Caps, isolation: Isolation, yes: bool = False) -> Status:
    before_signing(client, status, caps.microusd, isolation, yes)
    user_key()  # Typing a passphrase must not use up the validity period.
    design, now_ms = status.design, time.time_ns() // 1_000_000
    attempts = caps.attempts or (2 + design.retries) * design.units
    per_attempt = caps.requests_per_attempt or max(arm.max_requests for arm in design.arms)
    graders = [*design.graders, *(each for amendment in status.amendments for each in amendment.graders)]
    by_judges = sum(each.judge.max_requests for each in graders if each.judge)
    # Outages and stopped runs use up requests, and not money. They must not end a run that has money left.
    spare = (RESENDS_IN_A_NIGHT if design.retries else 0) + (status.requests if design.rules > 1 else 0)
    authorization = Authorization(
        *_heading(client, status),
        mode=design.mode,
        least_isolation=isolation,
        not_before_ms=now_ms - CLOCK_SKEW_MS,
        expires_ms=now_ms + (caps.validity_ms or USUAL_VALIDITY_MS),
        max_microusd=caps.microusd,
        max_attempts=attempts,
        max_requests=caps.requests or min(attempts * (per_attempt + by_judges) + spare, LARGEST_INTEGER),
        max_requests_per_attempt=per_attempt,
    )
    return _send(client, authorization)


def revoke(client: Client, status: Status) -> Status:
    return _send(client, Revocation(*_heading(client, status)))


def recover(client: Client, status: Status, action: Recovery, attempts: list[int], reason: str) -> Status:
    reason_blob = client.store_blob(reason.encode(errors="replace"))
    return _send(client, RecoveryOrder(*_heading(client, status), action, tuple(attempts), reason_blob))


def regrade(client: Client, status: Status, amendment: Amendment | None, reason: str) -> Status:
    reason_blob = client.store_blob(reason.encode(errors="replace")) if reason else None
    return _send(client, RegradeOrder(*_heading(client, status), amendment, reason_blob))


def extend(client: Client, status: Status) -> Status:
    return _send(client, ExtensionOrder(*_heading(client, status)))


def _heading(client: Client, status: Status) -> tuple[str, str, str]:
    return secrets.token_hex(16), client.health().ledger, status.plan


def _send(client: Client, command: Command) -> Status:
    return client.send_command(signed(command))


def before_signing(client: Client, status: Status, cap_microusd: int, isolation: Isolation, yes: bool) -> None:
    me = client.me() if isinstance(client.place, Remote) else None
    if me and Role.APPROVER not in me.roles:
        raise Refusal(
            f"Plan {short(status.plan)} is frozen, and this key is no approver's. This command spent nothing. "
            f"An approver signs with `trialctl authorize {short(status.plan)} --max-usd N`, and you then "
            f"{'explore' if status.design.exploratory else 'submit'} without --max-usd.",
            code="role_missing",
        )
    if status.submitter == (me.name if me else "owner"):
        return
    tell(describe_briefing(client.briefing(status.plan)))
    loose = ", with NO SANDBOX" * (isolation is Isolation.NONE)
    if (
        sys.stdin.isatty()
        and not yes
        and not typer.confirm(f"\nSign for up to {dollars(cap_microusd)}{loose}?", err=True)
    ):
        raise Refusal("Nothing was signed or spent.", code="not_signed")


def describe_briefing(briefing: Briefing) -> str:
    design, files = briefing.preview.design, briefing.study_files
    parts = [describe_preview(briefing.preview), "", f"Submitted by {briefing.submitter}."]
    parts.append(
        "It runs programs that the study supplies." if design.runs_study_code else "It runs no code of the study's."
    )
    parts += [f"Warning: {each}" for each in briefing.preview.warnings]
    texts = briefing.settings | {
        f"arm {arm}, {name}": text for arm, own in briefing.arms.items() for name, text in own.items()
    }
    more = [f"and {len(files) - FILES_SHOWN} more"] * (len(files) > FILES_SHOWN)
    texts |= {"the first case": briefing.example_prompt, "the cases' files": "\n".join(files[:FILES_SHOWN] + more)}
    for title, text in texts.items():
        if lines := text.splitlines():
            parts += [
                "",
                title,
                quoted("\n".join(line[:400] + " [cut]" * (len(line) > 400) for line in lines[:LINES_SHOWN])),
            ]
            parts += [f"  and {count(len(lines) - LINES_SHOWN, 'more line')}: see plan --json"] * (
                len(lines) > LINES_SHOWN
            )
    return "\n".join(parts)
