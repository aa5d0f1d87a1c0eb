"""The checks of a ledger's file that need no rules: its chain and its blobs."""

import gc
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ledgerd.audit.findings import Trust
from ledgerd.audit.logs import history_for
from ledgerd.log.blobs import blobs_of
from ledgerd.log.replay import ChainReader
from ledgerd.log.store import Reader

BLOBS_AT_ONCE = 50_000


@dataclass
class Storage:
    history: ChainReader
    unreadable: dict[str, int]  # Blobs, each with the first entry that names it, in that order.


def check_storage_at(database: Path, last_seq: int, trust: Trust) -> Storage:
    """In a process of its own."""
    gc.disable()
    with closing(Reader(database)) as reader:
        reader.hold_snapshot()
        return check_storage(reader, last_seq, trust)


def check_storage(reader: Reader, last_seq: int, trust: Trust) -> Storage:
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
    return Storage(history, unreadable)
