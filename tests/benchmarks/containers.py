"""ledgerd's own time for each attempt in a container, beside a bare `run` of the same image. It needs root."""

import statistics
import time

from tests.benchmarks.measuring import Result, new_site
from tests.support.engines import IMAGE, started

ROUNDS = 5
FEW, MANY = 2, 22
AGENT = "echo new > src/new.txt; echo yes"


def bare_s(engine):
    began = time.monotonic()
    for _ in range(MANY - FEW):
        engine("run", "--rm", "--network=none", IMAGE, "sh", "-c", "echo yes")
    return (time.monotonic() - began) / (MANY - FEW)


def study_s(site, units, number):
    top = f'round = {number}\nrepetitions = {units // 2}\n[setup]\nimage = "{IMAGE}"'
    study, began = site.agent_study(AGENT, top=top), time.monotonic()
    assert site.json("submit", study, "--max-usd", 9, "--concurrency", 1)["units"] == {"SUCCEEDED": units}
    return time.monotonic() - began


def measure(scratch, provider, kind):
    """The difference between a large study and a small one leaves out what a run does once."""
    with started(kind) as engine:
        site = new_site(scratch, kind, provider)
        engine.serve(site)
        try:
            study_s(site, FEW, ROUNDS + 1)
            rounds = [
                (bare_s(engine), (study_s(site, MANY, each) - study_s(site, FEW, each)) / (MANY - FEW))
                for each in range(1, ROUNDS + 1)
            ]
        finally:
            site.kill_daemon()
    bare, ours = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
    return Result(
        f"an attempt on {kind}", ours, 2 * bare, "ms", f"a bare run takes {bare:,.0f} ms; {ours / bare:.2f} times"
    )


def containers(scratch, provider):
    for kind in ("podman", "docker"):
        yield measure(scratch, provider, kind)
