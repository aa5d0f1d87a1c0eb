"""Waiting, resending and ledgerd's own work are no part of an agent's time or cost.

Each wait here has a least length, so a slow machine can only widen the gap between the log's clock and the agent's.
"""

import json

import pytest

from ledgerd.gateway.delays import Delays
from tests.support.agents import ASK

ROUNDING_MS = 10
SLOW_LEDGERD = """
import time
from ledgerd.workspaces.changes import Snapshot

def slowly(work):
    return lambda *arguments: (time.sleep(0.3), work(*arguments))[1]

Snapshot.__init__, Snapshot.compare = slowly(Snapshot.__init__), slowly(Snapshot.compare)
"""


def left_out_ms(site):
    """For each attempt, how much of the time from its dispatch to its result is not its own."""
    log = [json.loads(entry) for (entry,) in site.sql("SELECT entry FROM entries ORDER BY seq")]
    began = {each["body"]["attempt"]: each["at_ms"] for each in log if each["type"] == "PREPARED"}
    results = [(each["at_ms"], each["body"]) for each in log if each["type"] == "RESULT"]
    return sorted(at - began[body["attempt"]] - body["duration_ms"] + ROUNDING_MS for at, body in results)


def test_the_workspace_and_an_agents_own_back_off_are_left_out(site, provider, sandbox):
    site.install_plugin("slow_ledgerd", SLOW_LEDGERD)
    provider.replies({"fault": "400", "times": 2, "delay_s": 0.2}, {"text": "yes"})
    agent = f"{ASK}\nwhile (answer := ask('Well?')) == 400:\n    time.sleep(0.5)\nprint(answer)"
    site.run("submit", site.agent_study(agent, program="python3"), "--max-usd", 1)
    assert min(left_out_ms(site)) >= 600
    assert sum(left_out_ms(site)) >= 2 * 600 + 2 * 700


def test_a_queue_and_a_paid_try_that_failed_are_left_out(site, provider):
    site.configure(local="concurrency = 1")
    answer = {"text": "yes", "usage": {"input_uncached": 100, "output": 10}}
    provider.replies(answer | {"fault": "cut-stream", "times": 1, "delay_s": 0.4}, answer)
    status = site.json("submit", site.study(cases=1, top="edition = 2"), "--max-usd", 1, "--concurrency", 2)
    assert (status["requests"], status["held_microusd"] > 0) == (3, True)
    assert min(left_out_ms(site)) >= 400  # One unit sent that try, and the other queued behind it.
    ratios = site.json("report", "study")["comparisons"][0]["ratios"]
    assert [(ratios[name]["control"], ratios[name]["candidate"]) for name in ("cost", "tokens")] == [
        (450, 450),
        (110, 110),
    ]


@pytest.mark.parametrize(
    ("waits", "answer_s", "own_s"),
    [
        ([(0, 10), (2, 12)], 1, 8),  # They overlap.
        ([(11, 12), (0, 10)], 1, 9),  # The later request was answered first.
        ([(0, 19)], 15, 15),  # Another request was being answered meanwhile.
    ],
)
def test_the_waits_of_parallel_requests_each_count_once(waits, answer_s, own_s):
    delays = Delays()
    for wait in waits:
        delays.note_wait(*wait)
    delays.note_answer(answer_s)
    assert delays.own_time_s(20) == own_s
