"""What the speed benchmarks share."""

import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.site import Site
from tests.support.waiting import wait_until

CONCURRENCY = 8
SAMPLE_S = 0.1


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


class Meter:
    """Follows a process and all under it. Their peaks are added, although they need not coincide."""

    def __init__(self, site, program, *arguments):
        self.began, self._peaks_kb = time.monotonic(), {}
        self.process = site.start(program, *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        # wait4's own figure would include this process's memory, which a child has until it starts its program.
        while self.process.returncode is None:
            time.sleep(SAMPLE_S)
            pids = [self.process.pid]
            for pid in pids:
                with suppress(OSError, IndexError):
                    self._peaks_kb[pid] = peak_kb(pid)
                    pids += [
                        each
                        for file in Path(f"/proc/{pid}/task").glob("*/children")
                        for each in file.read_text().split()
                    ]

    def reap(self):
        """The CPU time includes that of the children that the process waited for."""
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        assert self.process.returncode == 0, f"{self.process.args} exited with {self.process.returncode}"
        return Cost(time.monotonic() - self.began, usage.ru_utime + usage.ru_stime, sum(self._peaks_kb.values()) / 1024)


def peak_kb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def cost_of(site, program, *arguments):
    return Meter(site, program, *arguments).reap()


def new_site(scratch, name, provider):
    (scratch / name).mkdir()
    return Site(scratch / name, provider)


@contextmanager
def serving(site):
    """Gives the time until the daemon listened. Its CPU time and memory are filled in once it has stopped."""
    site.home.socket.unlink(missing_ok=True)
    daemon = Meter(site, "ledgerd", "serve")
    try:
        wait_until(site.home.socket.exists, timeout_s=600)
        yield (cost := Cost(time.monotonic() - daemon.began))
    finally:
        daemon.process.terminate()
    whole = daemon.reap()
    cost.cpu_s, cost.peak_mb = whole.cpu_s, whole.peak_mb


def submit(site, name, units):
    """Freezes, runs and reports one-call units, and checks that each reached the provider once."""
    study = site.study(name, cases=units // 2)
    site.provider.seen.clear()
    cost = cost_of(site, "trialctl", "submit", study, "--max-usd", 1000, "--concurrency", CONCURRENCY)
    assert len(site.provider.seen) == units
    return cost
