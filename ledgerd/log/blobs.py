"""Private content, named by a salted digest so that the public log does not give away short texts."""

import hmac
from hashlib import sha256
from typing import NamedTuple, Protocol

SALT_BYTES = 16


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
