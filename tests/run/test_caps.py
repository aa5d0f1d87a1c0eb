import json
from collections import Counter

LONG_ANSWER = {"text": "yes " * 45, "delay_s": 0.05}


def peak_exposure(site):
    """The most that was ever charged or in flight, by plan and in all, from the log alone."""
    now, peaks, reserved = Counter(), Counter(), {}
    for (data,) in site.sql("SELECT entry FROM entries ORDER BY seq"):
        entry = json.loads(data)
        body = entry["body"]
        if entry["type"] == "REQUEST":
            change = reserved[body["plan"], body["request"]] = body["reserved_microusd"]
        elif entry["type"] == "SETTLEMENT":
            change = body["charged_microusd"] - reserved[body["plan"], body["request"]]
        else:
            continue
        for key in (body["plan"], "all"):
            now[key] += change
            peaks[key] = max(peaks[key], now[key])
    return peaks


def graded_per_arm(site, study):
    return [arm["passed"] + arm["failed"] for arm in site.json("report", study)["arms"].values()]


def test_a_cap_stops_the_run_with_balanced_arms_and_a_higher_one_resumes_it(site, provider):
    provider.replies(LONG_ANSWER)
    study = site.study(cases=20)
    status = site.json("submit", study, "--max-usd", 0.015, "--concurrency", 8, code=3)
    assert status["stop_reason"] == "spending_cap"
    assert 10_000 < status["charged_microusd"] <= peak_exposure(site)["all"] <= 15_000
    assert graded_per_arm(site, study) == [len(provider.seen) / 2] * 2
    assert site.json("submit", study, "--max-usd", 1)["requests"] == len(provider.seen) == 40


def test_a_cap_below_one_pair_sends_nothing_and_names_the_least_cap(site, provider):
    least = site.json("plan", site.study())["forecast"]["least_cap_microusd"]
    refused = site.run("submit", "study", "--max-usd", f"{(least - 1) / 1e6:.6f}", code=3)
    assert f"{least / 1e6:.6f}".rstrip("0") in refused.stderr
    assert provider.seen == []
    assert site.json("submit", "study", "--max-usd", f"{least / 1e6:.6f}", code=3)["requests"] == 2


def test_two_studies_at_once_stay_within_their_caps_and_the_monthly_ceiling(site, provider):
    site.configure(top="monthly_usd = 0.05")
    provider.replies(LONG_ANSWER)
    provider.hold_after = 0
    small = site.json("submit", site.study("small", 60), "--max-usd", 0.012, "--concurrency", 8, "--detach")
    large = site.json("submit", site.study("large", 60), "--max-usd", 0.045, "--concurrency", 8, "--detach")
    assert [each["running"] for each in site.json("list")] == [True, True]
    provider.release()
    ends = [site.json("watch", name, code=3) for name in ("small", "large")]

    peaks = peak_exposure(site)
    assert peaks[small["plan"]] <= 12_000
    assert peaks[large["plan"]] <= 45_000
    assert 45_000 < sum(each["charged_microusd"] for each in ends) <= peaks["all"] <= 50_000
    assert ends[1]["stop_reason"] == "monthly_ceiling"
    assert [len(set(graded_per_arm(site, name))) for name in ("small", "large")] == [1, 1]
    assert sum(each["requests"] for each in ends) == len(provider.seen)
    assert site.json("verify")["ok"]


def test_caps_on_attempts_and_requests_do_not_split_a_pair(site, provider):
    site.run("authorize", site.study(), "--max-usd", 1, "--max-attempts", 3)
    assert site.json("submit", "study", code=3)["stop_reason"] == "attempt_cap"
    assert len(provider.seen) == 2
    site.run("authorize", "study", "--max-usd", 1, "--max-requests", 7)
    assert site.json("submit", "study", code=3)["stop_reason"] == "request_cap"
    assert len(provider.seen) == 6
