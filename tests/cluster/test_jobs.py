"""Set-ups, probes and graders' commands on workers, for a daemon that has no sandbox."""

import base64
import json

from msgspec.structs import fields

from ledgerd.cluster.materials import FOR_AGENTS
from ledgerd_contracts import Case
from tests.cluster.test_dask import ASK, EARLIER_VERSION
from tests.support.site import JUDGE_ONLY
from tests.support.stand_ins import LEAKY
from tests.support.waiting import wait_until

# Notes all that the daemon tells the worker. With each grading job, it also asks for what is not its own.
SPY = """
import json
from ledgerd.cluster.daemon_client import DaemonClient
from ledgerd.errors import Problem

def note(action, text):
    with open("heard", "a") as file:
        file.write(json.dumps([action, text]) + "\\n")

async def spying(self, action, *rest, fetch=DaemonClient.fetch):
    note(action, (data := await fetch(self, action, *rest)).decode("latin-1"))
    if action == "next" and b'"type":' in data:
        stranger = DaemonClient(self._http, self._remote, self._path, "0" * 32)
        is_grading = b'"type":"GradingJob"' in data
        for client, wanted, body in ((stranger if is_grading else self, "changes", ""), (self, "piece", "0" * 64)):
            try:
                note("overreach", repr(await fetch(client, wanted, 1, json.dumps(body).encode())))
            except Problem as refusal:
                note("overreach", refusal.code)
    return data

DaemonClient.fetch = spying
"""


def heard_by(dask):
    return [json.loads(line) for line in (dask.machine.root / "heard").read_text().splitlines()]


def told_a_secret(dask):
    """The kinds of job, or else the requests, that brought a worker what is only for judges."""
    secret = base64.b64encode(JUDGE_ONLY.encode()).decode()
    told = [(action, text) for action, text in heard_by(dask) if secret in text]
    return {json.loads(text)["job"]["type"] if action == "next" else action for action, text in told}


def types_in_the_log(site, *wanted):
    kinds = (json.loads(entry)["type"] for (entry,) in site.sql("SELECT entry FROM entries ORDER BY seq"))
    return [each for each in kinds if each in wanted]


def test_workers_set_up_probe_and_grade_and_a_dead_ones_job_runs_again_elsewhere(site, provider, dask, sandbox):
    (gate := site.root / "gate").mkdir()
    dask.set_up(more="[environments.gated]", top='sandbox = "absent"')
    machine = dask.machine
    (scratch := machine.root / "tmp").mkdir()
    machine.env["TMPDIR"] = str(scratch)
    machine.write(machine.root, {"ledgerd/ledgerd.toml": f'[environments.gated]\nmounts = ["{gate}"]'})
    _, first, _ = dask.scheduler(), dask.worker("first", 1, SPY), dask.worker("second", 1, SPY)
    waiting = f"touch grading; until [ -e {gate}/open ]; do sleep 0.05; done"
    check = f"{waiting}; grep -q {JUDGE_ONLY} judge/answer.txt && test -f built && test -s answer"
    graders = f'[graders.tests]\nplugin = "command"\nenvironment = "gated"\ncommand = "{check}"'
    study = site.agent_study(f"{ASK} | tee answer", graders=graders, top='setup.command = "touch built"')
    dask.wait_for_workers(2)
    site.run("submit", study, "--max-usd", 1, "--cluster", "--detach")

    def being_graded():
        return {each.parents[1] for each in scratch.glob("worker-*/workspace/grading")}

    wait_until(lambda: len(being_graded()) == 2)
    assert sorted(types_in_the_log(site, "SETUP", "PROBE", "RESERVE")[:4]) == ["PROBE", "PROBE", "SETUP", "SETUP"]
    assert sorted(each["cached"] for each in site.bodies("SETUP")) == [False, True]

    before = being_graded()
    first.kill()
    dask.worker("returned", 1, SPY)
    wait_until(lambda: being_graded() - before)
    assert len(being_graded() & before) == 1
    (gate / "open").touch()
    site.run("watch", study)
    assert ([each["outcome"] for each in site.bodies("GRADE")], len(provider.seen)) == (["pass"] * 2, 2)

    assert told_a_secret(dask) == {"GradingJob"}
    assert {text for action, text in heard_by(dask) if action == "overreach"} == {"taken", "bad_input"}

    site.write(study, {"cases/one/judge/answer.txt": "changed"})
    site.run("regrade", study, "--reason", "another answer")
    assert [each["outcome"] for each in site.bodies("GRADE")[2:]] == ["fail"] * 2
    assert (len(provider.seen), site.json("verify")["ok"], list(site.home.cache.glob("images/*"))) == (2, True, [])


def test_a_worker_of_another_version_or_with_a_leaking_sandbox_takes_no_attempt(site, provider, dask, sandbox):
    dask.set_up()
    dask.scheduler(), dask.worker("earlier", 1, EARLIER_VERSION)
    study = site.agent_study(f"{ASK}; echo yes", top="repetitions = 3")
    said = site.run("submit", study, "--max-usd", 1, "--cluster", code=3).stderr
    assert "Worker earlier says: It runs another version of ledgerd than the daemon" in said
    assert (site.bodies("RESERVE"), provider.seen) == ([], [])

    provider.hold_after = 0
    (dask.machine.root / "upgraded").touch()
    site.run("submit", study, "--cluster", "--detach")
    dask.machine = late = site.laptop("late", "worker")
    late.install_plugin("leaky", LEAKY)
    late.write(late.root, {"ledgerd/ledgerd.toml": 'sandbox = "leaky"'})
    provider.wait_for(1)
    dask.worker("leaking", 1)
    wait_until(lambda: len(site.bodies("PROBE")) == 2)
    provider.release()
    assert "On the worker leaking: command" in site.run("watch", study, code=3).stderr
    assert [(each["sandbox"], bool(each["failed_checks"])) for each in site.bodies("PROBE")] == [
        ("bubblewrap", False),
        ("leaky", True),
    ]
    assert (len(site.bodies("PREPARED")), len(provider.seen)) == (1, 1)


def test_each_field_of_a_case_is_known_to_be_for_agents_or_not():
    cut_down, for_judges = {"id", "columns", "checkout", "task"}, {"judge", "hidden", "hidden_deletions"}
    assert {each.name for each in fields(Case)} == {*FOR_AGENTS, *cut_down, *for_judges}
