import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.site import CHAT
from tests.support.tools import program
from tests.support.waiting import wait_until
from tests.torture.bill import require_each_once, require_honest_log

DAY_S = 86_400


class Machine:
    def __init__(self, site, library):
        self.site, self.folder = site, site.root / "faults"
        self.folder.mkdir()
        self.env = site.env | {"LD_PRELOAD": str(library), "FAULTS": str(self.folder)}

    def serve(self):
        usual, self.site.env = self.site.env, self.env
        self.site.home.socket.unlink(missing_ok=True)
        daemon = self.site.start("ledgerd", "serve")
        self.site.env = usual
        wait_until(lambda: self.site.home.socket.exists() or daemon.poll() is not None)
        return daemon

    def set(self, fault, value):
        (self.folder / "next").symlink_to(str(value))
        (self.folder / "next").replace(self.folder / fault)


@pytest.fixture
def machine(site):
    library = site.root / "machine.so"
    subprocess.run(
        [program("cc", "gcc"), "-shared", "-fPIC", "-o", library, Path(__file__).with_name("machine.c"), "-ldl"],
        check=True,
    )
    return Machine(site, library)


@pytest.mark.parametrize("fault", ["full", "fsync"])
def test_a_disk_that_fails_stops_all_spending_and_loses_nothing(site, provider, machine, fault):
    daemon, provider.hold_after = machine.serve(), 6
    following = site.start("trialctl", "submit", site.study(cases=20), "--max-usd", 1)
    provider.wait_for(10)
    wait_until(lambda: len(site.bodies("GRADE")) == 6)
    machine.set(fault, 1)
    provider.release()
    assert "may have been billed" in following.communicate()[1]
    assert "disk" in daemon.communicate()[1]
    assert len(provider.seen) == 10

    again = machine.serve()
    said = again.communicate()[1]
    assert (again.returncode != 0, "disk" in said, "restore" in said, "Traceback" in said) == (True, True, False, False)
    usual, site.env = site.env, machine.env
    machine.set("fsync", 0)
    machine.set("full", 1)
    assert site.json("list", code=4)["error"]["code"] == "disk_failed"
    site.env = usual

    units = site.json("recover", "study", "--abandon", "--reason", "disk")["units"]
    assert units["SUCCEEDED"] >= 6
    assert site.json("submit", "study")["finished"]
    require_each_once(site)


def test_a_clock_that_jumps_forward_expires_the_authorization_and_going_back_does_not_revive_it(
    site, provider, machine
):
    machine.serve()
    provider.hold_after = 0
    site.run("submit", site.study(), "--max-usd", 1, "--detach")
    provider.wait_for(4)
    machine.set("clock", 40 * DAY_S)
    provider.release()
    status = site.json("watch", "study", code=3)
    assert (status["stop_reason"], status["units"]) == ("authorization_expired", {"SUCCEEDED": 4, "REFUSED": 8})
    machine.set("clock", 0)
    assert site.json("submit", "study", code=3)["error"]["code"] == "authorization_expired"
    assert site.json("submit", "study", "--max-usd", 1)["units"] == {"SUCCEEDED": 12}
    require_each_once(site)


def test_a_clock_that_jumps_back_loses_no_answer_and_times_nothing_out(site, provider, machine):
    machine.serve()
    provider.hold_after = 0
    site.run("submit", site.study(), "--max-usd", 1, "--detach")
    provider.wait_for(4)
    machine.set("clock", -40 * DAY_S)
    provider.release()
    status = site.json("watch", "study", code=3)
    assert (status["stop_reason"], status["units"]["SUCCEEDED"]) == ("authorization_not_yet_valid", 4)
    spans = site.evidence(site.json("show", "study")[0]["unit"])["spans"]
    assert [each for each in spans if each["endedAt"] < each["startedAt"]] == []
    machine.set("clock", 0)
    assert site.json("submit", "study")["units"] == {"SUCCEEDED": 12}
    assert all(0 <= each["duration_ms"] < 1000 * DAY_S for each in site.bodies("RESULT"))
    require_each_once(site)


def test_of_daemons_started_at_once_after_a_crash_one_recovers(site, provider):
    provider.hold_after = 2
    site.run("submit", site.study(), "--max-usd", 1, "--detach")
    provider.wait_for(6)
    site.kill_daemon()
    provider.release()
    daemons = [site.start("ledgerd", "serve") for _ in range(4)]
    wait_until(lambda: [each.poll() for each in daemons].count(3) == 3)
    assert site.json("submit", "study", code=3)["units"] == {"SUCCEEDED": 8, "RESULT_UNKNOWN": 4}
    assert [each["reason"] for each in site.bodies("HALT")] == ["daemon_died"]
    require_each_once(site)


def test_a_provider_that_stalls_cuts_and_lies_never_takes_more_than_the_log_admits(site, provider, chance):
    site.configure(local="timeout_s = 1")
    faults = ["cut-stream", "malformed", "wrong-model", "no-usage", "500", "429"]
    mischief = [{"delay_s": 30}, *({"fault": each} for each in faults), {}, {}, {}] * 2
    chance.shuffle(mischief)
    provider.replies(*({"if_prompt": f"question {number}?"} | rule for number, rule in enumerate(mischief)))
    site.run("authorize", site.study(cases=len(mischief), host=f"{CHAT}\nstream = true"), "--max-usd", 1)
    while (status := site.json("submit", "study", "--concurrency", 8, code=3))["units_waiting"]:
        assert status["stop_reason"] in ("unknown_streak", "capacity_streak", "wrong_model")
    assert status["units"] == {"SUCCEEDED": 16, "FAILED_KNOWN": 16, "RESULT_UNKNOWN": 8}
    assert status["charged_microusd"] < provider.billed_microusd <= status["charged_microusd"] + status["held_microusd"]
    require_honest_log(site, may_resend=True)


def test_clients_that_vanish_in_mid_upload_leave_nothing_and_block_nobody(site):
    head = site.run("checkpoint").stdout
    for size in (1000, 50_000_000, 50_000_000, 50_000_000):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(site.home.socket_address)
            connection.sendall(b"POST /v1/plans HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % size + b"{" * 500)
    assert (site.run("checkpoint").stdout, site.sql("SELECT count(*) FROM blobs")) == (head, [(0,)])
    study = site.study(cases=1)
    (study / "cases.csv").write_text(
        "prompt,expected,notes\n" + "".join(f"{n}?,yes,{'x' * 10**5}\n" for n in range(90))
    )
    assert site.json("freeze", study)["frozen"]
    assert "Traceback" not in site.home.log.read_text()
