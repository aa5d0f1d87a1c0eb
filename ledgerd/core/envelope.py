"""DSSE envelopes signed with Ed25519."""

import base64
import hashlib
from collections.abc import Mapping

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ledgerd_contracts import commands
from ledgerd_contracts.commands import Command, Envelope, Signature
from ledgerd_contracts.records import canonical_json

COMMAND_TYPES: dict[str, type[Command]] = {
    kind.payload_type: kind
    for kind in vars(commands).values()
    if isinstance(kind, type) and issubclass(kind, Command) and "payload_type" in vars(kind)
}


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Accepts the standard and the URL-safe alphabet, as DSSE requires."""
    return base64.b64decode(text, altchars=b"-_" if "-" in text or "_" in text else None, validate=True)


def key_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()[:32]


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def seal(payload_type: str, payload: bytes, key: Ed25519PrivateKey) -> Envelope:
    signature = Signature(
        keyid=key_id(key.public_key().public_bytes_raw()), sig=to_base64(key.sign(signed_bytes(payload_type, payload)))
    )
    return Envelope(to_base64(payload), payload_type, (signature,))


def sign_command(command: Command, key: Ed25519PrivateKey) -> Envelope:
    return seal(command.payload_type, canonical_json(command), key)


def is_signed_by(envelope: Envelope, public_key: bytes) -> bool:
    for signature in envelope.signatures:
        try:
            message = signed_bytes(envelope.payload_type, from_base64(envelope.payload))
            Ed25519PublicKey.from_public_bytes(public_key).verify(from_base64(signature.sig), message)
        except (InvalidSignature, ValueError):
            continue
        return True
    return False


def signer_of(envelope: Envelope, keys: Mapping[str, bytes]) -> str | None:
    """The id of a known key that signed it."""
    hints = (each.keyid for each in envelope.signatures if each.keyid in keys)
    return next((hint for hint in hints if is_signed_by(envelope, keys[hint])), None)


def command_in(envelope: Envelope) -> Command:
    """Parse the payload without checking who signed it. Raises ValueError."""
    if envelope.payload_type not in COMMAND_TYPES:
        raise ValueError("the envelope's payload type is not a command")
    payload = from_base64(envelope.payload)
    command = msgspec.json.decode(payload, type=COMMAND_TYPES[envelope.payload_type])
    # Duplicate keys would let two readers see two different caps under one signature.
    if canonical_json(command) != payload:
        raise ValueError("the envelope's payload is not canonical JSON")
    return command
