"""When the daemon stops."""

import asyncio
import time
from contextlib import suppress

from ledgerd.config import Config
from ledgerd.home import Home
from ledgerd.log.ledger import Ledger
from ledgerd.run.runs import Runs
from ledgerd.surroundings import surroundings

IDLE_EXIT_S = 15 * 60
CHECK_INTERVAL_S = 2
QUIET_S = 30


class Lifetime:
    def __init__(self, home: Home, config: Config, runs: Runs, ledger: Ledger, on_demand: bool) -> None:
        self._ledger = ledger
        self._home, self._runs, self.on_demand = home, runs, on_demand
        self.surroundings = surroundings(config)
        self._stop = asyncio.Event()
        self.restarting = False
        self._last_activity = time.monotonic()

    def note_activity(self) -> None:
        self._last_activity = time.monotonic()

    def ask_to_stop(self, restart: bool = False) -> None:
        self.restarting = restart and (self.restarting or not self._stop.is_set())
        self._runs.stopping = True
        self._stop.set()

    async def wait(self) -> None:
        """Returns when it is time to stop. A daemon that nobody asked to keep does not sit on keys for ever."""
        while not self._stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), CHECK_INTERVAL_S)
            if self._runs.busy:
                self.note_activity()
            elif time.monotonic() - self._last_activity > QUIET_S:
                self._ledger.move_bookmark()
            unused = self.on_demand and time.monotonic() - self._last_activity > IDLE_EXIT_S
            # With its folder gone, it would go on spending with no record that anyone could read.
            if unused or not self._home.database.exists():
                self.ask_to_stop()
