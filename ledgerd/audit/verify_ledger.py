"""Checks a ledger straight from its file, so that it works when the daemon will not start."""

import gc
import multiprocessing
import sqlite3
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ledgerd.audit.log_checks import Trust, Verification, check_witnesses, conclude, history_for, note_withheld
from ledgerd.log.blobs import DamagedBlob, blobs_of
from ledgerd.log.chain import Damage
from ledgerd.log.checking import ChainReader, RuleChecker
from ledgerd.log.store import Reader

LONG_LOG = 20_000  # Entries. From here on a second process saves more than its start costs.
BLOBS_AT_ONCE = 50_000


@dataclass
class StorageFindings:
    """Of the checks that need no rules: the chain and the blobs."""

    history: ChainReader
    unreadable: dict[str, int]  # Blobs, each with the first entry that names it, in that order.


def verify_ledger(database: Path, trust: Trust, cosigned: str = "", *, index_too: bool = True) -> Verification:
    """`cosigned` is the last checkpoint that witnesses were shown."""
    found = Verification(key_was_given=trust.key is not None)
    try:
        with closing(Reader(database)) as reader, ThreadPoolExecutor(1) as beside:
            misprojected = beside.submit(_first_misprojected, database) if index_too else None
            reader.hold_snapshot()
            _verify(database, reader, trust, cosigned, found)
            if misprojected and (seq := misprojected.result()) is not None:
                advice = "The log is sound; remake the index with: ledgerd rebuild"
                raise Damage("index", seq, f"is indexed wrongly. {advice}")
    except Damage as damage:
        found.fail(damage)
    except sqlite3.DatabaseError as error:
        found.fail(Damage("database", None, f"the database cannot be read: {error}"))
    return found


def _first_misprojected(database: Path) -> int | None:
    with closing(Reader(database)) as reader:
        return reader.first_misprojected()


def _read(database: Path, reader: Reader, rules: RuleChecker, trust: Trust) -> StorageFindings:
    if (last := reader.last_seq()) < LONG_LOG:
        rules.read(reader.entries())
        return check_storage(reader, last, trust)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        storage = pool.submit(check_storage_at, database, last, trust)
        rules.read(reader.entries())
        return storage.result()


def _verify(database: Path, reader: Reader, trust: Trust, cosigned: str, found: Verification) -> None:
    rules = RuleChecker()
    storage, note = _read(database, reader, rules, trust), reader.checkpoint() or ""
    state = conclude(storage.history, rules, note, trust, found)
    for digest, seq in storage.unreadable.items():
        if digest not in state.withheld:
            raise Damage("blobs", seq, f"cannot be checked: its {DamagedBlob(digest)}")
    from ledgerd.audit.plan_checks import check_studies  # The storage check's process has no use for these.
    from ledgerd.audit.reuse_checks import check_reuse

    reader.withheld = state.withheld
    check_studies(reader, state.plans.values(), found)
    found.passed.append("blobs")
    note_withheld(state, storage.unreadable, found)
    for plan in state.plans.values():
        check_reuse(reader, state, plan, True, found)
    for plan in (each for each in state.plans.values() if each.review):
        from ledgerd.audit.review_checks import check_review  # Slow to import.

        check_review(reader, plan, True, found)
    check_witnesses(cosigned if cosigned.startswith(note) else note, trust, found)


def check_storage_at(database: Path, last_seq: int, trust: Trust) -> StorageFindings:
    """In a process of its own."""
    gc.disable()
    with closing(Reader(database)) as reader:
        reader.hold_snapshot()
        return check_storage(reader, last_seq, trust)


def check_storage(reader: Reader, last_seq: int, trust: Trust) -> StorageFindings:
    """A daemon may have added entries after `last_seq`. Raises Damage."""
    history, damaged = history_for(trust), reader.damaged_blobs()
    named: dict[str, int] = {}
    unreadable: dict[str, int] = {}

    def look_up_named() -> None:
        for digest in sorted(reader.absent_blobs(named) | (damaged & named.keys()), key=named.__getitem__):
            unreadable.setdefault(digest, named[digest])
        named.clear()

    for entry in history.read(reader.entries_up_to(last_seq)):
        for digest in blobs_of(entry.event):
            named.setdefault(digest, entry.seq)
        if len(named) >= BLOBS_AT_ONCE:
            look_up_named()
    look_up_named()
    return StorageFindings(history, unreadable)
