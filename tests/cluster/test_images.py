"""Studies that name a container image: on a cluster, in `probe`, and with no isolation."""

from tests.cluster.test_dask import ASK
from tests.support.engines import IMAGE
from tests.support.waiting import wait_until

GRADERS = '[graders.tests]\nplugin = "command"\ncommand = "test -f /built -a -s answer"'


def study_with_a_dockerfile(site, agent, step="touch /built"):
    study = site.agent_study(agent, graders=GRADERS, top='retries = 1\nsetup.dockerfile = "Dockerfile"')
    return site.write(study, {"Dockerfile": f"FROM {IMAGE}\nRUN {step}\n"})


def test_only_the_workers_need_an_engine_and_a_dead_ones_containers_are_cleared(site, provider, dask, engines):
    dask.set_up(lease_s=4, top='sandbox = "absent"')
    podman = engines("podman")
    dask.machine.env |= podman.variables | {"PATH": f"{dask.machine.env['PATH']}:/usr/sbin"}
    dask.machine.write(dask.machine.root, {"ledgerd/ledgerd.toml": 'sandbox = "podman"'})
    _, first = dask.scheduler(), dask.worker("first")
    broken = study_with_a_dockerfile(site, "echo yes", "echo no such tool; false")
    said = site.run("submit", broken, "--max-usd", 1, "--cluster", code=3).stderr
    assert ("On the worker first: The Dockerfile" in said, "  | no such tool" in said) == (True, True)
    assert site.bodies("RESERVE") == []

    provider.hold_after = 0
    study = study_with_a_dockerfile(site, f"{ASK} | tee answer")
    site.run("submit", study, "--max-usd", 1, "--cluster", "--new-plan", "--detach")
    provider.wait_for(2)
    first.kill()
    wait_until(lambda: first.poll() is not None)
    dask.worker("returned")
    provider.release()
    assert site.json("watch", study)["units"] == {"SUCCEEDED": 2}
    assert [each["outcome"] for each in site.bodies("GRADE")] == ["pass"] * 2
    _, built, found = site.bodies("SETUP")
    assert (built["cached"], found["cached"], found["image_id"]) == (False, True, built["image_id"])
    assert podman.leftovers() == []


def test_the_probe_signs_for_nothing_to_build_the_image_and_no_isolation_is_refused(site, provider, podman):
    study = study_with_a_dockerfile(site, "echo yes", "echo no such tool; false")
    probed = site.run("probe", study, code=1)
    assert ("Signing for $0" in probed.stderr, "no such tool" in probed.stdout) == (True, True)
    said = site.run("submit", study, "--max-usd", 1, "--isolation", "none", code=2).stderr
    assert ("names a container image" in said, site.bodies("RUN"), provider.seen) == (True, [], [])


def test_a_limit_that_nothing_holds_is_named(site):
    study = site.agent_study("echo yes", host="memory_mb = 500")
    said = site.run("submit", study, "--max-usd", 1, "--isolation", "none").stderr
    assert "nothing holds an attempt to `memory_mb`" in said
