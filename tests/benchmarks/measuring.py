"""What the speed benchmarks share."""

import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.site import Site
from tests.support.waiting import wait_until

CONCURRENCY = 8


@dataclass
class Cost:
    wall_s: float = 0
    cpu_s: float = 0
    peak_mb: float = 0


@dataclass
class Result:
    measure: str
    ours: float
    limit: float
    unit: str
    basis: str

    @property
    def holds(self):
        return self.ours <= self.limit

    def __str__(self):
        figures = f"{self.ours:,.2f} {self.unit}, limit {self.limit:,.2f}"
        return f"{'holds ' if self.holds else 'MISSED'}  {self.measure}: {figures} ({self.basis})"


def reap(process, began):
    """The CPU time includes that of the children that the process waited for."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{process.args} exited with {process.returncode}"
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def cost_of(site, program, *arguments):
    began = time.monotonic()
    return reap(site.start(program, *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), began)


def new_site(scratch, name, provider):
    (scratch / name).mkdir()
    return Site(scratch / name, provider)


@contextmanager
def serving(site):
    """Gives the time until the daemon listened. Its CPU time and memory are filled in once it has stopped."""
    site.home.socket.unlink(missing_ok=True)
    began = time.monotonic()
    daemon = site.start("ledgerd", "serve", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(site.home.socket.exists, timeout_s=600)
        yield (cost := Cost(time.monotonic() - began))
    finally:
        daemon.terminate()
    whole = reap(daemon, began)
    cost.cpu_s, cost.peak_mb = whole.cpu_s, whole.peak_mb


def submit(site, name, units):
    """Freezes, runs and reports one-call units, and checks that each reached the provider once."""
    study = site.study(name, cases=units // 2)
    site.provider.seen.clear()
    cost = cost_of(site, "trialctl", "submit", study, "--max-usd", 1000, "--concurrency", CONCURRENCY)
    assert len(site.provider.seen) == units
    return cost
