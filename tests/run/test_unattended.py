"""A run that nobody watches: pauses, sleep, a closed terminal, and the word at its end."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from ledgerd.run.machine import fitting_concurrency
from ledgerd_contracts.images import Limits
from tests.support.agents import processes_with
from tests.support.site import CHAT
from tests.support.waiting import wait_until

# Three seconds of work in small steps, so that a pause does not do it for them.
WORK = "for step in $(seq 30); do sleep 0.1; done"


def with_deadline(work, seconds, marker):
    """A process shows `marker` only once the clock has been read: the sandbox's own command line must not match."""
    quoted, first, rest = work.replace("$", "\\$"), marker[0], marker[1:]
    return f'began=$(date +%s); sh -c "{quoted}" "{first}"{rest}; [ $(($(date +%s) - began)) -lt {seconds} ]'


def family_of(pid):
    children = [
        int(each) for task in Path(f"/proc/{pid}/task").iterdir() for each in (task / "children").read_text().split()
    ]
    found = [pid]
    for child in children:
        with suppress(OSError):
            found += family_of(child)
    return found


def pause(site, seconds):
    os.kill(site.daemon_pid, signal.SIGSTOP)
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in reversed(family_of(site.daemon_pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        time.sleep(seconds if number is signal.SIGSTOP else 0)


def test_a_pause_counts_against_neither_the_agent_nor_its_tests(site, sandbox):
    """The control is being graded, and the candidate is at work. The tests have a deadline of their own."""
    marker = f"grading-{site.root.name}"
    tests = with_deadline(WORK, 10, marker)
    graders = f"[graders.tests]\nplugin = \"command\"\ncommand = ['sh', '-c', '{tests}']\ntimeout_s = 10"
    arms = '[arms.control]\n[arms.candidate]\nprompt_template = "slowly {{prompt}}"'
    script = f"if grep -q slowly; then {WORK}; fi; echo yes"
    study = site.agent_study(script, host="timeout_s = 10\nidle_timeout_s = 10", arms=arms, graders=graders)
    site.run("submit", study, "--max-usd", 1, "--detach", "--concurrency", 2)
    wait_until(lambda: processes_with(marker))
    pause(site, 11)
    site.run("watch", "study")
    units = site.json("report", "study")["unit_results"]
    assert [(each["outcome"], each["duration_ms"] < 10_000) for each in units] == [("pass", True)] * 2


def test_a_pause_does_not_lose_an_answer_on_its_way(site, provider):
    provider.hold_after = 0
    site.run("submit", site.study(cases=1, host=f"{CHAT}\ntimeout_s = 4"), "--max-usd", 1, "--detach")
    provider.wait_for(2)
    pause(site, 5)
    provider.release()
    assert site.json("watch", "study")["units"] == {"SUCCEEDED": 2}


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "150000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu.max": "max 100000", "memory.max": str(2**29)}, 1),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 8),
    ],
)
def test_default_concurrency_keeps_within_a_containers_share(site, monkeypatch, files, most):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "sysconf", lambda _: 2**20)
    assert fitting_concurrency(site.write(site.root / "cgroup", files)) == most
    assert fitting_concurrency(site.root / "cgroup", engine=Limits(memory_mb=1900, cpus=4)) == 1


def test_only_a_run_of_programs_with_no_number_given_is_fitted_to_the_machine(site, sandbox):
    site.run("submit", site.study("chat", cases=1), "--max-usd", 1)
    site.run("submit", site.agent_study("echo yes"), "--max-usd", 1)
    site.run("submit", site.agent_study("echo yes", top="round = 2"), "--max-usd", 1, "--concurrency", 19)
    assert [each["concurrency"] for each in site.bodies("RUN")] == [4, fitting_concurrency(), 19]


def with_inhibitor(site, script):
    (site.write(site.root / "bin", {"systemd-inhibit": f"#!/bin/sh\n{script}"}) / "systemd-inhibit").chmod(0o755)
    site.env["PATH"] = f"{site.root}/bin:{site.env['PATH']}"


@pytest.mark.parametrize("end", ["finished", "killed"])
def test_the_machine_is_kept_awake_for_just_as_long_as_the_run_lasts(site, provider, end):
    with_inhibitor(site, f'echo $$ "$1" "$LOCAL_KEY" > {site.root}/held; shift 3; exec "$@"')
    provider.hold_after = 0
    assert "awake" not in site.run("submit", site.study(), "--max-usd", 1, "--detach").stderr
    pid, what = (site.root / "held").read_text().split()
    command_line = Path(f"/proc/{pid}/cmdline")
    assert (what, bool(command_line.read_bytes())) == ("--what=idle:sleep", True)
    site.kill_daemon() if end == "killed" else provider.release()

    def is_released():
        with suppress(OSError):
            return not command_line.read_bytes()
        return True

    wait_until(is_released)


def test_a_machine_that_cannot_be_kept_awake_is_warned_of_first(site, provider):
    with_inhibitor(site, "exit 1")
    provider.hold_after = 0
    assert "cannot keep this machine awake" in site.run("submit", site.study(), "--max-usd", 1, "--detach").stderr


def test_a_run_goes_on_when_its_terminal_is_closed_and_shows_the_time_left(site, provider):
    provider.replies({"text": "yes", "delay_s": 0.3})
    provider.hold_after = 4
    client = site.start("trialctl", "submit", site.study(cases=10), "--max-usd", 1, start_new_session=True)
    provider.wait_for(8)
    os.killpg(client.pid, signal.SIGHUP)
    client.communicate()
    assert "s left" in site.run("status", "study").stdout
    provider.release()
    assert site.json("watch", "study")["finished"]


def test_on_finish_is_told_the_headline_as_text_and_no_key(site, provider):
    told = site.root / "told"
    command = f'(cat; echo "$1"; echo "$LEDGERD_HEADLINE"; echo "$LEDGERD_FINISHED$LOCAL_KEY $LEDGERD_NEXT") >> {told}'
    site.configure(top=f"on_finish = '{command}'")
    provider.replies({"fault": "no-credit"})
    site.run("submit", study := site.study(), "--max-usd", 1, code=3)
    wait_until(
        lambda: told.exists() and "\nfalse The provider says that the account has no credit." in told.read_text()
    )
    provider.replies({"text": "yes"})
    headline = site.run("submit", study).stdout.splitlines()[0]
    wait_until(lambda: told.read_text().splitlines()[-4:] == [headline, headline, headline, "true "])


@pytest.mark.parametrize(
    ("command", "said"),
    [('["no-such-program"]', "`no-such-program`"), ('"no-such hi"', "`no-such`"), ("'echo \"open'", "its quotes")],
)
def test_an_on_finish_that_cannot_work_is_named_before_the_run_and_stops_nothing(site, command, said):
    site.configure(top=f"on_finish = {command}")
    assert said in site.run("submit", site.study(cases=1), "--max-usd", 1).stderr
    assert "on_finish_broken" in [each["code"] for each in site.json("doctor")]
    wait_until(lambda: site.logged("on_finish failed"))


def test_an_agent_whose_own_deadline_passes_in_a_pause_is_retried_and_not_blamed(site, sandbox):
    marker = f"working-{site.root.name}"
    script = with_deadline("sleep 1; sleep 0.5", 5, marker) + " && echo yes"
    site.run("submit", site.agent_study(script, top="retries = 1"), "--max-usd", 1, "--detach", "--concurrency", 1)
    wait_until(lambda: processes_with(marker))
    pause(site, 5)
    assert "retried after: 1 paused" in site.run("watch", "study").stdout
