"""C2SP cosignatures: a witness's statement that, at some time, it had seen no other history."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.core.envelope import to_base64
from ledgerd.log.notes import COSIGNATURE, BadNote, VerifierKey, signatures_by

TIME_BYTES = 8


def _message(text: str, at_s: int) -> bytes:
    return f"cosignature/v1\ntime {at_s}\n{text}".encode()


def witness_key(name: str, key: Ed25519PrivateKey) -> VerifierKey:
    return VerifierKey(name, key.public_key().public_bytes_raw(), COSIGNATURE)


def cosign(text: str, name: str, key: Ed25519PrivateKey, at_s: int) -> str:
    """A line to add to the note."""
    signature = witness_key(name, key).id + at_s.to_bytes(TIME_BYTES) + key.sign(_message(text, at_s))
    return f"— {name} {to_base64(signature)}\n"


def cosigned_at_s(note: str, witness: VerifierKey) -> int:
    """Raises BadNote unless this witness cosigned the note."""
    text, signatures = signatures_by(note, witness)
    times = [int.from_bytes(each[:TIME_BYTES]) for each in signatures]
    for at_s, signature in zip(times, signatures, strict=True):
        if at_s >= 2**63:
            raise BadNote(f"the time of {witness.name}'s cosignature is invalid")
        witness.require_signature(signature[TIME_BYTES:], _message(text, at_s))
    return min(times)
