"""What a long log implied when it was last read, so that the daemon need not replay all of it at every start.

It is only a cache. It is sealed under the ledger's key and this very code, and any other one is passed over.
"""

import gc
import hmac
import logging
import pickle
import sys
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import msgspec

import ledgerd_contracts
from ledgerd.files import replacing
from ledgerd.log.checking import ChainReader, RuleChecker

WORTHWHILE_ENTRIES = 20_000
SEAL_BYTES = 32


@dataclass
class ReplayCache:
    history: ChainReader = field(default_factory=ChainReader)
    rules: RuleChecker = field(default_factory=RuleChecker)

    @classmethod
    def load(cls, file: Path, secret: bytes) -> "ReplayCache":
        """Or one at the log's start."""
        try:
            sealed = memoryview(file.read_bytes())
        except OSError:
            return cls()
        # Unpickling runs code, so nothing is read before the seal is known to be ours.
        if not hmac.compare_digest(sealed[:SEAL_BYTES], _seal(secret, sealed[SEAL_BYTES:])):
            return cls()
        gc.disable()
        try:
            loaded: ReplayCache = pickle.loads(sealed[SEAL_BYTES:])
        finally:
            gc.enable()
        return loaded

    def save(self, file: Path, secret: bytes) -> None:
        for plan in self.rules.state.plans.values():
            plan.forget_order()
        data = pickle.dumps(self, pickle.HIGHEST_PROTOCOL)
        try:
            with replacing(file) as draft, draft.open("wb") as written:
                written.writelines([_seal(secret, data), data])
        except Exception as error:
            logging.warning("The replay cache was not saved, so the next start is slower: %s", error)


def _seal(secret: bytes, data: bytes | memoryview) -> bytes:
    return hmac.digest(secret, b"ledgerd replay cache" + _CODE + sha256(data).digest(), "sha256")


def _code_digest() -> bytes:
    folders = [Path(__file__).parent, Path(__file__).parents[1] / "core", Path(ledgerd_contracts.__file__).parent]
    digest = sha256(f"{sys.version} {msgspec.__version__}".encode())
    for file in (each for folder in folders for each in sorted(folder.glob("*.py"))):
        digest.update(file.read_bytes())
    return digest.digest()


_CODE = _code_digest()  # Now, since an upgrade may replace the files under a running daemon.
