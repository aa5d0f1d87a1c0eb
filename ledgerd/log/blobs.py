"""Private content, named by a salted digest so that the public log does not give away short texts."""

import hmac
from hashlib import sha256
from typing import NamedTuple, Protocol

from ledgerd.core.envelope import command_in
from ledgerd_contracts import entries
from ledgerd_contracts.commands import Envelope, RecoveryOrder, RedactionOrder, RegradeOrder

SALT_BYTES = 16

_FIELDS = {
    kind: [name for name in kind.__struct_fields__ if name.endswith(("_blob", "_blobs")) or name == "envelope"]
    for kind in entries.EVENT_TYPES.values()
}


class Blob(NamedTuple):
    digest: str
    salt: bytes
    data: bytes

    @classmethod
    def of(cls, data: bytes, secret: bytes) -> "Blob":
        salt = salt_for(sha256(data).digest(), secret)
        return cls(_salted_digest(salt, data), salt, data)

    def is_intact(self) -> bool:
        return is_intact(*self)


def is_intact(digest: str, salt: bytes, data: bytes) -> bool:
    return len(salt) == SALT_BYTES and _salted_digest(salt, data) == digest


class DamagedBlob(Exception):
    condition = "missing or damaged"

    def __init__(self, digest: str) -> None:
        super().__init__(f"blob {digest[:12]} is {self.condition}")


class WithheldBlob(DamagedBlob):
    condition = "withheld by a redaction"


class BlobSource(Protocol):
    def blob(self, digest: str) -> bytes:
        """Raises DamagedBlob rather than return other bytes than those that were stored."""


def salt_for(content_sha256: bytes, secret: bytes) -> bytes:
    """Derived rather than random: equal content is stored once, and plans that share cases show it."""
    return hmac.digest(secret, content_sha256, "sha256")[:SALT_BYTES]


def _salted_digest(salt: bytes, data: bytes) -> str:
    digest = sha256(salt)
    digest.update(data)
    return digest.hexdigest()


def blobs_of(event: entries.Event) -> list[str]:
    found = []
    for name in _FIELDS[type(event)]:
        if type(value := getattr(event, name)) is str:
            found.append(value)
        elif value:
            found += _blobs_in(value) if isinstance(value, Envelope) else value
    return found


def _blobs_in(envelope: Envelope) -> list[str]:
    try:
        command = command_in(envelope)
    except ValueError:  # The rules report that.
        return []
    found = []
    if isinstance(command, RecoveryOrder | RegradeOrder | RedactionOrder) and command.reason:
        found.append(command.reason)
    if isinstance(command, RegradeOrder) and command.amendment:
        found += [command.amendment.draft_blob, *command.amendment.file_blobs]
    return found
