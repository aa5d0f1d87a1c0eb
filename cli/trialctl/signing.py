"""The user's key, and the commands that it signs."""

import secrets
import time
from dataclasses import dataclass

from ledgerd.money import dollars
from ledgerd.terminal import tell
from ledgerd.user_key import signed, user_key
from ledgerd_contracts.codes import Isolation, Recovery
from ledgerd_contracts.commands import Authorization, Command, RecoveryOrder, RegradeOrder, Revocation
from ledgerd_contracts.plans import Amendment
from ledgerd_contracts.records import LARGEST_INTEGER
from ledgerd_contracts.views import Preview, Status
from trialctl.approval import before_signing
from trialctl.client import Client

USUAL_VALIDITY_MS = 24 * 3_600_000
CLOCK_SKEW_MS = 60_000


@dataclass(frozen=True)
class Caps:
    microusd: int
    validity_ms: int | None = None
    attempts: int | None = None
    requests: int | None = None
    requests_per_attempt: int | None = None


def warn_of_a_low_cap(preview: Preview, cap_microusd: int) -> None:
    if cap_microusd < preview.forecast.least_cap_microusd:
        least = dollars(preview.forecast.least_cap_microusd)
        tell(f"Warning: the cap is below {least}, which one case's arms must reserve together before they start.")


def authorize(client: Client, status: Status, caps: Caps, isolation: Isolation, yes: bool = False) -> Status:
    before_signing(client, status, caps.microusd, isolation, yes)
    user_key()  # Typing a passphrase must not use up the validity period.
    design, now_ms = status.design, time.time_ns() // 1_000_000
    attempts = caps.attempts or 2 * design.units
    per_attempt = caps.requests_per_attempt or max(arm.max_requests for arm in design.arms)
    graders = [*design.graders, *(each for amendment in status.amendments for each in amendment.graders)]
    by_judges = sum(each.judge.max_requests for each in graders if each.judge)
    authorization = Authorization(
        *_heading(client, status),
        mode=design.mode,
        least_isolation=isolation,
        not_before_ms=now_ms - CLOCK_SKEW_MS,
        expires_ms=now_ms + (caps.validity_ms or USUAL_VALIDITY_MS),
        max_microusd=caps.microusd,
        max_attempts=attempts,
        max_requests=caps.requests or min(attempts * (per_attempt + by_judges), LARGEST_INTEGER),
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


def _heading(client: Client, status: Status) -> tuple[str, str, str]:
    return secrets.token_hex(16), client.health().ledger, status.plan


def _send(client: Client, command: Command) -> Status:
    return client.send_command(signed(command))
