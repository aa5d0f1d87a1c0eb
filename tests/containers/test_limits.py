"""An agent that eats memory, disk or processes fails alone."""

import json

import pytest

from ledgerd.environments.inside import usage
from tests.support.engines import EATERS, IMAGE

pytestmark = pytest.mark.usefixtures("sandbox")

LIMITS = "memory_mb = 100\ndisk_mb = 40\nprocesses = 60\ncpus = 1"
# As rootless Podman does with the first version of cgroups.
IGNORING = """#!/bin/sh
for each; do shift; case $each in --memory* | --pids-limit* | --cpus*) ;; *) set -- "$@" "$each" ;; esac; done
exec podman "$@"
"""


def eating_study(site, top=""):
    """In each case the candidate eats, while its control works beside it."""
    arms = '[arms.control]\n[arms.candidate]\nfiles.hungry = "hungry"'
    agent = "if [ -e hungry ]; then sh eat; else sleep 1; nproc; fi; echo yes"
    study = site.write(site.agent_study(agent, LIMITS, arms, top=top), {"hungry": ""})
    for name, script in EATERS.items():
        files = {"task.md": "Eat.", "case.toml": 'expected = "yes"', "workspace/eat": script}
        site.write(study / "cases" / name, files)
    return site.write(study, {"cases/one/workspace/eat": "true"})


def assert_each_failed_alone(site):
    results = {each["unit"]: (each["outcome"], each["cause"]) for each in site.json("report", "study")["unit_results"]}
    failed = {unit: result for unit, result in results.items() if result != ("pass", None)}
    assert (len(results), failed) == (8, {f"{name}/candidate/1": ("fail", "resource_limit") for name in EATERS})
    for name, used in (("memory_mb", "100 MB of memory"), ("disk_mb", "40 MB of disk"), ("processes", "60 processes")):
        assert f"it used more than {used}" in site.evidence(f"{name}/candidate/1")["failure"]["detail"]


@pytest.mark.parametrize("kind", ["bubblewrap", "remote"])
def test_at_the_studys_limit_it_is_the_agents_failure(site, engines, kind):
    engine = engines(kind).serve(site) if kind != "bubblewrap" else None
    study = eating_study(site, f'[setup]\nimage = "{IMAGE}"' if engine else "")
    said = site.run("submit", study, "--max-usd", 1, "--concurrency", 8)
    assert_each_failed_alone(site)
    findings = json.loads(site.blob(site.bodies("PROBE")[0]["report_blob"]))
    how = {each["name"]: each["detail"] for each in findings}["memory_mb"]
    assert how == ("100, held by the kernel" if engine else "100, watched by ledgerd")
    assert "ignores" not in said.stderr
    assert site.json("verify")["ok"]


def test_where_the_engine_ignores_limits_the_probe_says_so_and_ledgerd_watches_instead(site, podman):
    (site.write(site.root, {"ignoring": IGNORING}) / "ignoring").chmod(0o755)
    site.configure(f'sandbox = "podman"\nprograms.podman = "{site.root}/ignoring"')
    said = site.run("submit", eating_study(site, f'[setup]\nimage = "{IMAGE}"'), "--max-usd", 1, "--concurrency", 8)
    assert "the engine ignores `memory_mb`, `cpus`, `processes`." in said.stderr
    assert_each_failed_alone(site)
    assert site.evidence()["final_text"] == "1\nyes"


def test_at_our_default_the_unit_is_missing_and_so_is_a_grade(site):
    site.install_plugin("small", "import ledgerd.environments.limits\nledgerd.environments.limits.PROCESSES = 50")
    arms = '[arms.control]\n[arms.candidate]\nfiles.hungry = "hungry"'
    graders = f'[graders.tests]\nplugin = "command"\ncommand = "{EATERS["processes"]}"'
    study = site.agent_study(
        f"[ -e hungry ] && {{ {EATERS['processes']}; }}; echo yes", "", arms, graders, "retries = 2"
    )
    site.run("submit", site.write(study, {"hungry": ""}), "--max-usd", 1, code=3)
    assert [each["outcome"] for each in site.json("report", "study")["unit_results"]] == ["missing"] * 2
    assert site.causes() == {"one/control/1": None, "one/candidate/1": "default_limit"}
    assert "Set `processes` under [host]" in site.evidence("one/candidate/1")["failure"]["detail"]
    assert b"ledgerd's default" in site.blob(site.bodies("GRADE")[0]["reason_blob"])
    assert len(site.bodies("PREPARED")) == 2


def test_the_studys_limit_holds_for_its_tests_too(site):
    graders = f'[graders.tests]\nplugin = "command"\ncommand = "{EATERS["memory_mb"]}"'
    site.run("submit", site.agent_study("echo yes", LIMITS, graders=graders), "--max-usd", 1)
    assert [each["outcome"] for each in site.bodies("GRADE")] == ["fail"] * 2
    assert b"more than 100 MB of memory" in site.blob(site.bodies("GRADE")[0]["reason_blob"])


def test_the_second_version_of_cgroups_is_read_as_the_first_is(site, monkeypatch):
    """CI's machine may have either, so the files here are as the kernel's manual gives them."""
    monkeypatch.setattr(usage, "_CGROUP", str(site.root))
    limits = {"memory_mb": 100, "cpus": 1.5, "processes": 60}
    site.write(site.root, {"memory.max": "max\n", "cpu.max": "max 100000\n", "pids.max": "2048\n"})
    assert usage.held_by_kernel(limits) == []
    site.write(site.root, {"memory.max": "104857600\n", "cpu.max": "150000 100000\n", "pids.max": "61\n"})
    watch = usage.Watch(limits, usage.held_by_kernel(limits), [str(site.root)], 0, 0)
    assert sorted(usage.held_by_kernel(limits)) == sorted(limits)
    events = "low 0\nhigh 0\nmax 35\noom {}\noom_kill {}\noom_group_kill 0\n"
    for *kills, refused, passed in (
        (0, 0, 0, None),
        (0, 0, 3, "processes"),
        (1, 1, 0, "memory_mb"),
        (0, 1, 0, "machine_memory"),
    ):
        site.write(site.root, {"memory.events": events.format(*kills), "pids.events": f"max {refused}\n"})
        assert watch.passed() == passed
