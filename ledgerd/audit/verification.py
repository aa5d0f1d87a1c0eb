"""Checks a ledger straight from its file, so that it works when the daemon will not start."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ledgerd.audit.findings import Trust, Verification
from ledgerd.audit.logs import check_log, check_witnesses, note_withheld
from ledgerd.audit.reviews import check_review
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.chain import Damage, Entry
from ledgerd.log.references import blobs_of
from ledgerd.log.store import Reader


def verify_ledger(database: Path, trust: Trust, cosigned: str = "", *, index_too: bool = True) -> Verification:
    """`cosigned` is the last checkpoint that witnesses were shown."""
    found = Verification()
    try:
        with closing(Reader(database)) as reader:
            reader.hold_snapshot()
            _verify(reader, trust, cosigned, found)
            if index_too and (seq := reader.first_misprojected()) is not None:
                raise Damage(
                    "index", seq, "is indexed wrongly. The log is sound; remake the index with: ledgerd rebuild"
                )
    except Damage as damage:
        found.fail(damage)
    except sqlite3.DatabaseError as error:
        found.fail(Damage("database", None, f"the database cannot be read: {error}"))
    return found


def _verify(reader: Reader, trust: Trust, cosigned: str, found: Verification) -> None:
    unreadable: dict[str, int] = {}

    def see(entry: Entry) -> None:
        for digest in blobs_of(entry.event):
            try:
                reader.blob(digest)
            except DamagedBlob:
                unreadable.setdefault(digest, entry.seq)

    note = reader.checkpoint() or ""
    state = check_log(reader.entries(), note, trust, found, see)
    for digest, seq in unreadable.items():
        if digest not in state.withheld:
            raise Damage("blobs", seq, f"cannot be checked: its {DamagedBlob(digest)}")
    found.passed.append("blobs")
    note_withheld(state, unreadable, found)
    reader.withheld = state.withheld
    for plan in state.plans.values():
        check_review(reader, plan, True, found)
    check_witnesses(cosigned if cosigned.startswith(note) else note, trust, found)
