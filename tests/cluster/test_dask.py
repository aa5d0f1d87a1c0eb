import json
import signal
import subprocess
import time
from collections import Counter

from tests.support.manual import blocks, commands, run_shell
from tests.support.site import JUDGE_ONLY, KEY
from tests.support.tools import program
from tests.support.waiting import wait_until
from tests.support.websites import contacts, website

ASK = """curl -s "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" \
-d '{"model": "my-model", "stream": true, "messages": [{"role": "user", "content": "hello"}]}'"""
# As the release's workers do, it claims at once, while there is no file `upgraded`.
EARLIER_VERSION = """
import pathlib
from ledgerd.cluster.daemon_client import DaemonClient

async def claiming(self, action, *rest, fetch=DaemonClient.fetch):
    skips = action == "next" and not pathlib.Path("upgraded").exists()
    return b'{"may_claim": true}' if skips else await fetch(self, action, *rest)

DaemonClient.fetch = claiming
"""


def sent(provider):
    return Counter(json.dumps(each.body["messages"]) for each in provider.seen)


def hold_with(provider, in_flight):
    provider.hold_after = len(provider.seen)
    provider.wait_for(provider.hold_after + in_flight)


def test_a_study_survives_a_killed_worker_a_retired_one_and_a_scheduler_restart(site, provider, dask):
    dask.set_up(lease_s=4)
    scheduler, first, _ = dask.scheduler(), dask.worker("first", 1), dask.worker("second", 1)
    dask.wait_for_workers(2)
    provider.replies({"if_instructions": "brief", "text": "yes", "delay_s": 0.5}, {"text": "no", "delay_s": 0.5})
    provider.hold_after = 2
    site.run("submit", site.study(cases=14), "--max-usd", 1, "--cluster", "--detach")
    provider.wait_for(4)
    first.kill()
    provider.release()
    wait_until(lambda: any(each.get("cause") == "worker_lost" for each in site.bodies("RESULT")))

    hold_with(provider, 1)
    third = dask.worker("third", 1)
    provider.wait_for(provider.hold_after + 2)
    assert len(dask.ask("list(client.retire_workers(names=['second'], close_workers=True))")) == 1
    provider.release()
    provider.wait_for(len(provider.seen) + 4)

    hold_with(provider, 1)
    scheduler.kill()
    scheduler.wait()
    dask.scheduler(), dask.worker("fourth"), dask.worker("fifth")
    provider.release()
    status = site.json("watch", "study", code=3)
    third.kill()
    lost = status["units"]["RESULT_UNKNOWN"]
    assert status["units"] == {"SUCCEEDED": 28 - lost, "RESULT_UNKNOWN": lost}
    assert 1 <= lost <= 3
    assert (len(sent(provider)), set(sent(provider).values())) == (28, {1})

    assert site.json("recover", "study", "--retry", "--reason", "lost", "--cluster")["units"] == {"SUCCEEDED": 28}
    assert len(provider.seen) == len(site.bodies("REQUEST")) == len(site.bodies("PREPARED")) == 28 + lost
    site.run("export", "study", "-o", "study.zip")
    assert site.json("verify")["ok"]
    assert "BETTER" in site.json("verify", "study.zip", "--regrade")["headline"]


def test_agents_run_confined_on_workers_and_heartbeats_carry_cancellation(site, provider, dask, sandbox):
    with website(site.root / "listed") as listed:
        dask.set_up(more=f'[policy]\nnetwork = ["{listed.host}"]\n[server]\nupload_mb = 1')
        dask.scheduler(), dask.worker("only")
        secret = dask.machine.root / "trialctl/id_ed25519"
        script = f"{ASK} > streamed; env; cat {secret}; curl -s {listed.url}; echo yes"
        study = site.agent_study(f"[ $LEDGERD_TURN = 2 ] || exec echo first; {script}", f'network = ["{listed.host}"]')
        site.write(study, {"cases/one/case.toml": 'expected = "yes"\nfollow_up_1 = "Go on."'})
        assert site.json("submit", study, "--max-usd", 1, "--cluster")["units"] == {"SUCCEEDED": 2}
    evidence = site.evidence()
    assert contacts(evidence) == {listed.host: "reached"}
    assert (
        [each["path"] for each in evidence["workspace"]["files"]],
        site.json("report", "study")["arms"]["control"]["passed"],
    ) == (["streamed"], 1)
    assert [each for each in (KEY, JUDGE_ONLY, "PRIVATE KEY") if each in json.dumps(evidence)] == []
    assert [each.headers["Authorization"] for each in provider.seen] == [f"Bearer {KEY}"] * 2
    assert all(each["worker"] for each in site.bodies("PREPARED"))

    site.run(
        "submit", site.agent_study("head -c 1000000 /dev/urandom > a; echo yes"), "--max-usd", 1, "--cluster", code=3
    )
    assert (site.evidence()["final_text"], "Raise `upload_mb`" in site.evidence()["failure"]["detail"]) == ("yes", True)

    site.run("submit", site.agent_study(f"{ASK}; sleep 1000"), "--max-usd", 1, "--cluster", "--new-plan", "--detach")
    provider.wait_for(4)
    site.run("cancel", "study")
    assert set(site.causes().values()) == {"cancelled"}


def test_a_late_result_is_adopted_after_a_pause_and_after_the_daemons_death(site, provider, dask, sandbox):
    dask.set_up(lease_s=4)
    dask.scheduler()
    worker = dask.worker("only")
    for round_number, trouble in enumerate(("pause", "death"), 1):
        study = site.agent_study(f"{ASK}; sleep 4; echo yes", top=f"round = {round_number}")
        site.run("submit", study, "--max-usd", 1, "--cluster", "--detach")
        wait_until(lambda number=round_number: len(site.bodies("SETTLEMENT")) == 2 * number)
        time.sleep(1)
        if trouble == "pause":
            worker.send_signal(signal.SIGSTOP)
            assert site.json("watch", study, code=3)["units"] == {"RESULT_UNKNOWN": 2}
            site.run("recover", study, "--abandon", "--reason", "nobody may pick")
            worker.send_signal(signal.SIGCONT)
        else:
            site.kill_daemon()
            site.share()
        wait_until(lambda number=round_number: len(site.bodies("ADOPTION")) == 2 * number)
        wait_until(lambda number=round_number: len(site.bodies("GRADE")) == 2 * number)
        assert [arm["passed"] for arm in site.json("report", study)["arms"].values()] == [1, 1]
    site.run("export", "study", "-o", "study.zip")
    assert (len(provider.seen), site.json("verify", "study.zip", "--regrade")["ok"]) == (4, True)


def test_a_late_result_is_not_adopted_once_its_retry_has_started(site, provider, dask):
    dask.set_up(lease_s=3)
    dask.scheduler()
    worker, provider.hold_after = dask.worker("only"), 0
    site.run("submit", site.study(cases=1), "--max-usd", 1, "--cluster", "--detach")
    provider.wait_for(2)
    worker.send_signal(signal.SIGSTOP)
    provider.release()
    site.run("watch", "study", code=3)
    site.run("recover", "study", "--retry", "--unit", "c0/control/1", "--reason", "silent", code=3)
    worker.send_signal(signal.SIGCONT)
    wait_until(lambda: dask.ask("list(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())") == [0])
    units = {each["attempt"]: each["unit"] for each in site.json("show", "study")}
    assert [units[each["attempt"]] for each in site.bodies("ADOPTION")] == ["c0/candidate/1"]
    assert (len(provider.seen), site.json("verify")["ok"]) == (3, True)


def test_a_cluster_that_cannot_work_says_why_and_spends_nothing(site, provider, dask):
    dask.set_up()
    (dask.machine.root / "trialctl/remote.json").unlink()
    dask.scheduler(), dask.worker("only")
    said = site.run("submit", site.study(), "--max-usd", 1, "--cluster", code=3).stderr
    assert "Worker only says: This worker has joined no daemon" in said
    assert said.endswith(" --cluster\n")
    assert (site.json("status", "study")["held_microusd"], site.bodies("RESERVE"), provider.seen) == (0, [], [])

    dask.machine = site.laptop("joined", "worker")
    dask.worker("fit", 1)
    dask.wait_for_workers(2)
    assert site.json("submit", "study", "--cluster")["units"] == {"SUCCEEDED": 12}
    assert len(site.bodies("RESERVE")) == len(provider.seen) == 12


def test_a_task_that_dask_runs_again_does_nothing(site, provider, dask):
    dask.set_up(lease_s=60)
    (upgraded := dask.machine.root / "upgraded").touch()
    dask.scheduler(), dask.worker("only", preload=EARLIER_VERSION)
    provider.hold_after = 0
    site.run("submit", site.study(cases=1), "--max-usd", 1, "--cluster", "--concurrency", 1, "--detach")
    provider.wait_for(1)
    running = "client.run(lambda dask_worker: [task.run_spec.args for task in dask_worker.state.executing])"
    ((arguments,),) = dask.ask(f"list({running}.values())")
    task = "__import__('ledgerd.cluster.task').cluster.task.run_attempt"
    again = f"client.submit({task}, *{arguments}, pure=False).result(timeout=20)"
    # The second time it goes straight to its claim, as one would that raced the first.
    assert dask.ask(f"[{again}, __import__('os').remove({str(upgraded)!r}), {again}]") == [None] * 3
    upgraded.touch()
    assert (len(provider.seen), len(site.bodies("PREPARED"))) == (1, 1)
    provider.release()
    assert site.json("watch", "study")["units"] == {"SUCCEEDED": 2}


def test_the_manuals_cluster_over_tls(site, dask):
    place = f"127.0.0.1:{dask.port}"
    new_key = f"{program('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    run_shell(site, f"cd ledgerd; {new_key} -subj /CN=ca -keyout ca.key -out ca.pem")
    for name in ("scheduler", "worker", "client"):
        run_shell(
            site, f"cd ledgerd; {new_key} -CA ca.pem -CAkey ca.key -subj /CN={name} -keyout {name}.key -out {name}.pem"
        )
    site.configure(top=blocks("docs/team.md", "toml")[-1].replace("scheduler.example.com:8786", place))
    site.share()
    instead = {"CODE": site.json("invite", "--role", "worker")["code"], "scheduler.example.com:8786": place}
    instead |= {"127.0.0.1:8787": f"127.0.0.1:0 --host 127.0.0.1 --port {dask.port}"}
    instead |= {
        "--nthreads 4": "--nthreads 4 --host 127.0.0.1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
    }
    joining, *serving = commands("docs/team.md", 3, instead).splitlines()
    run_shell(machine := site.laptop("workers"), joining)
    with (log := site.root / "dask.log").open("w") as output:
        for line in serving:
            dask.processes.append(
                subprocess.Popen(["bash", "-c", f"exec {line}"], env=machine.env, cwd=site.home.path, stderr=output)
            )
    wait_until(lambda: "Registered to" in log.read_text())
    assert site.json("submit", site.study(), "--max-usd", 1, "--cluster")["units"] == {"SUCCEEDED": 12}
