import json
import os
import re
import stat

import pytest
import sqlite_utils

from tests.support.hostile import MARKUP
from tests.support.manual import ROOT, blocks
from tests.support.wire import Caller


@pytest.fixture(scope="module")
def db(ran):
    ran.run("snapshot", "-o", "results.db")
    return sqlite_utils.Database(ran.root / "results.db")


def rows(db, query):
    return db.execute(query).fetchall()


def test_results_have_a_row_for_every_unit_and_no_value_for_what_is_unknown(db):
    found = rows(db, "SELECT study, case_id, arm, outcome, passed, cost_usd > 0, answer FROM results ORDER BY 1, 2, 3")
    assert found == [
        ("idle", "c0", "candidate", "missing", None, 0, None),
        ("idle", "c0", "control", "missing", None, 0, None),
        ("study", "../up/é", "candidate", "pass", 1, 1, f"disk {MARKUP}"),
        ("study", "../up/é", "control", "missing", None, None, ""),
        ("study", "db", "candidate", "pass", 1, 1, f"disk {MARKUP}"),
        ("study", "db", "control", "fail", 0, 1, "memory"),
    ]
    assert rows(db, "SELECT case_id, control_outcome, difference FROM pairs WHERE study = 'study' ORDER BY 1") == [
        ("../up/é", "missing", None),
        ("db", "fail", 1.0),
    ]


def test_the_tables_agree_with_the_report(ran, db):
    report = ran.json("report", "study")
    assert rows(db, "SELECT sum(charged_microusd), count(grader) FROM requests") == [(report["charged_microusd"], 3)]
    summed = "SELECT arm, sum(passed), sum(failed), sum(missing) FROM case_results WHERE study = 'study' GROUP BY arm"
    assert set(rows(db, summed)) == {(arm, t["passed"], t["failed"], t["missing"]) for arm, t in report["arms"].items()}
    assert db["comparisons"].get((report["plan"], "candidate"))["lower"] == report["comparisons"][0]["lower"]
    assert (db["attempts"].count, db["grade_results"].count) == (5, 6)
    assert rows(db, "SELECT DISTINCT position, tool, arguments ->> 'service' FROM tool_calls") == [
        (1, "status", None),
        (2, "logs", "db"),
    ]
    assert rows(db, "PRAGMA foreign_key_check") == []


def test_the_manual_names_every_table_and_its_query_runs(ran, db):
    assert {*db.table_names(), *db.view_names()} <= set(re.findall(r"`(\w+)`", (ROOT / "docs/exchange.md").read_text()))
    (query,) = blocks("docs/exchange.md", "sql")
    found = json.loads(ran.run("query", "results.db", query, program="sqlite-utils").stdout)
    assert {"topic": "storage", "arm": "control", "pass_rate": 0.0} in found


def test_it_is_private_and_read_only_and_never_replaces_the_ledger(ran, db):
    assert stat.S_IMODE((ran.root / "results.db").stat().st_mode) == 0o400
    assert "own files" in ran.run("snapshot", "-o", ran.home.database, code=2).stderr
    os.mkfifo(ran.root / "pipe")
    assert "not an ordinary file" in ran.run("snapshot", "-o", "pipe", code=2).stderr


def test_records_come_in_pages_that_join_up(ran):
    caller, plan = Caller(ran.laptop("pager", "auditor")), ran.json("status", "study")["plan"]
    pages = [caller.send("GET", f"/v1/plans/{plan}/records?{query}", b"") for query in ("stop=1", "start=1", "start=4")]
    assert [[each["detail"]["summary"]["number"] for each in page.json()] for page in pages] == [[0], [1, 2, 3], []]


def test_what_was_redacted_stays_out(site):
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    site.run("redact", site.bodies("PLAN")[0]["cases_blob"], "--reason", "private", program="ledgerd")
    site.run("snapshot", "study", "-o", "results.db")
    found = rows(sqlite_utils.Database(site.root / "results.db"), "SELECT prompt, answer FROM results ORDER BY arm")
    assert found == [("[withheld by a redaction]", "yes"), ("[withheld by a redaction]", "no")]
    assert b"question 0" not in (site.root / "results.db").read_bytes()
