import json
import socket

import pytest

QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]


class Dask:
    """A real scheduler and worker processes on loopback, on a machine that has no provider key."""

    def __init__(self, site):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.site, self.address, self.processes = site, f"tcp://127.0.0.1:{self.port}", []

    def set_up(self, lease_s=6, more=""):
        self.site.configure(top=f'[cluster]\nscheduler = "{self.address}"\nlease_s = {lease_s}\n{more}')
        self.site.share()
        self.machine = self.site.laptop("workers", "worker")

    def _start(self, *arguments):
        with (self.machine.root / "dask.log").open("a") as log:
            self.processes.append(self.machine.start("dask", *arguments, *QUIET, stdout=log, stderr=log))
        return self.processes[-1]

    def scheduler(self):
        return self._start("scheduler", "--port", self.port)

    def worker(self, name, threads=2):
        return self._start("worker", self.address, "--name", name, "--nthreads", threads, "--no-nanny")

    def ask(self, expression):
        opening = f"import distributed, json\nwith distributed.Client({self.address!r}) as client:"
        script = f"{opening} print(json.dumps({expression}))"
        return json.loads(self.machine.run("-c", script, program="python").stdout)

    def wait_for_workers(self, number):
        self.ask(f"client.wait_for_workers({number})")


@pytest.fixture
def dask(site):
    cluster = Dask(site)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()
