"""A run that starts no attempt: it grades errors again, and applies amendments."""

import asyncio

from ledgerd.core import grades, runs
from ledgerd.core.authority import withdrawn
from ledgerd.core.state import AttemptState
from ledgerd.log.ledger import now_ms
from ledgerd.run.grades.grading import Grading
from ledgerd_contracts.codes import Reason


class Regrading:
    stop_detail = ""

    def __init__(self, grading: Grading, concurrency: int) -> None:
        self._grading, self._plan, self._ledger = grading, grading.plan, grading.services.ledger
        self._concurrency = concurrency
        self._tasks: set[asyncio.Task[object]] = set()

    @property
    def in_flight(self) -> int:
        return len(self._tasks)

    async def run(self) -> None:
        refusal = None
        for attempt in self._plan.attempts:
            refusal = refusal or await self._reopen(attempt)
            if self._plan.awaited_grades(attempt):
                self._tasks.add(asyncio.create_task(self._grading.grade(attempt)))
            if self.in_flight >= self._concurrency:
                await self._finish_one()
        while self._tasks:
            await self._finish_one()
        if refusal := refusal or withdrawn(self._plan, now_ms()):
            self._ledger.record(runs.halt, self._plan, refusal)

    async def _reopen(self, attempt: AttemptState) -> Reason | None:
        for name in self._plan.regradable(attempt):
            while isinstance(decision := self._ledger.decide(grades.reopen, self._plan, attempt, name), Reason):
                # Judges in flight will give most of their holds back.
                if not self._tasks:
                    return decision
                await self._finish_one()
        return None

    async def _finish_one(self) -> None:
        done, self._tasks = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
