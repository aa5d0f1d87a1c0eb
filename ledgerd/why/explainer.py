"""Works out `why` for the daemon's routes, away from the event loop, and keeps each attempt's figures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from ledgerd.core.state import PlanState
from ledgerd.log.ledger import Ledger
from ledgerd.log.store import Reader
from ledgerd.plans.stored import stored_ids
from ledgerd.why.explanation import Cache, Explanation
from ledgerd_contracts.why import Why

PLANS_KEPT = 4
REPORT_WAITS_S = 30

Reading = Callable[[Callable[[Reader], Why]], Awaitable[Why]]


class Explainer:
    def __init__(self, ledger: Ledger, reading: Reading) -> None:
        self._ledger, self._reading = ledger, reading
        self._caches: dict[tuple[str, int], Cache] = {}
        self._turn = asyncio.Lock()  # Whoever asks second finds the figures ready.
        self._unfinished: set[asyncio.Task[Why]] = set()

    async def why(self, plan: PlanState, is_private: bool = True) -> Why:
        async with self._turn:
            await self._ledger.durable()
            key = plan.digest, len(self._ledger.state.withheld)  # No name may outlive its redaction.
            cache = self._caches.pop(key, {})
            kept = [each for each in self._caches.items() if each[0][1] == key[1]]
            self._caches = dict([*kept, (key, cache)][-PLANS_KEPT:])
            explanation = Explanation(plan, stored_ids(self._ledger.reader, plan.frozen))
            return await self._reading(lambda reader: explanation.read(reader, cache, is_private))

    async def for_report(self, plan: PlanState, is_private: bool = False) -> Why:
        """Never raises, and never keeps the verdict waiting for long."""
        task = asyncio.create_task(self._or_excuse(plan, is_private))
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        await asyncio.wait([task], timeout=REPORT_WAITS_S)
        if task.done():
            return task.result()
        return Why(plan.digest, "What the arms did is still being worked out. `trialctl why` waits for it.")

    async def _or_excuse(self, plan: PlanState, is_private: bool) -> Why:
        try:
            return await self.why(plan, is_private)
        except Exception:
            logging.exception("What the arms did could not be worked out.")
            return Why(plan.digest, "What the arms did could not be worked out. The daemon's log has the cause.")
