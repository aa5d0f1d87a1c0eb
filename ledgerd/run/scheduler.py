"""One run: takes a plan's blocks in their frozen order, for as long as the rules allow."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

from ledgerd.core import attempts, runs
from ledgerd.core.state import AttemptState
from ledgerd.run.attempt import AttemptRun
from ledgerd.run.grades.grading import Grading
from ledgerd.run.readiness import Obstacle, changed_program, obstacle_to_run
from ledgerd.run.stopping import Looker
from ledgerd.run.supervision import withdrawn
from ledgerd.study.pricing import Prices
from ledgerd.study.trial import Trial
from ledgerd_contracts.codes import Reason, State
from ledgerd_contracts.views import RunOrder


class Neighbours(Protocol):
    """The other runs, with which this one shares the month's money."""

    def announce_change(self) -> None: ...

    async def next_change(self) -> None: ...

    def paid_work_in_flight(self) -> bool: ...


class Scheduler:
    def __init__(self, grading: Grading, neighbours: Neighbours, trial: Trial, prices: Prices, order: RunOrder) -> None:
        self._grading, self._services, self._ledger = grading, grading.services, grading.services.ledger
        self._plan, self._trial, self._prices, self._order = grading.plan, trial, prices, order
        self._neighbours, self._blocks = neighbours, grading.plan.order
        self._slots = asyncio.Semaphore(order.concurrency)
        self._tasks = asyncio.TaskGroup()
        self._looker = Looker(self._ledger, self._plan)
        self.in_flight = 0
        self.stop_detail = ""

    async def run(self) -> None:
        async with self._tasks:
            for attempt in self._plan.ungraded():
                await self._slots.acquire()
                self._start(self._grading.grade(attempt))
            obstacle = await obstacle_to_run(self._services, self._grading.premises, self._plan, self._trial)
            refusal = self._reason_of(obstacle) or await self._dispatch_all()
            if refusal and self._plan.run and not self._plan.run.stop:
                self._ledger.record(runs.halt, self._plan, refusal)
        if refusal:
            self._ledger.record(runs.refuse_units, self._plan, refusal, self._plan.unstarted_units())
        elif self._plan.ungraded() and (reason := withdrawn(self._plan)):
            self._ledger.record(runs.halt, self._plan, reason)
        self._looker.take_due_looks()
        self._ledger.record(runs.end, self._plan)

    async def _dispatch_all(self) -> Reason | None:
        arms, only = len(self._trial.arms), self._order.only_units
        for position in range(len(self._blocks)) if only is None else sorted({unit // arms for unit in only}):
            if refusal := await self._dispatch_block(position):
                return refusal
        return None

    async def _dispatch_block(self, position: int) -> Reason | None:
        """A block's attempts all start before the next block is reserved, so a cap never splits one."""
        plan, block = self._plan, self._blocks[position]
        units = [plan.design.units_of(position)[arm] for arm in block.arms]
        holds = {
            unit: self._trial.hold_microusd(self._trial.arms[arm], block.case, self._prices)
            for unit, arm in zip(units, block.arms, strict=True)
            if plan.is_unstarted(unit)
        }
        # A reservation left by a crash goes on as it is, unless prices have risen past its hold.
        short = [unit for unit in sorted(holds) if self._is_reserved_below(unit, holds[unit])]
        self._ledger.record(runs.refuse_units, plan, Reason.DRIFT, short)
        for unit in holds:
            await self._slots.acquire()
            refusal = self._reason_of(changed_program(self._trial))
            if not refusal and plan.is_waiting(unit):
                refusal = await self._reserve(holds)
            if not plan.is_unstarted(unit):  # A look has concluded the trial meanwhile.
                self._slots.release()
                continue
            decision = refusal or self._ledger.decide(attempts.prepare, plan, plan.latest[unit])
            if isinstance(decision, Reason):
                return decision
            self._start(self._attempt(plan.latest[unit]))
        return None

    def _reason_of(self, obstacle: Obstacle | None) -> Reason | None:
        reason, self.stop_detail = obstacle or (None, "")
        return reason

    def _is_reserved_below(self, unit: int, hold_microusd: int) -> bool:
        attempt = self._plan.latest.get(unit)
        return attempt is not None and attempt.state is State.RESERVED and attempt.hold_microusd < hold_microusd

    async def _reserve(self, holds: dict[int, int]) -> Reason | None:
        waiting = {unit: hold for unit, hold in holds.items() if self._plan.is_waiting(unit)}
        while isinstance(decision := self._ledger.decide(attempts.reserve, self._plan, waiting), Reason):
            # Holds are worst cases. Attempts in flight will give most of theirs back.
            own_may_free = decision is Reason.SPENDING_CAP and self.in_flight
            any_may_free = decision is Reason.MONTHLY_CEILING and self._neighbours.paid_work_in_flight()
            if not (own_may_free or any_may_free):
                return decision
            await self._neighbours.next_change()
        return None

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        async def in_a_slot() -> None:
            await work
            self._looker.take_due_looks()
            self.in_flight -= 1
            self._slots.release()
            self._neighbours.announce_change()

        self.in_flight += 1
        self._tasks.create_task(in_a_slot())

    async def _attempt(self, attempt: AttemptState) -> None:
        case = self._trial.draft.cases[self._plan.case_of(attempt.unit)]
        await AttemptRun(self._services, self._grading.premises, self._trial, self._plan, attempt, case).run()
        await self._grading.grade(attempt)
