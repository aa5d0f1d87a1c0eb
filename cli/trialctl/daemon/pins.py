"""Each ledger's last checkpoint that this client saw. Whatever a ledger shows later must extend it."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ledgerd.errors import CheckFailed
from ledgerd.files import replacing
from ledgerd.home import client_folder, private_folder
from ledgerd.log.merkle import check_consistency
from ledgerd.log.notes import BadNote, Checkpoint, VerifierKey, claimed_size

if TYPE_CHECKING:
    from trialctl.daemon.client import Client


ADVICE = "This command changed nothing. If you know why, accept the ledger as it is now with: trialctl pin --anew"


def _file(kind: str, name: str) -> Path:
    return client_folder() / "pins" / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.{kind}"


def _read(file: Path) -> str:
    return file.read_bytes().decode(errors="replace") if file.exists() else ""


def pinned_at(place: str) -> str:
    """The checkpoint of the ledger that was last seen in this place, if any."""
    return _read(_file("checkpoint", _read(_file("vkey", place))))


def keep_pin(client: "Client", anew: bool = False, vouched_for: bool = False) -> Checkpoint:
    """Pins go by the ledger's key, so that an old copy elsewhere is noticed, and by its place, so that a swap is."""
    place = _file("vkey", client.where)
    with _locked():
        head = client.checkpoint(since=claimed_size(pinned_at(client.where)))
        pin, known_key = _file("checkpoint", head.verifier_key), _read(place)
        earlier = _read(pin)
        if known_key != head.verifier_key and earlier:
            head = client.checkpoint(since=claimed_size(earlier))
        try:
            key = VerifierKey.parse(head.verifier_key)
            now, before = (
                Checkpoint.open(head.note, key),
                Checkpoint.open(earlier, key) if earlier and not anew else None,
            )
        except BadNote as error:
            raise CheckFailed(
                f"The ledger's checkpoint, or its pin in {pin}, is not valid: {error}. {ADVICE}"
            ) from None
        ancestors = [each for each in head.earlier_keys if _file("checkpoint", each).exists() and not earlier]
        if not (anew or vouched_for) and (ancestors or known_key not in ("", head.verifier_key)):
            how = "was restored from a backup" if ancestors else "is another one than was here before"
            raise CheckFailed(
                f"The ledger at {client.where} {how}. Its key is now {key}. {ADVICE}", code="new_identity"
            )
        if before and not check_consistency(before.size, before.root, now.size, now.root, head.proof):
            kind = "rollback" if now.size < before.size else "fork"
            raise CheckFailed(
                f"The ledger shows a {kind}: its {now.size:,} entries do not extend the {before.size:,} that it signed "
                f"before. Both signed heads are saved in {save_proof(earlier, head.note, head.verifier_key)}. {ADVICE}",
                code=kind,
            )
        for file, text in ((pin, head.note), (place, head.verifier_key)):
            if _read(file) != text:
                with replacing(file) as draft:
                    draft.write_bytes(text.encode())
    return now


def save_proof(earlier: str, later: str, key: str) -> Path:
    folder = private_folder(client_folder() / "conflicts" / hashlib.sha256((earlier + later).encode()).hexdigest()[:16])
    for name, text in (("earlier.checkpoint", earlier), ("later.checkpoint", later), ("ledger.vkey", f"{key}\n")):
        (folder / name).write_bytes(text.encode())
    return folder


@contextmanager
def _locked() -> Iterator[None]:
    """Or of two commands at once, the slower could take the other's newer pin for a rollback."""
    with (private_folder(private_folder(client_folder()) / "pins") / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
