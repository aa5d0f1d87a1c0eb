"""One `submit` through a night's weather and two kills, judged by the provider's own record."""

import json
import time
from collections import Counter

import pytest

from tests.support.agents import talker_study
from tests.support.waiting import wait_until
from tests.torture.bill import spelled

TURNS = 10


def weather(requests, outage_s):
    return [
        {"fault": "503", "after": requests // 2, "seconds": outage_s},
        {"fault": "429", "after": requests // 10, "requests": 6, "retry_after_s": 1},
        {"fault": "429", "chance": 0.002, "requests": 8, "retry_after_s": 1},
        {"fault": "529", "chance": 0.002, "requests": 8},
        {"fault": "500", "chance": 0.03},
        {"fault": "cut-stream", "chance": 0.01},
    ]


def serve(site):
    before = site.daemon_pid
    with site.home.log.open("a") as log:
        site.start("ledgerd", "serve", stdout=log, stderr=log)
    wait_until(lambda: site.daemon_pid not in (None, before))


def night(site, provider, chance, units, outage_s, cap_usd):
    requests = units * TURNS
    provider.replies({"text": "yes"}, weather=weather(requests, outage_s), seed=chance.randrange(10**6))
    serve(site)
    study = talker_study(site, cases=units // 2, turns=TURNS, filler=400, host="max_output_tokens = 1000", limit=0.1)
    began = time.monotonic()
    submit = site.start("trialctl", "submit", study, "--max-usd", cap_usd, "--concurrency", 8, "--json")
    for share in (0.3, 0.8):
        wait_until(lambda share=share: len(provider.seen) > share * requests or submit.poll() is not None, 600)
        site.kill_daemon()
        serve(site)
    stdout, stderr = submit.communicate()
    assert submit.returncode == 0, stderr
    status, report = json.loads(stdout), site.json("report", "study")
    assert (status["finished"], [arm["passed"] for arm in report["arms"].values()]) == (True, [units // 2] * 2)
    assert (len(site.bodies("AUTHORIZATION")), len(site.bodies("RUN")), site.bodies("RECOVERY")) == (1, 3, [])

    # A kill can fall between a REQUEST's commit and its sending. The log then holds it as lost, with no status.
    blobs, settled = site.blobs(), {each["request"]: each for each in site.bodies("SETTLEMENT")}
    logged = {each["request"]: spelled(json.loads(blobs[each["body_blob"]])) for each in site.bodies("REQUEST")}
    sure = Counter(body for number, body in logged.items() if "status" in settled[number])
    assert sure <= Counter(spelled(each.body) for each in provider.seen) <= Counter(logged.values())
    assert len(logged) - sure.total() <= 2 * 8
    charged, held = status["charged_microusd"], status["held_microusd"]
    assert charged <= provider.billed_microusd <= charged + held <= cap_usd * 10**6
    assert held < charged
    site.run("export", "study", "-o", "study.zip")
    assert site.json("verify", "study.zip")["ok"]
    resends = sum(arm["resends"] for arm in report["arms"].values())
    assert resends > requests * 0.02
    print(f"{time.monotonic() - began:.0f} s, {status['attempts']} attempts, {resends} resends")
    print(f"Requests: {len(logged)} logged, {len(provider.seen)} seen")
    print(f"Micro-dollars: {charged} charged, {provider.billed_microusd} billed, {held} held")


@pytest.mark.lengthy
def test_a_short_night_finishes_from_one_submit(site, provider, chance, sandbox):
    night(site, provider, chance, units=32, outage_s=2, cap_usd=5)


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_whole_night_finishes_from_one_submit(site, provider, chance, sandbox):
    night(site, provider, chance, units=300, outage_s=60, cap_usd=30)
