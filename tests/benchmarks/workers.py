"""One Dask worker and then two run a study whose tests wait rather than compute. Exits 1 if two take over 0.6 as long.

Usage, from the project's root: python -m tests.benchmarks.workers
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.measuring import Result
from tests.cluster.conftest import Dask
from tests.cluster.test_dask import ASK
from tests.support.provider import Provider
from tests.support.site import Site

UNITS, TESTS_S, THREADS, CONCURRENCY, ROUNDS = 16, 6, 2, 8, 3
MOST_RATIO = 0.6
GRADERS = f'[graders.tests]\nplugin = "command"\ncommand = "sleep {TESTS_S}; test -f built -a -s answer"'


def run_s(site, number, units=UNITS):
    """From `submit` to its verdict: freezing, the set-up, the probes, the attempts and their grades."""
    top = f'round = {number}\nrepetitions = {units // 2}\nsetup.command = "echo {number} > built"'
    study, began = site.agent_study(f"{ASK} | tee answer", graders=GRADERS, top=top), time.monotonic()
    site.run("submit", study, "--max-usd", 5, "--cluster", "--concurrency", CONCURRENCY)
    took_s = time.monotonic() - began
    assert [arm["passed"] for arm in site.json("report", study)["arms"].values()] == [units // 2] * 2
    return took_s


def measure(site, dask):
    dask.set_up(lease_s=60, top='sandbox = "absent"')  # So nothing can have run on the daemon.
    dask.scheduler()
    medians = []
    for count in (1, 2):
        dask.machine = site.laptop(f"machine {count}", "worker")  # With a cache of its own.
        dask.worker(f"worker-{count}", THREADS)
        dask.wait_for_workers(count)
        run_s(site, 100 * count, units=2)  # A worker's first task imports ledgerd.
        times = [run_s(site, 100 * count + each) for each in range(1, ROUNDS + 1)]
        print(f"{count} of {THREADS} threads: {', '.join(f'{each:.1f} s' for each in times)}", flush=True)
        medians.append(statistics.median(times))
    basis = f"{UNITS} units whose tests sleep for {TESTS_S} s; medians {medians[0]:.1f} s and {medians[1]:.1f} s"
    return Result("two workers' time", medians[1] / medians[0], MOST_RATIO, "of one's", basis)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        dask = Dask(site := Site(Path(scratch), Provider()))
        try:
            print(result := measure(site, dask))
        finally:
            dask.stop()
            site.kill_daemon()
    return result.holds


if __name__ == "__main__":
    sys.exit(not main())
