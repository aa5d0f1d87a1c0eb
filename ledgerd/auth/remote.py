"""A shared daemon, as a machine that has joined it knows it."""

import base64
import ssl
import time
from pathlib import Path

import msgspec

from ledgerd.auth.request_signatures import signature_headers
from ledgerd.errors import BadInput
from ledgerd.files import replacing
from ledgerd.home import client_folder, private_folder
from ledgerd_contracts.views import Address, Health

CODE_PREFIX = "ledgerd1-"


class InvitationCode(msgspec.Struct, frozen=True, array_like=True):
    url: str
    certificate_sha256: bytes
    generated: bool
    verifier_key: str
    seed: bytes  # Of the invitation's key.

    @classmethod
    def of(cls, address: Address, verifier_key: str, seed: bytes) -> "InvitationCode":
        return cls(address.url, bytes.fromhex(address.certificate_sha256), address.generated, verifier_key, seed)

    def __str__(self) -> str:
        return CODE_PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> "InvitationCode":
        """Mail and chat break long lines, so white space is passed over."""
        try:
            data = base64.urlsafe_b64decode("".join(text.split()).removeprefix(CODE_PREFIX) + "==")
            code = msgspec.msgpack.decode(data, type=cls)
        except (ValueError, RecursionError):
            code = None
        if code is None or len(code.seed) != 32 or not code.url.startswith("https://"):
            raise BadInput(f"That is not a whole invitation code. One starts with {CODE_PREFIX}. Copy all of it.")
        return code


class Remote(msgspec.Struct, frozen=True):
    url: str
    verifier_key: str
    certificate: str | None  # PEM. None: whichever the system trusts for that host, so that it can be renewed.

    @staticmethod
    def file() -> Path:
        return client_folder() / "remote.json"

    @classmethod
    def joined(cls) -> "Remote | None":
        try:
            return msgspec.json.decode(cls.file().read_bytes(), type=cls)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            raise BadInput(
                f"cannot read this ({error}). Run `trialctl leave`, and join again.", file=str(cls.file())
            ) from None

    def save(self) -> None:
        private_folder(self.file().parent)
        with replacing(self.file()) as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.certificate)
        if self.certificate:
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


class Signer:
    """Signs requests by the daemon's clock, so that a laptop's own does not matter."""

    def __init__(self, remote: Remote, health: Health) -> None:
        # With the joined ledger's name in it, no other daemon could pass the request on as its own.
        self._tag = f"{remote.verifier_key.partition('+')[0]}/{health.signing_tag.rpartition('/')[2]}"
        self._offset_s = health.signing_time_s - time.monotonic()

    def headers(self, method: str, target: str, body: bytes) -> dict[str, str]:
        from ledgerd.auth.keys import user_key

        return signature_headers(user_key(), method, target, body, self._tag, int(time.monotonic() + self._offset_s))
