import json
import os
import signal
from collections import Counter

from tests.support.waiting import wait_until


def times_seen(provider):
    return Counter(json.dumps(each.body["messages"]) for each in provider.seen)


def test_after_kill_9_no_unit_is_sent_twice_until_a_person_signs_for_it(site, provider):
    study = site.study(cases=20)
    provider.hold_after = 10
    site.run("submit", study, "--max-usd", 1, "--concurrency", 8, "--detach")
    provider.wait_for(18)
    site.kill_daemon()
    provider.release()

    status = site.json("status", study)
    assert status["units"] == {"PENDING": 22, "SUCCEEDED": 10, "RESULT_UNKNOWN": 8}
    assert (status["running"], len(provider.seen)) == (False, 18)
    lost = {each["request"] for each in site.bodies("SETTLEMENT") if each["ending"] == "lost"}
    requests = site.bodies("REQUEST")
    assert status["held_microusd"] == sum(each["reserved_microusd"] for each in requests if each["request"] in lost)
    logged = [json.loads(site.blob(each["body_blob"])) for each in requests]
    assert all(each.body in logged for each in provider.seen)

    assert site.json("submit", study, code=3)["units"] == {"SUCCEEDED": 32, "RESULT_UNKNOWN": 8}
    assert Counter(times_seen(provider).values()) == {1: 40}

    assert len(site.json("recover", study)) == 8
    assert "--reason" in site.run("recover", study, "--retry", code=2).stderr
    finished = site.json("recover", study, "--retry", "--reason", "power cut")
    assert (finished["units"], finished["held_microusd"]) == ({"SUCCEEDED": 40}, status["held_microusd"])
    assert Counter(times_seen(provider).values()) == {1: 32, 2: 8}
    assert sum(arm["retried"] for arm in site.json("report", study)["arms"].values()) == 8
    assert site.json("verify")["ok"]


def test_kills_at_any_moment_lose_no_request_and_retry_finishes_the_study(site, provider):
    study = site.study(cases=150)
    site.run("authorize", study, "--max-usd", 5)
    provider.replies({"text": "yes", "delay_s": 0.02})
    for _ in range(4):
        client = site.start("trialctl", "submit", study, "--concurrency", 8)
        provider.wait_for(len(provider.seen) + 25)
        site.kill_daemon()
        assert "may have been billed" in client.communicate()[1]
        assert client.returncode == 4
    assert set(times_seen(provider).values()) == {1}

    unknown = site.json("status", study)["units"].get("RESULT_UNKNOWN", 0)
    assert site.json("recover", study, "--retry", "--reason", "killed")["units"] == {"SUCCEEDED": 300}
    logged = Counter(
        json.dumps(json.loads(site.blob(each["body_blob"]))["messages"]) for each in site.bodies("REQUEST")
    )
    assert times_seen(provider) <= logged
    assert logged.total() <= 300 + unknown
    assert site.json("verify")["ok"]


def test_a_reservation_that_never_started_goes_on_after_a_crash(site, provider):
    provider.hold_after = 0
    site.run("submit", site.study(cases=1), "--max-usd", 1, "--concurrency", 1, "--detach")
    provider.wait_for(1)
    site.kill_daemon()
    provider.release()
    assert site.json("status", "study")["units"] == {"RESERVED": 1, "RESULT_UNKNOWN": 1}
    resumed = site.json("submit", "study", code=3)
    assert (resumed["units"], resumed["attempts"]) == ({"SUCCEEDED": 1, "RESULT_UNKNOWN": 1}, 2)


def test_sigterm_lets_attempts_in_flight_finish(site, provider):
    provider.hold_after = 0
    site.run("submit", site.study(), "--max-usd", 1, "--detach")
    provider.wait_for(4)
    os.kill(site.daemon_pid, signal.SIGTERM)
    wait_until(lambda: site.bodies("HALT"))
    provider.release()
    wait_until(lambda: site.daemon_pid is None)
    assert site.json("status", "study")["units"] == {"SUCCEEDED": 4, "REFUSED": 8}
    assert site.json("submit", "study")["requests"] == len(provider.seen) == 12


def test_a_run_outlives_its_client(site, provider):
    provider.hold_after = 0
    client = site.start("trialctl", "submit", site.study(), "--max-usd", 1, start_new_session=True)
    provider.wait_for(4)
    os.killpg(client.pid, signal.SIGKILL)
    client.communicate()
    provider.release()
    assert site.json("watch", "study")["units"] == {"SUCCEEDED": 12}


def test_cancel_stops_the_running_plan_even_after_the_folder_was_frozen_again(site, provider):
    provider.hold_after = 0
    running = site.json("submit", site.study(), "--max-usd", 1, "--detach")["plan"]
    provider.wait_for(4)
    site.run("freeze", site.study(cases=7))
    client = site.start("trialctl", "cancel", site.root / "study")
    wait_until(lambda: site.bodies("HALT"))
    provider.release()
    client.communicate()
    assert site.json("status", running)["units"] == {"SUCCEEDED": 4, "REFUSED": 8}


def test_abandoned_units_stay_missing_and_graded_ones_never_run_again(site, provider):
    provider.replies({"if_prompt": "question 0", "fault": "cut-stream"}, {"text": "yes"})
    site.run("submit", site.study(), "--max-usd", 1, code=3)
    site.run("recover", "study", "--retry", "--unit", "c1/control/1", "--reason", "disliked it", code=3)
    site.run("recover", "study", "--abandon", "--unit", "c0/control/1", "--reason", "not worth it")
    provider.replies({"text": "yes"})
    assert site.json("recover", "study", "--retry", "--reason", "it is back")["finished"]
    arms = site.json("report", "study")["arms"]
    assert (arms["control"]["missing_causes"], arms["candidate"]["missing"]) == ({"answer_lost": 1}, 0)
    assert len(provider.seen) == 13


def test_the_headline_says_when_retries_made_the_verdict(site, provider):
    provider.replies(
        {"if_instructions": "brief", "fault": "500", "times": 2}, {"if_instructions": "brief", "text": "yes"}
    )
    site.run("submit", site.study(cases=7), "--max-usd", 1, code=3)
    headline = site.run("recover", "study", "--retry", "--reason", "outage").stdout
    assert "candidate is BETTER" in headline
    assert "With retried units counted as missing, candidate would be INCONCLUSIVE" in headline
