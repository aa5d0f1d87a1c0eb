"""Signed HTTP requests: one fixed profile of RFC 9421, with Ed25519."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ledgerd.core.envelope import from_base64, key_id, to_base64

_COVERED = '("@method" "@path" "@query" "content-digest")'
_INPUT = re.compile(
    rf"sig=(?P<parameters>{re.escape(_COVERED)};created=(?P<created>[0-9]{{1,12}});"
    r'nonce="(?P<nonce>[0-9a-f]{32})";keyid="(?P<key>[0-9a-f]{32})";tag="(?P<tag>[\w/.-]{1,200})")'
)
_SIGNATURE = re.compile(r"sig=:([A-Za-z0-9+/]{86}==):")


def content_digest(body: bytes) -> str:
    return f"sha-256=:{to_base64(hashlib.sha256(body).digest())}:"


def signature_base(components: Mapping[str, str], parameters: str) -> bytes:
    lines = [f'"{name}": {value}' for name, value in {**components, "@signature-params": parameters}.items()]
    return "\n".join(lines).encode(errors="replace")


def _base(method: str, target: str, digest: str, parameters: str) -> bytes:
    path, _, query = target.partition("?")
    return signature_base(
        {"@method": method, "@path": path, "@query": f"?{query}", "content-digest": digest}, parameters
    )


def signature_headers(
    key: Ed25519PrivateKey, method: str, target: str, body: bytes, tag: str, created_s: int
) -> dict[str, str]:
    """`target` is the path and query, as they are sent."""
    signer, digest = key_id(key.public_key().public_bytes_raw()), content_digest(body)
    parameters = f'{_COVERED};created={created_s};nonce="{secrets.token_hex(16)}";keyid="{signer}";tag="{tag}"'
    signature = to_base64(key.sign(_base(method, target, digest, parameters)))
    return {"Content-Digest": digest, "Signature-Input": f"sig={parameters}", "Signature": f"sig=:{signature}:"}


@dataclass(frozen=True)
class RequestSignature:
    key: str
    tag: str
    nonce: str
    created_s: int
    base: bytes
    signature: bytes

    @classmethod
    def of(cls, method: str, target: str, headers: Mapping[str, str]) -> "RequestSignature | None":
        given = _INPUT.fullmatch(headers.get("Signature-Input", ""))
        signature = _SIGNATURE.fullmatch(headers.get("Signature", ""))
        if given is None or signature is None:
            return None
        base = _base(method, target, headers.get("Content-Digest", ""), given["parameters"])
        return cls(given["key"], given["tag"], given["nonce"], int(given["created"]), base, from_base64(signature[1]))

    def is_by(self, public_key: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(public_key).verify(self.signature, self.base)
        except InvalidSignature:
            return False
        return True
