"""Whose fault it is when a task's verifier gives no full reward."""

import pytest

from ledgerd_contracts import Case, Evidence, JobResult, Line, Output
from ledgerd_contracts.network import Contact
from ledgerd_plugins.graders.harbor import verified

REFUSED = (Contact("tools.invalid", "refused", detail="the policy"),)
NO_UVX = "/tests/test.sh: line 9: uvx: command not found"
FAILED = "==== 1 failed, 2 passed in 0.03s ===="
ZERO = {"reward.txt": b"0\n"}


class Verifier:
    def __init__(self, said, untouched, *facts):
        self.said, self.facts = {False: said, True: untouched}, facts

    def run_job(self, job):
        code, rewards, network = self.facts
        return JobResult(Output([Line(self.said[job.untouched].encode())], "", code), rewards, {}, network)


@pytest.mark.parametrize(
    ("said", "untouched", "code", "rewards", "network", "outcome"),
    [
        ("", "", 1, {"reward.txt": b"1"}, REFUSED, "pass"),
        ("", "", 0, {"reward.txt": b"1", "reward.json": b'{"a": 1, "b": 0.5}'}, (), "fail"),
        (NO_UVX, "", 0, ZERO, REFUSED, "error"),
        ("error: Failed to fetch: the index", "", 0, ZERO, (Contact("tools.invalid", "reached"),), "error"),
        (f"curl: (56) refused\n{FAILED}", "", 0, ZERO, REFUSED, "fail"),
        (NO_UVX, NO_UVX, 0, ZERO, (), "error"),
        (NO_UVX, FAILED, 0, ZERO, (), "fail"),
        ("/tests/test.sh: line 2: mytool: command not found",) * 2 + (0, ZERO, (), "fail"),
        (FAILED, "", 1, {}, (), "fail"),
        ("", "", 0, {}, (), "error"),
        ("", "", None, {"reward.txt": b"1"}, (), "fail"),
    ],
)
def test_only_the_agents_own_doing_is_a_failure(said, untouched, code, rewards, network, outcome):
    bench = Verifier(said, untouched, code, rewards, network)
    assert verified(Case("a", {"prompt": "Write mytool."}), Evidence(), bench, None).outcome == outcome
