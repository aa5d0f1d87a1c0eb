"""The database's tables. Add a migration for each change, and never edit one that has been released."""

import secrets
import sqlite3

from sqlite_utils import Database, Migrations

from ledgerd.errors import CheckFailed

migrations = Migrations("ledgerd")


@migrations()
def m001_log(db: Database) -> None:
    db.execute("CREATE TABLE entries (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL)")
    for action in ("UPDATE", "DELETE"):
        db.execute(
            f"CREATE TRIGGER entries_forbid_{action.lower()} BEFORE {action} ON entries "
            "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
        )
    db.execute("CREATE TABLE checkpoint (id INTEGER PRIMARY KEY CHECK (id = 0), note TEXT NOT NULL)")
    db.execute("CREATE TABLE blobs (digest TEXT PRIMARY KEY, salt BLOB NOT NULL, data BLOB NOT NULL)")
    db.execute("CREATE TABLE blob_secret (secret BLOB NOT NULL)")
    db.execute("INSERT INTO blob_secret VALUES (?)", [secrets.token_bytes(32)])


@migrations()
def m002_entry_index(db: Database) -> None:
    db.execute("CREATE TABLE entry_index (seq INTEGER PRIMARY KEY, type TEXT, plan TEXT, attempt INTEGER)")
    db.execute("CREATE INDEX entry_index_by_attempt ON entry_index (plan, attempt)")


@migrations()
def m003_blobs_by_salt(db: Database) -> None:
    db.execute("CREATE INDEX blobs_by_salt ON blobs (salt)")


@migrations()
def m004_compressed_blobs(db: Database) -> None:
    db.execute("ALTER TABLE blobs ADD COLUMN base TEXT")


def migrate(connection: sqlite3.Connection) -> None:
    db = Database(connection, execute_plugins=False)
    known = {each.name for each in migrations.pending(Database(memory=True, execute_plugins=False))}
    if any(each.name not in known for each in migrations.applied(db)):
        raise CheckFailed("A later version of ledgerd wrote this ledger. Upgrade ledgerd to open it.")
    migrations.apply(db)
    connection.execute(f"PRAGMA user_version = {len(known)}")
