"""The parts of a running daemon that its routes and pages use."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from ledgerd.cluster.placement import Cluster
from ledgerd.core.state import PlanState
from ledgerd.log.store import Reader
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.server.cosigning import Cosigning
from ledgerd.server.gate import Gate
from ledgerd.server.lifetime import Lifetime
from ledgerd.server.statuses import status_of
from ledgerd.server.visits import Visits
from ledgerd_contracts.views import Address, Status

ResultT = TypeVar("ResultT")


@dataclass
class Parts:
    services: Services
    runs: Runs
    lifetime: Lifetime
    cosigning: Cosigning
    gate: Gate
    cluster: Cluster
    visits: Visits = field(default_factory=Visits)
    address: Address | None = None  # If it is shared.
    responses: Counter[int] = field(default_factory=Counter)  # By HTTP status.
    _heavy: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    _statuses: dict[str, tuple[object, Status]] = field(default_factory=dict)

    def status(self, plan: PlanState) -> Status:
        """Kept until the plan changes, since working out a finished one goes through all its units."""
        detail = self.runs.stop_details.get(plan.digest, "")
        version = plan.last_seq, plan.revoked, detail, len(self.services.ledger.state.holders)
        kept = self._statuses.get(plan.digest)
        if kept is None or kept[0] != version:
            kept = self._statuses[plan.digest] = version, status_of(self.services.ledger.state, plan, detail)
        return kept[1]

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
