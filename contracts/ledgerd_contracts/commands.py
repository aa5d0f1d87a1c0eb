"""What people sign. Each travels as the canonical JSON payload of a DSSE envelope."""

from typing import Annotated, ClassVar

import msgspec

from ledgerd_contracts.codes import Isolation, Method, Mode, RaterKind, Recovery, Role
from ledgerd_contracts.plans import Amendment
from ledgerd_contracts.records import CommandId, Count, Digest, KeyId, PersonName, Record


class Signature(Record):
    keyid: str
    sig: str


class Envelope(Record, rename="camel"):
    payload: str
    payload_type: str
    signatures: tuple[Signature, ...]


class Command(Record):
    payload_type: ClassVar[str]

    id: CommandId  # Random; makes repeating it safe.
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


class ExtensionOrder(PlanCommand):
    """Doubles an inconclusive plan's repetitions. The money for them takes an authorization."""

    payload_type = "application/vnd.ledgerd.extension.v1+json"


class RedactionOrder(Command):
    payload_type = "application/vnd.ledgerd.redaction.v1+json"

    blobs: tuple[Digest, ...]
    reason: Digest


class Invitation(Command):
    """Whoever holds the private half of `public_key` may enrol one key of their own."""

    payload_type = "application/vnd.ledgerd.invitation.v1+json"

    public_key: str
    roles: Annotated[tuple[Role, ...], msgspec.Meta(min_length=1, max_length=len(Role))]
    expires_ms: Count
    name: PersonName | None = None  # Keys with one name are one person's.


class Joining(Command):
    """Signed with an invitation's key."""

    payload_type = "application/vnd.ledgerd.joining.v1+json"

    public_key: str


class KeyRevocation(Command):
    """Ends a key, or an invitation by the id of its key."""

    payload_type = "application/vnd.ledgerd.key-revocation.v1+json"

    key: KeyId


class LabelsOrder(Command):
    """Hands in one rater's labels or, with a `method`, the adjudicator's. It names no plan: raters know none."""

    payload_type = "application/vnd.ledgerd.labels.v1+json"

    packet: Digest
    labels_sha256: Digest
    rater: PersonName
    kind: RaterKind
    blind: bool  # The rater's own statement.
    relayed: bool = False  # The signer states that the rater is somebody else, who had only the packet.
    method: Method | None = None
