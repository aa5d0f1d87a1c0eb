"""What people sign. Each travels as the canonical JSON payload of a DSSE envelope."""

from typing import Annotated, ClassVar

import msgspec

from ledgerd_contracts.codes import Isolation, Mode, Recovery
from ledgerd_contracts.plans import Amendment
from ledgerd_contracts.records import Count, Digest, Record


class Signature(Record):
    keyid: str
    sig: str


class Envelope(Record, rename="camel"):
    payload: str
    payload_type: str
    signatures: tuple[Signature, ...]


class Command(Record):
    payload_type: ClassVar[str]

    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]  # Random; makes repeating it safe.
    ledger: str


class PlanCommand(Command):
    plan: Digest


class Authorization(PlanCommand):
    payload_type = "application/vnd.ledgerd.authorization.v1+json"

    mode: Mode
    least_isolation: Isolation
    not_before_ms: Count
    expires_ms: Count
    max_microusd: Count
    max_attempts: Count
    max_requests: Count
    max_requests_per_attempt: Count


class Revocation(PlanCommand):
    payload_type = "application/vnd.ledgerd.revocation.v1+json"


class RecoveryOrder(PlanCommand):
    payload_type = "application/vnd.ledgerd.recovery.v1+json"

    action: Recovery
    attempts: tuple[Count, ...]  # Attempts rather than units, so that it cannot cover a later failure.
    reason: Digest


class RegradeOrder(PlanCommand):
    """Lets every grade that is an error at this moment be tried once more, and may add an amendment."""

    payload_type = "application/vnd.ledgerd.regrade.v1+json"

    amendment: Amendment | None = None
    reason: Digest | None = None


class RedactionOrder(Command):
    payload_type = "application/vnd.ledgerd.redaction.v1+json"

    blobs: tuple[Digest, ...]
    reason: Digest
