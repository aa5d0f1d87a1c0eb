"""Runs cases in a sandbox on the user's own machine, for `mine` and `check`. It shares the local daemon's cache."""

import asyncio
import fcntl
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from ledgerd.config import Config, Toolchain, load_config
from ledgerd.environments.selection import RunEnvironment, confined, unconfined
from ledgerd.errors import Refusal
from ledgerd.grading.bench import LocalBench, run_until
from ledgerd.home import Home, private_folder
from ledgerd.registry import Registry
from ledgerd.repositories.cache import remove_unused
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd.workspaces.setup.building import Builder, Built
from ledgerd.workspaces.setup.recipes import Recipe
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import Unavailable
from ledgerd_contracts.codes import Isolation
from ledgerd_contracts.environments import Entry

PREFIX = "client-"


def usual_jobs() -> int:
    return min(8, os.cpu_count() or 1)


class LocalRuns:
    def __init__(self, config: Config, registry: Registry, environment: RunEnvironment, jobs: int) -> None:
        self.config, self.registry, self.environment = config, registry, environment
        self.pool = ThreadPoolExecutor(jobs)
        self.stopping = threading.Event()
        self._built: dict[str, Built] = {}
        self._building: dict[str, threading.Lock] = {}

    def build(self, recipe: Recipe, contents: Mapping[str, bytes]) -> Built:
        """One that fails is not tried again by this command."""
        with self._building.setdefault(recipe.image, threading.Lock()):
            if recipe.image not in self._built:
                builder = Builder(self.environment, self.config, contents)
                self._built[recipe.image] = run_until(self.stopping.is_set, builder.build(recipe))
        return self._built[recipe.image]

    def bench(
        self, start: StartingState, changes: Sequence[Entry], toolchain: Toolchain, timeout_s: float
    ) -> LocalBench:
        jobs = Jobs(self.environment, toolchain, start.case, start.contents, timeout_s)
        return LocalBench(FinalWorkspace(start, changes), jobs, self.stopping.is_set)


def sandbox_runs_images() -> bool:
    home = Home.from_environment()
    environment = confined(home, load_config(home), Registry(), PREFIX)
    return not isinstance(environment, Unavailable) and environment.backend.runs_images


@contextmanager
def local_runs(
    isolation: Isolation = Isolation.SANDBOX, jobs: int | None = None, needs_images: bool = False
) -> Iterator[LocalRuns]:
    home, registry = Home.from_environment(), Registry()
    config = load_config(home)
    is_confined = isolation is Isolation.SANDBOX
    environment = (
        confined(home, config, registry, PREFIX, needs_images) if is_confined else unconfined(home, config, PREFIX)
    )
    if isinstance(environment, Unavailable):
        message = f"A repository's code runs only in a sandbox, and none is available. {environment.fix}."
        raise Refusal(f"{message} This command spent nothing.", code="sandbox_unavailable")
    with (private_folder(home.path) / "clients.lock").open("a") as lock:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # No other client is at work.
            asyncio.run(environment.backend.clear_leftovers())
            remove_unused(home.cache)
        fcntl.flock(lock, fcntl.LOCK_SH)
        runs = LocalRuns(config, registry, environment, jobs or usual_jobs())
        try:
            yield runs
        finally:
            runs.stopping.set()
            runs.pool.shutdown(cancel_futures=True)
