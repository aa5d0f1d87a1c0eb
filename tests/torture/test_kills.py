import json
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from ledgerd.errors import NoDaemon, Refusal
from ledgerd_contracts.codes import Isolation, Recovery
from ledgerd_contracts.views import RunOrder
from tests.support.site import GRADERS
from tests.support.waiting import wait_until
from tests.torture.bill import require_honest_log, spelled
from trialctl.daemon import signing

CASES = 1500
CAP_STEP_MICROUSD = 30_000  # So little that the cap binds again and again.
JUDGE = '[graders.kind]\nplugin = "judge"\nmodel = "my-model"\nrubric = "Is it kind?"'
JUDGE += "\nmax_input_bytes = 2500\nmax_output_tokens = 30"
IN_A_RUN = ("RESERVE", "PREPARED", "REQUEST", "SETTLEMENT", "RESULT", "GRADE")
IN_A_RECOVERY = ("HALT", "RECOVERY", "AUTHORIZATION", "RUN")
WEATHER = [{"fault": "500", "after": 1}, {"fault": "500", "chance": 0.03}, {"fault": "cut-stream", "chance": 0.02}]
STEPS = list(product(("before", "during", "after"), (*IN_A_RUN, *IN_A_RECOVERY)))


def doomed(site, *arguments):
    return site.start("python", Path(__file__).with_name("doomed.py"), *arguments)


class Torturer:
    """Keeps its own account of what it signed and was told."""

    def __init__(self, site, client, chance, own_retries):
        self.site, self.client, self.chance, self.own_retries = site, client, chance, own_retries
        self.cap_microusd, self.retries, self.told, self.heads = 0, Counter(), {}, set()
        study = site.study(cases=CASES, top=f"retries = {own_retries}", graders=f"{GRADERS}\n{JUDGE}")
        self.plan = site.json("freeze", study)["plan"]
        site.run("stop", program="ledgerd")

    def kill_at_step(self, when, entry_type):
        count = self.chance.randint(1, 12) if entry_type in IN_A_RUN else 1
        self._work_until_death(doomed(self.site, when, entry_type, count, self.chance.choice([0, 0.1])))

    def kill_at_random(self, in_start_up):
        daemon = self.site.start("ledgerd", "serve")
        timer = threading.Timer(self.chance.uniform(0, 1.0), daemon.kill)
        self._work_until_death(daemon, timer, in_start_up)

    def _work_until_death(self, daemon, timer=None, at_once=False):
        if timer and at_once:
            timer.start()
        deadline = time.monotonic() + 120
        while daemon.poll() is None:
            assert time.monotonic() < deadline, f"its step never came: {daemon.args}"
            with suppress(NoDaemon, Refusal):
                self.client.health()
                if timer and not timer.ident:
                    timer.start()
                self.work()
            time.sleep(0.01)
        assert daemon.communicate()[1].count('"critical"') == 0
        assert daemon.returncode == -9
        assert self.site.provider.billed_microusd <= self.cap_microusd

    def work(self):
        """What a person would do: look, sign for more, retry what was lost, and go on."""
        client = self.client
        status, units = client.status(self.plan, wait_s=0.05), client.units(self.plan)
        self.heads.add(client.checkpoint().note)
        graded = {each.unit: (each.attempt, each.passed) for each in units if each.passed is not None}
        assert self.told.items() <= graded.items()
        self.told = graded
        if status.running:
            return
        assert self.site.provider.billed_microusd <= status.charged_microusd + status.held_microusd <= self.cap_microusd
        self.cap_microusd = max(self.cap_microusd, status.charged_microusd + status.held_microusd + CAP_STEP_MICROUSD)
        signing.authorize(client, status, signing.Caps(self.cap_microusd), Isolation.SANDBOX)
        if lost := [each for each in units if each.recoverable and not each.recovery]:
            self.retries.update((each.unit, each.attempt) for each in lost)
            signing.recover(client, status, Recovery.RETRY, [each.attempt for each in lost], "killed")
        client.start_run(self.plan, RunOrder(8))

    def judge(self):
        site = self.site
        site.run("cancel", "study")  # With retries it has resumed, and the log would move while it is read.
        graded = {each.unit: (each.attempt, each.passed) for each in self.client.units(self.plan)}
        assert self.told.items() <= graded.items()
        assert self.told
        signed = Counter(unit for unit, _ in self.retries)
        blobs, resends = site.blobs(), [each for each in site.bodies("REQUEST") if "resend_of" in each]
        resent = Counter(spelled(json.loads(blobs[each["body_blob"]])) for each in resends)
        assert bool(resent) == bool(self.own_retries)
        for body, times in (Counter(spelled(each.body) for each in site.provider.seen) - resent).items():
            case, arm = re.search(r"question (\d+)", body)[1], "candidate" if "Be brief" in body else "control"
            assert times <= 1 + (0 if "Is it kind?" in body else self.own_retries + signed[f"c{case}/{arm}/1"]), body
        require_honest_log(site, has_retries=bool(self.own_retries))
        for number, note in enumerate(self.heads):
            (site.root / f"{number}.head").write_text(note)
        site.run("export", "study", "-o", "study.zip")
        assert site.json("verify", "study.zip", *(f"--since={each}.head" for each in range(len(self.heads))))["ok"]


def torture(site, client, chance, steps, at_random, retries):
    site.provider.replies(
        {"if_instructions": "Is it kind?", "text": '{"reason": "It is.", "verdict": "pass"}', "delay_s": 0.01},
        {"if_instructions": "Be brief.", "text": "yes", "delay_s": 0.03},
        {"text": "no", "delay_s": 0.01},
        weather=WEATHER if retries else [],
        seed=chance.randrange(10**6),
    )
    torturer, kills = Torturer(site, client, chance, retries), [*steps, *[None] * at_random]
    chance.shuffle(kills)
    for step in kills:
        if step and step[1] in ("HALT", "RECOVERY"):
            torturer.kill_at_step("after", "PREPARED")  # So that there is something to recover.
        torturer.kill_at_step(*step) if step else torturer.kill_at_random(in_start_up=chance.random() < 0.25)
    torturer.judge()


@pytest.mark.parametrize("retries", [0, 2])
def test_a_few_kills_cost_nothing_twice(site, client, chance, retries):
    steps = [("after", "PREPARED"), ("before", "SETTLEMENT"), ("during", "GRADE"), ("during", "HALT")]
    torture(site, client, chance, steps, at_random=2, retries=retries)


def test_no_request_is_sent_before_its_entry_is_on_disk(site, provider):
    doomed(site, "before", "REQUEST", 1, 1)
    wait_until(site.home.socket.exists)
    site.run("submit", site.study(), "--max-usd", 1, code=4)
    assert (provider.seen, site.bodies("REQUEST")) == ([], [])


def test_no_agent_starts_before_its_prepared_is_on_disk(site):
    study = site.agent_study(f"touch {site.root}/started; echo yes")
    doomed(site, "before", "PREPARED", 1, 2)
    wait_until(site.home.socket.exists)
    site.run("submit", study, "--max-usd", 1, "--isolation", "none", code=4)
    assert not (site.root / "started").exists()
    site.run("submit", study, "--isolation", "none")
    assert (site.root / "started").exists()


def test_nothing_is_acknowledged_before_it_is_on_disk(site):
    doomed(site, "before", "AUTHORIZATION", 1, 1)
    wait_until(site.home.socket.exists)
    assert site.run("authorize", site.study(), "--max-usd", 1, code=4).stdout == ""
    assert site.json("status", "study")["authorization"] is None


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("ledger", "retries"), list(enumerate([0, 2] * 3)))
def test_kills_at_every_step_and_at_random_cost_nothing_twice(site, client, chance, ledger, retries):
    """56 kills on each ledger. With retries, a recovery is too rare to wait for, so other kills take its place."""
    steps = [each for each in STEPS if not (retries and each[1] == "RECOVERY")]
    torture(site, client, chance, steps, at_random=26 if retries else 20, retries=retries)
