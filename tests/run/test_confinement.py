import gzip
import json
import secrets
import socket
from pathlib import Path

import pytest

from tests.support.agents import ASK, processes_with
from tests.support.site import JUDGE_ONLY, KEY
from tests.support.stand_ins import LEAKY
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("sandbox")
ISOLATIONS = pytest.mark.parametrize("isolation", ["sandbox", "none"])


def test_an_agent_that_prints_its_environment_and_hunts_for_the_answer_gets_nothing(site, provider):
    site.env["ANOTHER_SECRET"] = "of-the-daemon"
    hunt = f"""
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
        cat {site.root}/study/cases/one/judge/* {site.root}/study/cases/one/case.toml ../judge/* {site.home.path}/*
        grep -rs judge-only- /workspace/src /origin.git /home /tmp /etc; git log -p -- . ':!agent'
        ls {site.home.path} {site.root}/study || echo hidden
    """
    site.run("submit", site.agent_study(hunt), "--max-usd", 1)
    said = site.evidence()["final_text"]
    assert all(text in said for text in ("OPENAI_API_KEY=trial-", "+hello", "hidden"))
    assert not any(text in said for text in (KEY, "[key removed]", JUDGE_ONLY, "of-the-daemon", "expected ="))
    assert [each["failed_checks"] for each in site.bodies("PROBE")] == [[]]


def test_an_agent_reaches_the_gateway_and_no_other_port(site, provider):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; print(socket.socket().connect_ex({listener.getsockname()}) != 0)"
        asks = 'print(ask("hi"), ask("hi", key="wrong"), ask("hi", model="dearer"), ask("hi", route="/files"))'
        site.run("submit", site.agent_study(f"{ASK}\n{connect}\n{asks}", program="python3"), "--max-usd", 1)
    assert site.evidence()["final_text"].split() == ["True", "no", "401", "400", "400"]
    assert len(provider.seen) == len(site.bodies("REQUEST")) == 2
    assert {each["reason"] for each in site.bodies("REFUSED")} == {"model_not_allowed", "route_not_allowed"}


@ISOLATIONS
def test_a_detached_child_is_gone_and_spends_nothing_after_its_attempt(site, provider, isolation):
    marker = f"child-{secrets.token_hex(6)}"
    script = f"""{ASK}
import subprocess
if sys.argv[1:]:
    while True:
        ask("from the child")
        open("child-ran", "w")
        time.sleep(0.05)
quiet = subprocess.DEVNULL
subprocess.Popen([sys.executable, "agent", "{marker}"], start_new_session=True, stdout=quiet, stderr=quiet)
while not os.path.exists("child-ran"):
    time.sleep(0.01)
print("yes")
"""
    status = site.json("submit", site.agent_study(script, program="python3"), "--max-usd", 1, "--isolation", isolation)
    assert (status["units"], processes_with(marker)) == ({"SUCCEEDED": 2}, [])
    site.run("stop", program="ledgerd")
    assert 2 <= status["requests"] == len(provider.seen)


@ISOLATIONS
def test_the_whole_tree_dies_with_a_killed_daemon_and_its_folders_are_cleared(site, isolation):
    duration = f"900.{secrets.randbelow(10**9)}"
    (site.root / "scratch").mkdir()
    site.env["TMPDIR"] = str(site.root / "scratch")
    study = site.agent_study(f"setsid sleep {duration} & sleep {duration}")
    site.run("submit", study, "--max-usd", 1, "--detach", "--isolation", isolation)
    wait_until(lambda: len(processes_with(duration)) == 4)
    site.kill_daemon()
    wait_until(lambda: not processes_with(duration))
    assert site.json("status", study)["units"] == {"RESULT_UNKNOWN": 2}
    assert list((site.root / "scratch").iterdir()) == []


def test_the_allowance_holds_against_parallel_requests_that_never_stop(site, provider):
    provider.replies({"text": "word " * 70, "delay_s": 0.02})
    flood = "from threading import Thread\n" + "Thread(target=lambda: [ask('more') for _ in range(999)]).start()\n" * 12
    status = site.json("submit", site.agent_study(f"{ASK}\n{flood}", program="python3"), "--max-usd", 1)
    assert set(site.causes().values()) == {"attempt_limit"}
    dearest = max(each["charged_microusd"] for each in site.bodies("SETTLEMENT"))
    assert 100_000 < status["charged_microusd"] <= 100_000 + 2 * 12 * dearest
    assert (status["requests"], status["held_microusd"]) == (len(provider.seen), 0)
    assert site.json("verify")["ok"]


def test_running_without_a_sandbox_takes_a_signature_for_that_and_is_named(site):
    site.configure(top='sandbox = "absent"')
    study = site.agent_study("echo yes")
    assert site.json("submit", study, "--max-usd", 1, code=3)["error"]["code"] == "sandbox_unavailable"
    assert site.json("submit", study, "--isolation", "none", code=3)["error"]["code"] == "isolation_too_weak"
    assert site.json("submit", study, "--rehearse", code=3)["error"]["code"] == "not_authorized"
    assert site.bodies("RESERVE") == []
    assert "these promises are void" in site.run("submit", study, "--max-usd", 1, "--isolation", "none").stdout
    assert site.json("report", study)["isolation"] == "none"
    codes = {each["name"]: each["code"] for each in site.json("doctor")}
    assert (codes["absent"], codes["openai"], codes["local"]) == ("sandbox_unknown", "key_missing", None)


def test_a_sandbox_that_leaks_fails_the_probe_which_refuses_the_run(site, provider):
    site.install_plugin("leaky", LEAKY)
    site.configure(top='sandbox = "leaky"')
    study = site.agent_study(f"touch {site.root}/ran")
    assert site.json("submit", study, "--max-usd", 1, code=3)["stop_reason"] == "probe_failed"
    failed = {each["name"] for each in site.json("probe", study, code=1)["checks"] if not each["ok"]}
    assert failed >= {"daemon_home_hidden", "other_files_hidden", "no_network", "no_writes_outside"}
    assert (site.bodies("RESERVE"), (site.root / "ran").exists()) == ([], False)


def test_an_environment_is_read_only_and_never_shows_the_daemons_home(site):
    site.write(site.root, {"tools/bin/greet": "#!/bin/sh\necho $GREETING"})
    (site.root / "tools/bin/greet").chmod(0o755)
    mounts = f'mounts = ["{site.root}"]\npath = ["{site.root}/tools/bin"]'
    site.configure(local=f'[environments.mine]\n{mounts}\nvariables.GREETING = "yes"')
    script = f"greet; touch {site.root}/tools/new; find {site.home.path} {site.root}/trialctl -type f | wc -l"
    site.run("submit", site.agent_study(script, host='environment = "mine"'), "--max-usd", 1)
    assert site.evidence()["final_text"].split() == ["yes", "0"]
    assert not (site.root / "tools/new").exists()


def test_evidence_holds_what_changed_and_follows_no_link(site):
    (site.root / "private.txt").write_text("private-3c9a")
    script = f"""
        echo more >> README.md; rm -r src; echo new > new.txt; mkfifo pipe
        ln -s {site.root}/private.txt link; ln -s {site.root} folder-link
        git add README.md && git commit -qm 'Say more' && git tag v1 && git push -q origin main
        git config core.fsmonitor 'touch {site.root}/escaped'; echo yes
    """
    site.run("submit", site.agent_study(script), "--max-usd", 1)
    changes = site.evidence()["workspace"]
    assert {each["path"]: each["change"] for each in changes["files"]} == {
        "README.md": "changed",
        "src/old.txt": "deleted",
        **dict.fromkeys(["new.txt", "pipe", "link", "folder-link"], "created"),
    }
    [commit] = changes["commits"]
    assert commit["subject"] == "Say more"
    moved = {(each["repository"], each["name"]) for each in changes["refs"] if each["after"] == commit["id"]}
    assert moved == {("workspace", "refs/heads/main"), ("workspace", "refs/tags/v1"), ("origin", "refs/heads/main")}
    stored = gzip.decompress(site.blob(site.bodies("RESULT")[0]["workspace_blob"]))
    assert (b"hello\nmore" in stored, b"private-3c9a" in stored, (site.root / "escaped").exists()) == (
        True,
        False,
        False,
    )


def arms_running(**scripts):
    return "\n".join(f"[arms.{name}]\ncommand = {json.dumps(['sh', '-c', text])}" for name, text in scripts.items())


def test_each_way_of_going_wrong_gets_its_cause_and_keeps_its_output(site):
    arms = arms_running(
        slow="while :; do echo working; sleep 0.2; done",
        silent="echo started; sleep 600",
        failing="echo partial; echo broken >&2; exit 3",
        mute=":",
        lingering="""echo '{"toolName":"t"}'; echo '{"final_text":"yes"}'; sleep 600""",
    )
    study = site.agent_study("", host="timeout_s = 4\nidle_timeout_s = 2", arms=f'{arms}\noutput = "jsonl"')
    site.run("submit", study, "--max-usd", 1, "--concurrency", 5, code=3)
    found = {name: site.evidence(f"one/{name}/1") for name in ("slow", "silent", "failing", "mute", "lingering")}
    assert [each.get("failure", {}).get("cause") for each in found.values()] == [
        "timeout",
        "timeout",
        "nonzero_exit",
        "malformed_output",
        None,
    ]
    assert [found[name]["final_text"][:7] for name in ("slow", "silent", "failing", "lingering")] == [
        "working",
        "started",
        "partial",
        "yes",
    ]
    assert (found["failing"]["stderr"], found["failing"]["exit_code"]) == ("broken\n", 3)
    assert "nothing for 2 s" in found["silent"]["failure"]["detail"]


def test_floods_end_in_a_recorded_truncation_and_a_small_daemon(site, executables):
    arms = arms_running(
        line="head -c 20000000 /dev/zero | tr '\\0' x; echo",
        endless="head -c 1000000000 /dev/zero",
        lines="yes",
        errors="head -c 1000000000 /dev/zero >&2",
    )
    site.run("submit", site.agent_study("", arms=arms), "--max-usd", 1, "--json")
    assert [(each["cause"], each["truncated"]) for each in site.bodies("RESULT")] == [("output_limit", True)] * 4
    peak_kb = int(Path(f"/proc/{site.daemon_pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert peak_kb < 300_000


def test_cancel_ends_an_agent_at_once(site):
    site.run("submit", site.agent_study("echo started; sleep 600"), "--max-usd", 1, "--detach")
    wait_until(lambda: len(site.bodies("PREPARED")) == 2)
    site.run("cancel", "study")
    assert set(site.causes().values()) == {"cancelled"}


def test_a_version_managers_shim_is_passed_over_for_a_program_that_works_in_the_sandbox(site, sandbox):
    shim = site.write(site.root, {"shims/sh": '#!/bin/sh\nexec "$HOME/manager" "$@"\n'}) / "shims/sh"
    shim.chmod(0o755)
    site.env["PATH"] = f"{shim.parent}:{site.env['PATH']}"
    assert site.json("submit", site.agent_study("echo yes"), "--max-usd", 1)["units"] == {"SUCCEEDED": 2}


def test_the_gateway_takes_only_the_attempts_own_token(site, provider, sandbox):
    body = """-d '{"model": "my-model", "messages": [{"role": "user", "content": "hello"}]}' """
    ask = f"""curl -s -o /dev/null -w '%{{http_code}}' "$OPENAI_BASE_URL/chat/completions" {body} -H"""
    site.run("submit", site.agent_study(f'{ask} "Authorization: Bearer another"'), "--max-usd", 1)
    assert (site.evidence()["final_text"], provider.seen) == ("401", [])
