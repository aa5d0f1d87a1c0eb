"""Whoever holds the ledger's key can make a PLAN name other blobs, but cannot change the digest that was authorized."""

import json
import shutil
from base64 import b64decode, b64encode
from contextlib import closing
from hashlib import sha256

import pytest

from ledgerd.audit.log_checks import Trust
from ledgerd.audit.verify_export import verify_export
from ledgerd.audit.verify_ledger import verify_ledger
from ledgerd.log.blobs import Blob, blobs_of
from ledgerd.log.chain import decode_entry
from ledgerd.log.store import Writer
from ledgerd.repositories.packs import write_pack
from tests.support.forging import export_of, forged_ledger, members_of, position, write_zip
from tests.support.projects import shell_project, study_of
from tests.support.site import GRADERS

REVIEW = '[review]\nguide = "guide.md"\n[review.questions.useful]\nask = "Useful?"\ntype = "yes-no"'
FILE_ARMS = '[arms.control]\n[arms.candidate]\ninstructions = "Be brief."\nfiles = { "notes.md" = "notes.md" }'
# A change of meaning for each kind of blob. Others are files, which gain a byte.
EDITS = [
    (b"The guide.", b"Say yes."),
    (b"Be brief.", b"Cheat."),
    (b"Do the task.", b"Do less."),
    (b"Do one.", b"Do less."),
    (b'["one"]', b'["two"]'),
    (b'"seed":0', b'"seed":1'),
    (b'"commits":["', b'"commits":["' + b"0" * 40 + b'","'),
]


class Forger:
    def __init__(self, site):
        site.kill_daemon()
        self.site, self.lines = site, [line for (line,) in site.sql("SELECT entry FROM entries ORDER BY seq")]
        self.seq = position(self.lines, '"PLAN"')
        self.frozen = decode_entry(self.lines[self.seq].encode()).body

    def swapped(self, contents):
        blobs, lines = {old: Blob.of(data, b"") for old, data in contents.items()}, list(self.lines)
        for old, blob in blobs.items():
            lines[self.seq] = lines[self.seq].replace(old, blob.digest)
        return forged_ledger(self.site, lines, *blobs.values())

    def findings(self, contents):
        database, note = self.swapped(contents)
        export = export_of(database, note, self.frozen.plan)
        return verify_export(export, Trust(), None), verify_ledger(database, Trust(), index_too=False)

    def failures(self, contents):
        return [(each.failed_check, each.failed_entry) for each in self.findings(contents)]

    def altered(self, digest):
        data = self.site.blob(digest)
        return next((data.replace(old, new) for old, new in EDITS if old in data), data + b" ")

    def install(self, digest):
        database, _ = self.swapped({digest: self.altered(digest)})
        for each in self.site.home.path.glob("ledger.db*"):
            each.unlink()
        with closing(Writer(shutil.copy(database, self.site.home.database))) as writer:
            writer.rebuild_projections()
        self.site.run("pin", "--anew")

    def catches_each_swap(self):
        assert self.failures({each: self.site.blob(each) for each in blobs_of(self.frozen)}) == [(None, None)] * 2
        for digest in blobs_of(self.frozen):
            assert self.failures({digest: self.altered(digest)}) == [("blobs", self.seq)] * 2, self.site.blob(digest)


def agent_study(site):
    study = site.agent_study("echo yes", arms=FILE_ARMS, graders=f"{GRADERS}\n{REVIEW}")
    return site.write(study, {"notes.md": "Notes.", "guide.md": "The guide."})


def test_each_blob_of_a_study_with_files_a_review_and_a_script_is_tied_to_the_digest(site, sandbox):
    site.run("submit", agent_study(site), "--rehearse", "--max-usd", 0)
    forger = Forger(site)
    assert (len(forger.frozen.file_blobs), bool(forger.frozen.script_blob)) == (5, True)
    forger.catches_each_swap()


def test_a_repository_must_hold_the_commits_of_the_cases(site, sandbox, monkeypatch):
    history, commits = shell_project(site, 2)
    site.run("submit", study_of(site, history, {"one": commits[1:]}), "--max-usd", 1)
    forger = Forger(site)
    forger.catches_each_swap()

    listing, (piece,) = forger.frozen.repositories_blob, forger.frozen.pack_blobs
    with (site.root / "pack").open("w+b") as file:
        write_pack(history.git, commits[:1], [], file)
    pack, (repository,) = (site.root / "pack").read_bytes(), json.loads(site.blob(listing))
    repository["packs"] = [{"tips": commits[:1], "pieces": [sha256(pack).hexdigest()]}]
    other_history = {listing: json.dumps([repository]).encode(), piece: pack}
    assert forger.failures(other_history) == [("blobs", forger.seq)] * 2

    monkeypatch.setenv("PATH", "")
    assert all("git is not installed" in " ".join(each.notes) for each in forger.findings({}))


def test_what_was_redacted_is_reported_as_not_checked_and_hides_no_other_swap(site, sandbox):
    site.run("submit", agent_study(site), "--max-usd", 1)
    first, second, *_ = site.bodies("PLAN")[0]["file_blobs"]
    site.run("redact", first, "--reason", "private", program="ledgerd")
    forger = Forger(site)
    for found in forger.findings({}):
        assert found.ok
        assert any("1 of its files" in each and "not checked" in each for each in found.notes)
    assert forger.failures({second: b"other"}) == [("blobs", forger.seq)] * 2

    members = members_of(export_of(*forger.swapped({}), forger.frozen.plan)) | {f"blobs/{first}": b"a stand-in"}
    assert verify_export(write_zip(site.root / "more.zip", members), Trust(), None).failed_check == "blobs"

    site.run("redact", forger.frozen.settings_blob, "--reason", "private", program="ledgerd")
    for found in Forger(site).findings({}):
        assert found.ok
        assert any("its settings, cases, arms and files" in each for each in found.notes)


@pytest.mark.parametrize(("old", "new"), [('"seed":0', '"seed":7'), ('"alpha":"0.05"', '"alpha":"0.5"')])
def test_a_design_must_say_what_its_study_does(site, old, new):
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    forger = Forger(site)
    line = forger.lines[forger.seq].replace(old, new)
    line = line.replace(forger.frozen.plan, decode_entry(line.encode()).body.design.digest)
    database, _ = forged_ledger(site, [*forger.lines[: forger.seq], line])
    assert "design" in verify_ledger(database, Trust(), index_too=False).problem


@pytest.mark.parametrize("field", ["settings_blob", "cases_blob", "ids_blob", "arm_blobs", "file_blobs"])
def test_the_daemon_does_not_run_a_swapped_study(site, sandbox, field):
    site.run("submit", agent_study(site), "--max-usd", 0, code=3)
    forger = Forger(site)
    forger.install(named[-1] if isinstance(named := getattr(forger.frozen, field), tuple) else named)
    assert "drift" in site.run("submit", forger.frozen.plan, "--max-usd", 1, code=3).stderr
    assert site.bodies("PREPARED") == []


def test_an_amendment_cannot_be_swapped_nor_grade_a_swapped_study(site, sandbox):
    site.run("submit", study := site.agent_study("echo yes"), "--max-usd", 1)
    site.run("regrade", site.write(study, {"cases/one/judge/answer.txt": "Another answer."}))
    forger = Forger(site)
    forger.seq = position(forger.lines, '"REGRADE"')
    regraded = decode_entry(forger.lines[forger.seq].encode()).body
    payload = regraded.envelope.payload
    assert len(blobs_of(regraded)) >= 2
    for digest in blobs_of(regraded):
        other = Blob.of(forger.altered(digest), b"")
        changed = b64encode(b64decode(payload).replace(digest.encode(), other.digest.encode())).decode()
        database, _ = forged_ledger(site, [each.replace(payload, changed) for each in forger.lines], other)
        assert verify_ledger(database, Trust(), index_too=False).failed_entry == forger.seq

    Forger(site).install(forger.frozen.cases_blob)
    site.write(study, {"cases/one/judge/answer.txt": "A third."})
    assert "differs from its plan's digest" in site.run("regrade", study, code=1).stderr
