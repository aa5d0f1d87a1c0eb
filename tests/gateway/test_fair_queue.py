import json

from tests.support.waiting import wait_until


def test_a_small_study_is_not_starved_and_the_providers_concurrency_holds(site, provider):
    site.configure(local="concurrency = 2")
    provider.hold_after = 0
    site.run("submit", site.study("large", cases=40), "--max-usd", 1, "--concurrency", 64, "--detach")
    site.run("submit", site.study("small", cases=2), "--max-usd", 1, "--detach")
    wait_until(lambda: len(site.bodies("PREPARED")) == 68)
    assert len(provider.seen) == 2
    provider.release()
    for name in ("small", "large"):
        site.run("watch", name)
    places = [place for place, each in enumerate(provider.seen) if "small question" in json.dumps(each.body)]
    assert (len(places), len(provider.seen)) == (4, 84)
    assert max(places) < 32


def test_requests_keep_the_providers_distance_and_a_cancelled_one_is_never_sent(site, provider):
    site.configure(local="requests_per_minute = 120")
    site.run("submit", site.study(cases=100), "--max-usd", 1, "--concurrency", 200, "--detach")
    provider.wait_for(3)
    assert site.json("cancel", "study")["requests"] == len(provider.seen) < 200
    times = [at_ms for (at_ms,) in site.sql("SELECT entry ->> 'at_ms' FROM entries WHERE entry ->> 'type' = 'REQUEST'")]
    assert times[-1] - times[1] >= 500 * (len(times) - 2) - 250
