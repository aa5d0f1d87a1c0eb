"""Opens a home's ledger for writing. The caller holds the home's lock."""

import logging
import os
import sqlite3
from typing import NoReturn

from ledgerd.errors import CheckFailed, DiskFailed
from ledgerd.home import Home
from ledgerd.keys import create_key, load_key
from ledgerd.log.chain import Damage
from ledgerd.log.ledger import Ledger

EXIT_AFTER_FAULT = 70
_OF_THE_DISK = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


def _is_the_disks(error: Exception) -> bool:
    return isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _OF_THE_DISK


def open_ledger(home: Home, restoring: bool = False) -> Ledger:
    try:
        if not home.key.exists() and not home.database.exists():
            create_key(home.key)
        return Ledger(home.database, load_key(home.key), crash, restoring)
    except (Damage, sqlite3.DatabaseError, OSError) as error:
        if _is_the_disks(error):
            raise DiskFailed(home.path, error) from None
        if isinstance(error, Damage) and error.check == "version":
            raise CheckFailed(f"In {home.path}, {error}. Nothing was changed or spent.", code="needs_upgrade") from None
        is_index = isinstance(error, Damage) and error.check == "index"
        advice = "ledgerd rebuild" if is_index else "ledgerd restore BACKUP --replace, which keeps this one as evidence"
        message = f"The ledger in {home.path} is damaged: {error}. Nothing was changed or spent. Go on with: {advice}"
        raise CheckFailed(message, code="damaged") from None


def crash(error: Exception) -> NoReturn:
    # No clean-up: whatever is in memory may be wrong, and the next start recovers from the disk alone.
    if _is_the_disks(error):
        logging.critical("Stopping at once, since the disk is full or failing.", extra={"facts": {"cause": str(error)}})
        os._exit(DiskFailed.exit_code)
    logging.critical("Stopping at once, so that nothing is spent without a record.", exc_info=error)
    os._exit(EXIT_AFTER_FAULT)
