import json
import os
import pty
import signal
import subprocess
import time

from tests.support.forging import members_of, position, resigned, write_zip
from tests.support.site import KEY
from tests.support.tools import program
from tests.support.waiting import wait_until


def test_from_an_invitation_to_an_auditors_export(site, provider):
    site.configure(top="[policy]\nseparate_approver = true\napprover_max_usd = 1\napprovers.second.max_usd = 2")
    site.share()
    author, approver = site.laptop("first", "submitter", "approver"), site.laptop("second", "approver")
    auditor, study = site.laptop("third", "auditor"), author.study()
    plan = author.json("freeze", study)["plan"]
    assert author.json("submit", study, "--max-usd", 1, code=3)["error"]["code"] == "approver_is_submitter"
    assert "The most is $2.00" in approver.run("authorize", "study", "--max-usd", 3, code=3).stderr
    assert (
        approver.json("authorize", plan, "--max-usd", 1, "--isolation", "none", code=3)["error"]["code"]
        == "sandbox_required"
    )

    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    declining = approver.start("trialctl", "authorize", plan, "--max-usd", 2, stdin=theirs)
    shown = declining.communicate()[1]
    assert all(
        each in shown for each in ("Submitted by first", "Be brief.", "my-model", "worst case", "Sign for up to $2.00?")
    )
    assert (declining.returncode, site.bodies("AUTHORIZATION"), provider.seen) == (3, [], [])
    approver.run("authorize", plan, "--max-usd", 2)

    provider.hold_after = 3
    following = author.start("trialctl", "submit", study)
    provider.wait_for(4)
    following.kill()
    provider.release()
    assert "BETTER" in author.run("watch", study).stdout
    assert len(provider.seen) == 12
    assert "approved by second" in auditor.run("status", "study").stdout

    key = auditor.json("export", "study", "-o", "study.zip")["verifier_key"]
    assert auditor.json("verify")["ok"]
    site.kill_daemon()
    assert {"commands", "verdict"} <= set(auditor.json("verify", "study.zip", "--key", key)["passed"])
    assert "does not answer" in author.run("list", code=4).stderr
    assert [each for each in (author, approver, auditor) if (each.root / "ledgerd").exists()] == []
    assert site.files_holding(KEY) == []

    members = members_of(auditor.root / "study.zip")
    lines = members["events.jsonl"].decode().splitlines()
    keys = {each["name"]: each["key"] for each in site.json("keys")}
    first_join = position(lines, '"JOIN"')
    forgeries = {
        "approver_cap": [line.replace('"max_microusd":2000000', '"max_microusd":1500000') for line in lines],
        "invitation_invalid": [*lines[: first_join + 1], *lines[first_join:]],
        "role_missing": [
            line.replace(f'"submitter":"{keys["first"]}"', f'"submitter":"{keys["third"]}"') for line in lines
        ],
    }
    for reason, forged in forgeries.items():
        chained, note = resigned(site, forged)
        file = write_zip(
            site.root / "forged.zip", members | {"events.jsonl": "\n".join([*chained, ""]), "checkpoint": note}
        )
        assert reason in site.json("verify", file, code=1)["problem"]


def test_an_invitation_works_once_and_only_at_the_daemon_that_it_names(site):
    assert site.json("invite", "--role", "rater", code=3)["error"]["code"] == "not_shared"
    site.kill_daemon()
    site.share()
    first, second = site.laptop("first"), site.laptop("second")
    used, spare, brief, withdrawn = (
        site.json("invite", "--role", "auditor", "--expires", each) for each in ("1h", "1h", "3s", "1h")
    )
    first.run("join", used["code"][:100], code=2)
    first.run("join", f"{used['code'][:70]}\n {used['code'][70:]}")
    site.run("revoke-key", withdrawn["invitation"]["key"][:8])
    wait_until(lambda: time.time() * 1000 > brief["invitation"]["expires_ms"])
    for code in (used, brief, withdrawn):
        assert second.json("join", code["code"], code=3)["error"]["code"] == "invitation_invalid"

    site.kill_daemon()
    site.home.certificate.unlink()
    site.share()
    assert first.json("list", code=1)["error"]["code"] == "certificate"
    assert second.json("join", spare["code"], code=1)["error"]["code"] == "certificate"
    first.run("join", site.json("invite", "--role", "auditor")["code"])
    assert first.json("list") == []


def test_an_operators_certificate_is_trusted_by_the_system_and_can_be_renewed(site):
    def openssl(arguments):
        subprocess.run([program("openssl"), *arguments.split()], cwd=site.home.path, check=True, capture_output=True)

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    leaf = f"{new} -subj /CN=team -keyout own.key -out own.pem {signed}"
    openssl(f"{new} -subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign")
    openssl(leaf)
    site.configure(top='[server]\ncertificate_file = "own.pem"\nkey_file = "own.key"')
    site.share()
    pinning, trusting = site.laptop("pinning", "auditor"), site.laptop("trusting")
    trusting.env["SSL_CERT_FILE"] = str(site.home.path / "ca.pem")
    trusting.run("join", site.json("invite", "--role", "auditor")["code"])
    openssl(leaf)
    site.run("restart", program="ledgerd")
    assert trusting.json("list") == []
    assert pinning.json("list", code=1)["error"]["code"] == "certificate"


def test_revoking_a_key_stops_what_it_authorized(site, provider):
    site.share()
    approver = site.laptop("approver", "approver")
    site.run("freeze", site.study())
    approver.run("authorize", "study", "--max-usd", 1)
    provider.hold_after = 1
    site.run("submit", "study", "--detach", "--concurrency", 1)
    provider.wait_for(2)
    site.run("revoke-key", "approver")
    provider.release()
    assert site.json("watch", "study", code=3)["stop_reason"] == "authorization_revoked"
    assert approver.json("list", code=3)["error"]["code"] == "key_revoked"
    assert (len(provider.seen), site.json("verify")["ok"]) == (2, True)


def test_an_approvers_monthly_ceiling_spans_their_plans(site):
    site.configure(top="[policy]\napprover_monthly_usd = 0.008")
    site.run("submit", site.study("first", cases=8), "--max-usd", 1)
    stopped = site.json("submit", site.study("second", cases=40), "--max-usd", 1, code=3)
    assert stopped["stop_reason"] == "approver_ceiling"
    assert 0 < stopped["charged_microusd"] <= 8000 - site.json("status", "first")["charged_microusd"]


def test_only_what_the_daemon_lacks_is_uploaded(site):
    site.configure(top="server.upload_mb = 1")
    site.share()
    author = site.laptop("author", "submitter")
    study = author.write(author.agent_study("true"), {"cases/one/workspace/a": "a" * 600_000})
    first = author.json("freeze", study)["plan"]
    author.write(study, {"cases/one/workspace/b": "b" * 600_000})
    assert author.json("freeze", study)["plan"] == site.json("plan", study)["plan"] != first
    assert author.json("plan", study)["frozen"]
    author.write(study, {"cases/one/workspace/c": "c" * 900_000})
    assert "limit of 1 MB" in author.run("freeze", study, code=2).stderr


def test_a_restart_loses_nothing_and_the_run_goes_on(site, provider):
    site.share()
    author = site.laptop("author", "submitter", "approver")
    provider.hold_after = 3
    following = author.start("trialctl", "submit", author.study(), "--max-usd", 1, "--json")
    provider.wait_for(7)
    site.daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: site.bodies("HALT"))
    provider.release()
    assert json.loads(following.communicate()[0])["units"] == {"SUCCEEDED": 12}
    assert (len(provider.seen), len(site.bodies("RUN")), site.daemon_pid) == (12, 2, site.daemon.pid)

    site.configure(top="monthly_usd = true")
    site.run("restart", program="ledgerd", code=2)
    site.daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: site.logged("not restarting"))
    assert "monthly_usd" in site.logged("not restarting")[0]["cause"]
    assert author.json("verify")["ok"]


def test_advice_names_commands_that_the_key_may_run(site):
    site.share()
    author, approver, rater = (site.laptop(each, each) for each in ("submitter", "approver", "rater"))
    assert "An approver signs with `trialctl authorize" in author.run("submit", author.study(), code=3).stderr
    assert "trialctl list" in approver.run("authorize", approver.study(cases=2), "--max-usd", 1, code=3).stderr
    assert "packet's code" in rater.run("review", "open", "study", "--rater", "rater", code=3).stderr
    site.run("revoke-key", "rater")
    assert "id_ed25519" in rater.run("whoami", code=3).stderr
