import json

import pytest

from tests.support.waiting import wait_until

QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]


class Dask:
    """A real scheduler and worker processes on loopback, on a machine that has no provider key."""

    def __init__(self, site):
        self.port = site.reserve_port()
        self.site, self.address, self.processes = site, f"tcp://127.0.0.1:{self.port}", []

    def set_up(self, lease_s=6, more="", top=""):
        self.site.configure(top=f'{top}\n[cluster]\nscheduler = "{self.address}"\nlease_s = {lease_s}\n{more}')
        self.site.share()
        self.machine = self.site.laptop("workers", "worker")

    def _start(self, *arguments):
        with (self.site.root / "dask.log").open("a") as log:
            self.processes.append(self.machine.start("dask", *arguments, *QUIET, stdout=log, stderr=log))
        return self.processes[-1]

    def scheduler(self):
        return self._start("scheduler", "--port", self.port)

    def worker(self, name, threads=2, preload=""):
        """`preload` is code that it runs first."""
        (script := self.machine.root / f"before_{name}.py").write_text(preload)
        options = ["--nthreads", threads, "--no-nanny", "--preload", script]
        return self._start("worker", self.address, "--name", name, *options)

    def ask(self, expression):
        opening = f"import distributed, json\nwith distributed.Client({self.address!r}) as client:"
        script = f"{opening} print(json.dumps({expression}))"
        return json.loads(self.machine.run("-c", script, program="python").stdout)

    def wait_for_workers(self, number):
        """Until that many have come, counting those that have left since."""
        wait_until(lambda: (self.site.root / "dask.log").read_text().count("Registered to") >= number)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def dask(site):
    cluster = Dask(site)
    yield cluster
    cluster.stop()
