"""Studies that name a container image: on a cluster, in `probe`, and with no isolation."""

import pytest

from tests.cluster.test_dask import ASK
from tests.cluster.test_jobs import SPY, told_a_secret
from tests.support.engines import IMAGE
from tests.support.site import JUDGE_ONLY
from tests.support.tasks import study_of, task


@pytest.mark.timeout(360)
def test_only_the_workers_need_an_engine_and_a_dead_ones_containers_are_cleared(site, provider, dask, engines):
    dask.set_up(lease_s=4, top='sandbox = "absent"')
    podman = engines("podman")
    dask.machine.env |= podman.variables | {"PATH": f"{dask.machine.env['PATH']}:/usr/sbin"}
    _, first = dask.scheduler(), dask.worker("first", preload=SPY)
    files = task(
        ["[ -s /app/out ]", "[ -e /tests/key ]"], "", 'artifacts = ["/app/out"]\nverifier.environment_mode = "separate"'
    )
    files |= {"tests/key": JUDGE_ONLY, "tests/Dockerfile": f"FROM {IMAGE}\nCOPY . /tests/"}
    study, provider.hold_after = study_of(site, {"one": files}, f"{ASK} | tee out"), 0
    site.run("submit", study, "--max-usd", 1, "--cluster", "--no-check", "--detach")
    provider.wait_for(2)
    first.kill()
    first.wait()
    dask.worker("returned", preload=SPY)
    provider.release()

    assert site.json("watch", study)["units"] == {"SUCCEEDED": 2}
    assert [each.get("cause") for each in site.bodies("RESULT")] == ["worker_lost"] * 2 + [None] * 2
    assert [each["outcome"] for each in site.bodies("GRADE")] == ["pass"] * 2
    set_ups = [(each["cached"], each["image_id"]) for each in site.bodies("SETUP")]
    assert set_ups == [(cached, image) for cached in (False, True) for _, image in set_ups[:2]]
    assert (told_a_secret(dask), podman.leftovers()) == ({"SetUpJob", "GradingJob"}, [])


def test_the_probe_signs_for_nothing_to_build_the_image_and_no_isolation_is_refused(site, provider, podman):
    study = site.agent_study("echo yes", top='setup.dockerfile = "Dockerfile"')
    site.write(study, {"Dockerfile": f"FROM {IMAGE}\nRUN echo no such tool; false\n"})
    probed = site.run("probe", study, code=1)
    assert ("Signing for $0" in probed.stderr, "no such tool" in probed.stdout) == (True, True)
    said = site.run("submit", study, "--max-usd", 1, "--isolation", "none", code=2).stderr
    assert ("names a container image" in said, site.bodies("RUN"), provider.seen) == (True, [], [])


def test_a_limit_that_nothing_holds_is_named(site):
    study = site.agent_study("echo yes", host="memory_mb = 500")
    said = site.run("submit", study, "--max-usd", 1, "--isolation", "none").stderr
    assert "nothing holds an attempt to `memory_mb`" in said
