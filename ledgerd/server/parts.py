"""The parts of a running daemon that its routes and pages use."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from ledgerd.log.store import Reader
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.server.cosigning import Cosigning
from ledgerd.server.gate import Gate
from ledgerd.server.lifetime import Lifetime
from ledgerd.server.visits import Visits
from ledgerd_contracts.views import Address

ResultT = TypeVar("ResultT")


@dataclass
class Parts:
    services: Services
    runs: Runs
    lifetime: Lifetime
    cosigning: Cosigning
    gate: Gate
    visits: Visits = field(default_factory=Visits)
    address: Address | None = None  # If it is shared.
    responses: Counter[int] = field(default_factory=Counter)  # By HTTP status.
    _heavy: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))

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
