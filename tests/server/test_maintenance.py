import json
import subprocess

from tests.support.forging import members_of
from tests.support.site import CHAT

SECRET = 'hunter2-"pass/word"-9f3b'


def test_a_restored_ledger_has_a_new_identity_and_does_not_guess_what_came_after(site, provider):
    site.run("submit", site.study("done"), "--max-usd", 1)
    provider.hold_after = 12 + 3
    site.run("submit", site.study(), "--max-usd", 1, "--concurrency", 2, "--detach")
    provider.wait_for(12 + 5)
    site.run("backup", "ledger.bak", program="ledgerd")
    assert "exists" in site.run("backup", "ledger.bak", program="ledgerd", code=2).stderr
    assert "already serves" in site.run("restore", "ledger.bak", "--replace", program="ledgerd", code=3).stderr
    provider.release()
    site.run("watch", "study")
    old_key = site.run("checkpoint", "--key").stdout.strip()
    (site.root / "late").write_text(site.run("checkpoint").stdout)

    assert "--replace" in site.run("restore", "ledger.bak", program="ledgerd", code=3).stderr
    new_key = site.run("restore", "ledger.bak", "--replace", program="ledgerd").stdout.strip()
    assert len(list(site.home.path.glob("replaced-*/ledger.db"))) == 1
    [restore] = site.bodies("RESTORE")
    assert restore["checkpoint"].partition("\n")[0] == old_key.partition("+")[0] != new_key.partition("+")[0]
    assert site.json("list", code=1)["error"]["code"] == "new_identity"
    site.run("pin", "--anew")

    assert site.json("status", "done")["finished"]
    assert site.json("status", "study")["units"] == {"SUCCEEDED": 3, "RESULT_UNKNOWN": 9}
    assert (
        site.json("recover", "study", "--retry", "--reason", "restored", code=3)["error"]["code"]
        == "authorization_void"
    )
    site.run("submit", "study", "--max-usd", 1, code=3)
    assert len(provider.seen) == 24
    assert site.json("recover", "study", "--retry", "--reason", "restored")["units"] == {"SUCCEEDED": 12}

    site.run("export", "study", "-o", "study.zip")
    assert "restored from a backup" in site.run("verify", "study.zip", "--key", new_key).stdout
    assert site.json("verify", "study.zip", "--key", old_key, code=1)["failed_check"] == "signature"
    assert site.json("verify", "--since", "late", code=1)["failed_check"] == "consistency"


def test_damage_is_reported_and_never_repaired_or_copied(site):
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    site.run("backup", "good.bak", program="ledgerd")
    site.run("stop", program="ledgerd")
    site.sql("DROP TRIGGER entries_forbid_update")
    site.sql("UPDATE entries SET entry = replace(entry, '\"fail\"', '\"pass\"')")
    damaged = site.home.database.read_bytes()
    (site.root / "cut.bak").write_bytes((site.root / "good.bak").read_bytes()[:9000])
    for command in (["rebuild"], ["backup", "bad.bak"], ["restore", "cut.bak", "--replace"]):
        site.run(*command, program="ledgerd", code=1)
    assert (site.home.database.read_bytes() == damaged, (site.root / "bad.bak").exists()) == (True, False)


def test_a_redacted_secret_is_gone_from_the_disk_and_reported_as_withheld(site, provider):
    provider.replies({"if_prompt": "question 0", "text": f"{SECRET} yes {'.' * 30}"}, {"text": "yes"})
    site.run("submit", site.study(cases=2, host=f"{CHAT}\nstream = false"), "--max-usd", 1)
    before = site.json("report", "study")["arms"]
    assert site.files_holding("hunter2") != []
    holding = sorted(digest for digest, data in site.blobs().items() if b"hunter2" in data)
    redact = site.start("ledgerd", "redact", "--containing", "--reason", "a password", stdin=subprocess.PIPE)
    digests = redact.communicate(SECRET)[0].split()
    assert (redact.returncode, digests, site.files_holding("hunter2")) == (0, holding, [])

    assert site.json("report", "study")["arms"] == before
    assert "withheld" in site.run("show", "study", "c0/control/1").stdout
    site.run("report", "study", "-o", "report.html")
    site.run("export", "study", "-o", "study.zip")
    assert b"a password" in b"".join(members_of(site.root / "study.zip").values())
    for target in ([], ["study.zip", "--regrade"]):
        found = site.json("verify", *target)
        assert found["withheld"] == digests
        assert f"key {found['signers'][0]} redacted it" in json.dumps(found["notes"])
    site.run("redact", "0" * 12, "--reason", "absent", program="ledgerd", code=2)


def test_redacted_cases_leave_answers_readable_and_cannot_be_frozen_again(site):
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    site.run("redact", site.bodies("PLAN")[0]["cases_blob"], "--reason", "private", program="ledgerd")
    assert site.evidence("c0/candidate/1")["final_text"] == "yes"
    site.run("export", "study", "-o", "study.zip")
    assert "nothing to regrade" in site.run("verify", "study.zip", "--regrade", code=2).stderr
    assert "Take the secret out" in site.run("plan", site.study(cases=1, top="round = 2"), code=2).stderr
