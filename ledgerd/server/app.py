"""What a running daemon's routes and pages share, and when it stops."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from ledgerd.cluster.placement import Cluster
from ledgerd.config import Config
from ledgerd.core.state import PlanState
from ledgerd.fingerprint import surroundings
from ledgerd.home import Home
from ledgerd.log.ledger import Ledger
from ledgerd.log.store import Reader
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.server.authentication import Authenticator
from ledgerd.server.cosigning import Cosigner
from ledgerd.server.pages.sessions import BrowserSessions
from ledgerd.server.views.statuses import authority_lacking, status_of
from ledgerd.why.explainer import Explainer
from ledgerd_contracts.views import Address, Status

IDLE_EXIT_S = 15 * 60
CHECK_INTERVAL_S = 2
QUIET_S = 30

ResultT = TypeVar("ResultT")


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
                self._ledger.save_replay_cache()
            unused = self.on_demand and time.monotonic() - self._last_activity > IDLE_EXIT_S
            # With its folder gone, it would go on spending with no record that anyone could read.
            if unused or not self._home.database.exists():
                self.ask_to_stop()


@dataclass
class App:
    services: Services
    runs: Runs
    lifetime: Lifetime
    cosigner: Cosigner
    authenticator: Authenticator
    cluster: Cluster
    address: Address | None = None  # If it is shared.
    responses: Counter[int] = field(default_factory=Counter)  # By HTTP status.
    # Until interrupted runs have resumed, a waiting client would take its own for ended.
    is_ready: asyncio.Event = field(default_factory=asyncio.Event)
    _heavy: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    _statuses: dict[str, tuple[object, Status]] = field(default_factory=dict)

    @cached_property
    def sessions(self) -> BrowserSessions:
        return BrowserSessions(self.services.home.visits, self.services.ledger.state)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.services.ledger, self.reading)

    def status(self, plan: PlanState) -> Status:
        """Kept until the plan changes, since working out a finished one goes through all its units."""
        detail = self.runs.stop_details.get(plan.digest, "")
        version = plan.last_seq, authority_lacking(plan), detail, len(self.services.ledger.state.holders)
        kept = self._statuses.get(plan.digest)
        if kept is None or kept[0] != version:
            kept = self._statuses[plan.digest] = version, status_of(self.services.ledger.state, plan, detail)
        return self.runs.with_progress(plan, kept[1])

    async def reading(self, work: Callable[[Reader], ResultT]) -> ResultT:
        """Does long work on stored data in a thread, so that runs go on meanwhile."""
        withheld = self.services.ledger.state.withheld

        def with_own_connection() -> ResultT:
            with closing(Reader(self.services.home.database)) as reader:
                reader.withheld = withheld
                return work(reader)

        await self.services.ledger.durable()
        async with self._heavy:
            return await asyncio.to_thread(with_own_connection)
