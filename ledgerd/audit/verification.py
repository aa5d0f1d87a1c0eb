"""Checks a ledger straight from its file, so that it works when the daemon will not start."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from ledgerd.core.envelope import command_in
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.chain import Damage, Entry
from ledgerd.log.history import History
from ledgerd.log.notes import BadNote, Checkpoint, VerifierKey
from ledgerd.log.store import Reader
from ledgerd_contracts.commands import Command, RecoveryOrder, RegradeOrder
from ledgerd_contracts.entries import EVENT_TYPES, SignedEvent

_BLOB_FIELDS = {
    kind: [name for name in kind.__struct_fields__ if name.endswith(("_blob", "_blobs"))]
    for kind in EVENT_TYPES.values()
}


class Verification(msgspec.Struct):
    ok: bool
    entries: int = 0
    passed: list[str] = []
    verifier_key: str | None = None
    key_was_given: bool = False
    failed_check: str | None = None
    failed_entry: int | None = None
    problem: str | None = None


def verify_ledger(database: Path, key: VerifierKey | None = None, since: str | None = None) -> Verification:
    """`since` is a checkpoint kept from earlier, which the log must extend."""
    try:
        with closing(Reader(database)) as reader:
            reader.hold_snapshot()
            return _verify(reader, key, since)
    except Damage as damage:
        return Verification(False, failed_check=damage.check, failed_entry=damage.seq, problem=str(damage))
    except sqlite3.DatabaseError as error:
        return Verification(False, failed_check="database", problem=f"the database cannot be read: {error}")


def _verify(reader: Reader, trusted_key: VerifierKey | None, since: str | None) -> Verification:
    history = History()
    earlier: Checkpoint | None = None
    earlier_is_prefix = False
    damaged_blob = None
    for entry in history.read(reader.entries()):
        if since is not None and history.state.size:
            earlier = earlier or _open_earlier(since, trusted_key or history.verifier_key())
            if earlier.size == entry.seq + 1:
                earlier_is_prefix = earlier.root == history.chain.tree.root()
        damaged_blob = damaged_blob or _damaged_blob(reader, entry)
    key = history.verifier_key()
    if trusted_key and trusted_key != key:
        raise Damage("signature", 0, f"names the key {key}, which is not the one given")
    head = history.check_head(reader.checkpoint(), key)
    if damaged_blob:
        raise damaged_blob
    if (seq := reader.first_misprojected()) is not None:
        raise Damage("index", seq, "is indexed wrongly. The daemon rebuilds the index when it next starts")
    if earlier and not earlier_is_prefix:
        fault = "is shorter than" if earlier.size > head.size else "does not extend"
        raise Damage("consistency", None, f"the log {fault} the earlier checkpoint of {earlier.size} entries")
    passed = ["chain", "tree", "signature", "rules", "blobs", *(["consistency"] if earlier else [])]
    return Verification(True, head.size, passed, str(key), key_was_given=trusted_key is not None)


def _open_earlier(note: str, key: VerifierKey) -> Checkpoint:
    try:
        return Checkpoint.open(note, key)
    except BadNote as error:
        raise Damage("consistency", None, f"the earlier checkpoint is not valid: {error}") from None


def _damaged_blob(reader: Reader, entry: Entry) -> Damage | None:
    try:
        for digest in _blobs_of(entry):
            reader.blob(digest)
    except DamagedBlob as error:
        return Damage("blobs", entry.seq, f"cannot be checked: its {error}")
    return None


def _blobs_of(entry: Entry) -> Iterator[str]:
    if isinstance(entry.event, SignedEvent):
        with suppress(ValueError):  # The rules report an envelope that cannot be read.
            yield from _blobs_in(command_in(entry.event.envelope))
    for name in _BLOB_FIELDS[type(entry.event)]:
        value = getattr(entry.event, name)
        yield from [value] if isinstance(value, str) else value or ()


def _blobs_in(command: Command) -> Iterator[str]:
    if isinstance(command, RecoveryOrder | RegradeOrder) and command.reason:
        yield command.reason
    if isinstance(command, RegradeOrder) and command.amendment:
        yield from (command.amendment.draft_blob, *command.amendment.file_blobs)
