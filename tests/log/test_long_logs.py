"""A long log is verified in two processes, and the daemon starts from a cache."""

import sqlite3
from contextlib import closing

import pytest

from ledgerd.audit.verify_ledger import LONG_LOG
from ledgerd.log.replay_cache import WORTHWHILE_ENTRIES

STUB = 'plugin = "stub"'
ENTRIES_PER_CASE = 8


def change_entry(site, seq, old, new):
    with closing(sqlite3.connect(site.home.database)) as db, db:
        db.execute("DROP TRIGGER IF EXISTS entries_forbid_update")
        db.execute("UPDATE entries SET entry = replace(entry, ?, ?) WHERE seq = ?", (old, new, seq))


@pytest.mark.timeout(400)
@pytest.mark.lengthy
def test_a_long_log_gives_the_same_findings_and_the_same_state(site, provider):
    cases = max(LONG_LOG, WORTHWHILE_ENTRIES) // ENTRIES_PER_CASE + 1
    site.run("submit", site.study("long", cases, host=STUB), "--concurrency", 64)
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    site.run("stop", program="ledgerd")
    cache = site.home.database.with_suffix(".bookmark")
    saved = cache.read_bytes()

    provider.hold_after = len(provider.seen)
    site.run("submit", site.study("after", 2), "--max-usd", 1, "--detach")
    provider.wait_for(6)
    site.kill_daemon()
    from_cache = site.json("list"), site.json("report", "long")
    assert from_cache[0][-1]["units"] == {"RESULT_UNKNOWN": 4}
    assert (site.json("verify")["ok"], cache.read_bytes()) == (True, saved)

    site.kill_daemon()
    cache.write_bytes(saved[:-1] + b"!")
    assert (site.json("list"), site.json("report", "long")) == from_cache
    site.kill_daemon()

    evidence = site.bodies("RESULT")[-5]["evidence_blob"]
    site.sql("DELETE FROM blobs WHERE digest = ?", evidence)
    found = site.json("verify", code=1)
    assert (found["failed_check"], evidence[:12] in found["problem"]) == ("blobs", True)

    ((seq,),) = site.sql("SELECT min(seq) FROM entry_index WHERE type = 'GRADE'")
    change_entry(site, seq, '"fail"', '"pass"')
    found = site.json("verify", code=1)
    assert (found["failed_check"], found["failed_entry"]) == ("chain", seq)
    assert len(site.json("list")) == 3  # It signs only what it once read, so the change gains nothing.
    assert "damaged" in site.run("export", "long", "-o", "long.zip", code=1).stderr
    site.kill_daemon()
    cache.unlink()
    assert f"entry {seq} was changed" in site.run("list", code=1).stderr
