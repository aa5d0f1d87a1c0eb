"""A plan with `retries` gets through a provider's trouble and restarts by itself, and only as far as was signed."""

import json
import signal
import time

import pytest

from tests.support.agents import ASK, talker_study
from tests.support.site import CHAT, GRADERS
from tests.support.waiting import wait_until

EDITION_2 = "edition = 2"
APIS = {
    "chat-completions": CHAT,
    "responses": f'{CHAT}\napi = "responses"',
    "messages": CHAT.replace('"local"', '"local-anthropic"'),
}
PAID = ("500", "502", "cut-stream", "stream-overloaded", "stream-rate-limit", "malformed")
FREE = ("429", "503", "529")
JUDGE = f'{GRADERS}\n[graders.kind]\nplugin = "judge"\nmodel = "my-model"\nrubric = "Is it kind?"'
AS_JUDGE = {"if_instructions": "Is it kind?", "text": '{"reason": "It is.", "verdict": "pass"}'}


def submit(site, study, *more, code=0):
    return site.json("submit", study, "--max-usd", 9, *more, code=code)


@pytest.mark.parametrize("api", APIS)
def test_each_passing_fault_is_resent_inside_its_attempt_and_counted_by_arm(site, provider, api):
    faults = [*PAID, *FREE]
    rules = [
        {"if_prompt": f"question {number}?", "if_instructions": "brief", "fault": fault, "times": 1}
        for number, fault in enumerate(faults)
    ]
    provider.replies(*rules, {"text": "yes"})
    status = submit(site, site.study(cases=len(faults), top=EDITION_2, host=APIS[api]), "--concurrency", 18)
    assert (status["units"], status["attempts"]) == ({"SUCCEEDED": 18}, 18)
    requests = {each["request"]: each for each in site.bodies("REQUEST")}
    resends = [each for each in requests.values() if "resend_of" in each]
    assert len(resends) == len(faults) == len(provider.seen) - 18
    assert all(requests[each["resend_of"]]["body_blob"] == each["body_blob"] for each in resends)
    report = site.json("report", "study")
    counts = {name: (arm["passed"], arm["resends"], arm["unknown_charges"]) for name, arm in report["arms"].items()}
    assert counts == {"control": (9, 0, 0), "candidate": (9, len(faults), len(PAID))}
    assert report["comparisons"][0]["ratios"]["cost"]["complete"]
    assert "candidate: 9 requests sent again, and 6 unknown charges of at most $" in site.run("report", "study").stdout
    assert site.json("verify")["ok"]


@pytest.mark.parametrize("top", ["", "edition = 2\nretries = 0", "edition = 2\nstrict = true"])
def test_without_retries_nothing_that_may_be_billed_is_sent_again(site, provider, top):
    provider.replies({"fault": "500", "times": 1}, {"text": "yes"})
    status = submit(site, site.study(cases=1, top=top), "--concurrency", 1, code=3)
    assert (status["units"]["FAILED_KNOWN"], status["units_needing_a_person"]) == (1, 1)
    assert len({json.dumps(each.body) for each in provider.seen}) == len(provider.seen)


def test_a_strict_study_cannot_have_retries(site):
    assert "can have no `retries`" in site.run("plan", site.study(top="strict = true\nretries = 1"), code=2).stderr


def test_an_outage_is_waited_out_by_one_request_at_a_time_and_the_agent_is_not_timed(site, provider, sandbox):
    """It lasts longer than the agent's `timeout_s`, and than its connection would stay silent."""
    provider.replies({"text": "yes"}, weather=[{"fault": "503", "after": 4, "seconds": 9}])
    study = talker_study(site, cases=2, host="timeout_s = 8\nidle_timeout_s = 8")
    result = site.run("submit", study, "--max-usd", 9, "--concurrency", 4)
    assert "waiting for local, which has failed for" in result.stderr
    report = site.json("report", "study")
    assert [each["outcome"] for each in report["unit_results"]] == ["pass"] * 4
    assert len(provider.seen) - 12 < 25
    assert max(each["duration_ms"] for each in report["unit_results"]) < 8000
    assert (report["held_microusd"], len(site.bodies("PREPARED"))) == (0, 4)


def test_an_outage_that_outlasts_the_wait_stops_the_run_and_the_same_command_goes_on(site, provider):
    site.configure(local="outage_s = 1")
    provider.replies({"fault": "503"})
    result = site.run("submit", study := site.study(top=EDITION_2), "--max-usd", 9, code=3)
    assert "failing for longer than a run waits" in result.stderr
    assert "HTTP 503" in result.stderr
    assert site.json("status", "study")["units"] == {"REFUSED": 12}
    provider.replies({"text": "yes"})
    assert submit(site, study)["finished"]
    assert site.json("report", "study")["arms"]["control"]["retried"] == 0


def test_rate_limits_are_honoured_and_lower_concurrency_for_a_while(site, provider):
    arrivals, in_flight = [], []

    async def pause(rule):
        arrivals.append((time.monotonic(), len(in_flight) + 1))
        in_flight.append(rule)
        await type(provider).pause(provider, rule)
        in_flight.pop()

    provider.pause = pause
    provider.replies(
        {"text": "yes", "delay_s": 0.1}, weather=[{"fault": "429", "after": 8, "requests": 8, "retry_after_s": 2}]
    )
    assert submit(site, site.study(cases=50, top=EDITION_2), "--concurrency", 8)["attempts"] == 100
    gap = next(
        index for index in range(1, len(arrivals)) if arrivals[index][0] - arrivals[index - 1][0] > 1.5 and index > 8
    )
    assert max(at_once for _, at_once in arrivals[gap : gap + 4]) <= 4
    assert max(at_once for _, at_once in arrivals[gap + 30 :]) >= 6


def test_a_unit_gets_new_attempts_only_as_a_last_resort_and_only_so_many(site, provider):
    provider.replies(
        {"if_prompt": "question 0?", "if_instructions": "brief", "fault": "400", "times": 2},
        {"if_prompt": "question 1?", "if_instructions": "brief", "fault": "400"},
        {"text": "yes"},
    )
    status = submit(site, study := site.study(cases=3, top=EDITION_2), code=3)
    units = {each["unit"]: each for each in site.json("report", "study")["unit_results"]}
    found = [(units[f"c{case}/candidate/1"]["outcome"], units[f"c{case}/candidate/1"]["attempts"]) for case in range(3)]
    assert (found, status["units_needing_a_person"]) == ([("pass", 3), ("missing", 3), ("pass", 1)], 1)
    sent = len(provider.seen)
    submit(site, study, code=3)
    assert len(provider.seen) == sent
    assert site.json("verify")["ok"]


def test_an_agent_that_crashes_is_not_retried_and_does_not_read_as_always_passing(site, sandbox):
    script = "grep -q 'crash.*question [123]' && exit 1; echo yes"
    host = 'plugin = "command"\ncommand = "sh agent"\nprovider = "local"\nmodel = "my-model"\nmax_usd_per_attempt = 1'
    arms = '[arms.control]\n[arms.candidate]\nprompt_template = "crash {{prompt}}"'
    study = site.study(cases=4, top=f'{EDITION_2}\nfiles.agent = "agent"', host=host, arms=arms)
    shown = site.run("submit", site.write(study, {"agent": script}), "--max-usd", 9, code=3).stdout
    assert "100% of 1, with 3 missing" in shown
    assert "candidate, missing because of the agent: 3" in shown
    assert "The agent crashed in 3 of 4 units in candidate" in shown.splitlines()[0]
    assert len(site.bodies("PREPARED")) == 8


def test_resends_that_may_be_billed_stop_at_the_cap(site, provider):
    provider.replies({"fault": "500"})
    status = site.json("submit", site.study(cases=1, top=EDITION_2), "--max-usd", 0.01, code=3)
    assert (status["stop_reason"], set(site.causes().values())) == ("spending_cap", {"cap_reached"})
    assert 8000 < sum(each["reserved_microusd"] for each in site.bodies("REQUEST")) == status["held_microusd"] <= 10_000


def test_errors_that_the_provider_does_not_bill_hold_nothing(site, provider):
    site.configure(local="free_errors = true")
    provider.replies(*({"fault": each, "times": 1} for each in ("500", "stream-overloaded")), {"text": "yes"})
    assert submit(site, site.study(cases=1, top=EDITION_2))["held_microusd"] == 0
    provider.replies(*({"fault": each, "times": 1} for each in ("502", "cut-stream")), {"text": "yes"})
    submit(site, site.study("other", cases=1, top=EDITION_2))
    assert sum(arm["unknown_charges"] for arm in site.json("report", "other")["arms"].values()) == 2
    assert site.json("verify")["ok"]


def test_a_judges_request_is_resent_too_also_after_a_crash(site, provider):
    provider.replies(AS_JUDGE | {"fault": "cut-stream", "times": 1}, AS_JUDGE, {"text": "yes"})
    provider.hold_after = 2
    waiting = site.start(
        "trialctl", "submit", site.study(cases=1, top=EDITION_2, graders=JUDGE), "--max-usd", 9, "--concurrency", 1
    )
    provider.wait_for(3)
    site.kill_daemon()
    provider.release()
    assert waiting.wait() == 0, waiting.communicate()
    assert [(each["attempts"], each["outcome"]) for each in site.json("report", "study")["unit_results"]] == [
        (1, "pass")
    ] * 2
    assert site.json("verify")["ok"]


def test_one_submit_outlasts_a_daemon_that_it_started_and_that_is_killed(site, provider):
    provider.hold_after = 3
    waiting = site.start("trialctl", "submit", site.study(top=EDITION_2), "--max-usd", 9)
    provider.wait_for(7)
    site.kill_daemon()
    provider.release()
    stdout, stderr = waiting.communicate()
    assert (waiting.returncode, "Starting it again" in stderr) == (0, True), stderr
    assert "retried after: 2 daemon_died" in stdout
    assert len(provider.seen) == 12 + 4


@pytest.mark.parametrize("how", ["cancel", "revoke", "stop"])
def test_a_restart_does_not_resume_what_a_person_ended(site, provider, how):
    provider.hold_after = 0
    site.run("submit", site.study(top=EDITION_2), "--max-usd", 9, "--detach")
    provider.wait_for(4)
    ending = site.start("ledgerd", "stop") if how == "stop" else site.start("trialctl", how, "study")
    wait_until(lambda: site.bodies("HALT") or site.bodies("REVOCATION"))
    site.kill_daemon(signal.SIGKILL)
    ending.kill()
    provider.release()
    assert not site.json("status", "study")["running"]
    assert (len(provider.seen), len(site.bodies("RUN"))) == (4, 1)


def test_a_daemon_that_is_asked_to_stop_does_not_wait_for_an_outage(site, provider):
    provider.replies({"fault": "503"})
    site.run("submit", site.study(top=EDITION_2), "--max-usd", 9, "--detach")
    wait_until(lambda: "has failed for" in site.json("status", "study")["waiting"])
    site.run("stop", program="ledgerd")
    provider.replies({"text": "yes"})
    site.start("ledgerd", "serve")
    wait_until(lambda: len(site.bodies("GRADE")) == 12)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_an_agent_that_gives_up_on_a_request_that_is_being_resent_is_not_blamed(site, provider, sandbox, exit_code):
    provider.replies({"fault": "cut-stream"})
    script = f"{ASK}\nimport threading\nthreading.Thread(target=ask, args=['hi']).start()\ntime.sleep(1)"
    study = site.agent_study(
        f"{script}\nprint('no', flush=True)\nos._exit({exit_code})", top="retries = 1", program="python3"
    )
    site.run("submit", study, "--max-usd", 1, code=3)
    arms = site.json("report", "study")["arms"].values()
    assert [(arm["retried"], arm["missing_by_party"]) for arm in arms] == [(1, {"provider": 1})] * 2


def test_one_case_that_always_fails_is_no_outage_and_leaves_the_others_their_money(site, provider):
    """Its pair takes both slots, and each of its tries holds a thirtieth of the cap."""
    study = site.study(cases=6, top=EDITION_2, host=CHAT.replace("= 50", "= 20000"))
    site.run("freeze", study)
    first = site.json("show", study)[0]["unit"].partition("/")[0]
    provider.replies({"if_prompt": f"question {first[1:]}?", "fault": "cut-stream"}, {"text": "yes"})
    status = submit(site, study, "--concurrency", 2, code=3)
    assert (status["stop_reason"], status["units"]) == (None, {"SUCCEEDED": 10, "RESULT_UNKNOWN": 2})
    assert status["held_microusd"] < 6_000_000
