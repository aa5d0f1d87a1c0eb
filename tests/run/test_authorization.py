import subprocess
import time

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.site import KEY


def test_one_command_takes_a_study_to_a_verdict(site, provider):
    study = site.study(cases=8)
    assert "candidate is BETTER on these 8 cases: +100 points" in site.run("submit", study, "--max-usd", 2).stdout
    status, report = site.json("status", study), site.json("report", "study")
    assert (status["units"], status["attempts"], status["requests"]) == ({"SUCCEEDED": 16}, 16, 16)
    usage = [each["usage"] for each in site.bodies("SETTLEMENT")]
    assert status["charged_microusd"] == sum(3 * each["input_uncached"] + 15 * each["output"] for each in usage) > 0
    assert status["held_microusd"] == 0
    assert [(arm["passed"], arm["failed"], arm["missing"]) for arm in report["arms"].values()] == [(0, 8, 0), (8, 0, 0)]
    assert {each.headers["Authorization"] for each in provider.seen} == {f"Bearer {KEY}"}
    assert not any("yes" in str(each.body["messages"]) for each in provider.seen)
    assert site.json("verify")["ok"]

    assert "has run already" in site.run("submit", study, "--max-usd", 2).stderr
    assert len(provider.seen) == 16


def test_no_request_is_sent_without_authorization(site, provider):
    study = site.study()
    assert "--max-usd" in site.run("submit", study, code=3).stderr
    assert site.json("status", study)["units"] == {"REFUSED": 12}
    assert [each["reason"] for each in site.bodies("REFUSED")] == ["not_authorized"]
    assert (provider.seen, site.bodies("RESERVE")) == ([], [])

    site.run("authorize", study, "--max-usd", 1)
    assert site.json("submit", study)["units"] == {"SUCCEEDED": 12}


def test_an_authorization_does_not_cover_a_changed_study(site, provider):
    site.run("authorize", site.study(), "--max-usd", 1)
    assert site.json("submit", site.study(cases=7), code=3)["error"]["code"] == "not_authorized"
    assert provider.seen == []


def test_an_expired_authorization_sends_nothing(site, provider):
    expires_ms = site.json("authorize", site.study(), "--max-usd", 1, "--expires", "2s")["authorization"]["expires_ms"]
    time.sleep(max(0, expires_ms / 1000 - time.time()))
    assert site.json("submit", "study", code=3)["error"]["code"] == "authorization_expired"
    assert provider.seen == []


def test_revocation_bites_in_mid_run_and_keeps_what_was_paid_for(site, provider):
    provider.hold_after = 0
    site.run("submit", site.study(), "--max-usd", 1, "--concurrency", 2, "--detach")
    provider.wait_for(2)
    site.run("revoke", "study")
    provider.release()
    status = site.json("watch", "study", code=3)
    assert (status["units"], status["stop_reason"]) == ({"SUCCEEDED": 2, "REFUSED": 10}, "authorization_revoked")
    site.run("submit", "study", code=3)
    assert len(provider.seen) == 2


def test_a_signing_key_may_have_a_passphrase(site):
    (site.root / "trialctl").mkdir()
    (site.root / "trialctl" / "id_ed25519").write_bytes(
        Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.BestAvailableEncryption(b"open sesame"),
        )
    )
    study = site.study()
    assert "TRIALCTL_PASSPHRASE" in site.run("authorize", study, "--max-usd", 1, code=2).stderr
    site.env["TRIALCTL_PASSPHRASE"] = "wrong"
    site.run("authorize", study, "--max-usd", 1, code=2)
    site.env["TRIALCTL_PASSPHRASE"] = "open sesame"
    assert site.json("authorize", study, "--max-usd", 1)["authorization"]["max_microusd"] == 1_000_000


def test_a_rehearsal_runs_apart_free_and_marked(site, provider):
    study = site.study()
    assert "REHEARSAL" in site.run("submit", study, "--rehearse").stdout
    assert provider.seen == []
    rehearsed = site.json("status", study)
    assert (rehearsed["rehearsal"], rehearsed["charged_microusd"], rehearsed["requests"]) == (True, 0, 12)
    for command in (["list"], ["status", study], ["report", study], ["show", study, "c0/control/1"]):
        assert "rehearsal" in site.run(*command).stdout.lower()

    paid = site.json("submit", study, "--max-usd", 1)
    assert (len(provider.seen), site.json("status", study)["plan"]) == (12, paid["plan"])
    assert site.json("status", study, "--rehearse")["plan"] == rehearsed["plan"] != paid["plan"]


def test_a_stub_study_needs_no_authorization_and_records_git(site):
    study = site.study(host='plugin = "stub"\nanswer = "yes"')
    git = ["git", "-C", study, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "study"]):
        subprocess.run([*git, *command], check=True, env=site.env)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True, env=site.env).strip()
    (study / "notes.txt").write_text("not committed")
    assert site.json("submit", study)["units"] == {"SUCCEEDED": 12}
    assert site.json("report", study)["git"] == {"commit": commit, "dirty": True}


def test_a_retry_that_is_refused_leaves_no_order_behind(site, provider):
    provider.replies({"fault": "cut-stream", "times": 1})
    site.run("submit", site.study(cases=1), "--max-usd", 1, code=3)
    site.run("revoke", "study")
    site.run("recover", "study", "--retry", "--reason", "try again", code=3)
    site.run("submit", "study", "--max-usd", 1, code=3)
    assert (len(provider.seen), site.bodies("RECOVERY")) == (2, [])
