"""One run: takes a plan's blocks in their frozen order, for as long as the rules allow."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, Protocol

from ledgerd.analysis.sequential import Monitor
from ledgerd.core import attempts, reuse, runs, stopping
from ledgerd.core.authority import cannot_start_attempts, withdrawn
from ledgerd.core.causes import SHARED_CEILINGS
from ledgerd.core.outcomes import reading_of
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.session import internal_failure
from ledgerd.log.ledger import Ledger, now_ms
from ledgerd.plans.prices import Prices
from ledgerd.plans.reuse import Chooser
from ledgerd.plans.trial import Trial
from ledgerd.run.attempts.recorder import AttemptRecorder
from ledgerd.run.executor import Executor
from ledgerd.run.feature_probe import obstacle_among, probe_features, warnings_among
from ledgerd.run.first_failures import FirstFailures
from ledgerd.run.grading import Grading
from ledgerd.run.headroom import Headroom
from ledgerd.run.preflight import changed_program, obstacle_to_run, unapplied_limits
from ledgerd.run.services import Obstacle
from ledgerd_contracts.codes import Cause, Mode, Reason, State, Stopping
from ledgerd_contracts.views import RunOrder

MAX_FAULTS_IN_A_ROW = 3  # Then it is no rare one, and every further attempt would be paid for in vain.
MAX_EXTRA_SLOTS = 8


def fault(error: Exception) -> Obstacle:
    return Reason.INTERNAL_ERROR, f"Cause: {internal_failure(error).detail}."


class LookTaker:
    def __init__(self, ledger: Ledger, plan: PlanState) -> None:
        self._ledger, self._plan = ledger, plan
        self._monitor: Monitor | None = None

    def take_due_looks(self) -> None:
        plan = self._plan
        while stopping.look_is_due(plan):
            self._monitor = self._monitor or Monitor.after_looks_of(plan)
            units = range(len(plan.looked_at), stopping.units_at(len(plan.looks) + 1, plan.design))
            self._ledger.record(
                stopping.look, plan, self._monitor.look([reading_of(plan, unit).value for unit in units])
            )


class OtherRuns(Protocol):
    """The other runs, with which this one shares the month's money."""

    def announce_change(self) -> None: ...

    async def next_change(self) -> None: ...

    def paid_work_in_flight(self) -> bool: ...


class Scheduler:
    def __init__(
        self,
        grading: Grading,
        other_runs: OtherRuns,
        trial: Trial,
        prices: Prices,
        order: RunOrder,
    ) -> None:
        self._grading, self._services, self._ledger = grading, grading.services, grading.services.ledger
        self._plan, self._trial, self._prices, self._order = grading.plan, trial, prices, order
        self._other_runs, self._blocks, self._executor = other_runs, grading.plan.order, grading.executor
        self._slot_freed = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._unplaced: dict[int, asyncio.Event] = {}  # By unit.
        self._unplaceable: Reason | None = None
        self._looks = LookTaker(self._ledger, self._plan)
        self._first_failures = FirstFailures(self._plan, order.checked_cases)
        self._traffic = self._services.gateway.traffic[self._plan.digest]
        self._headroom = Headroom(self._ledger.state, self._plan, trial, prices)
        self._to_retry_first: deque[int] = deque()  # Blocks.
        self._to_retry_last: deque[int] = deque()
        self.in_flight = self._faults = self._slots_taken = 0
        self.stop_detail = ""
        self.waits_for_money = False
        self.warnings: list[str] = self._executor.warnings if self._executor else []
        self.warnings += unapplied_limits(trial, order.isolation)

    async def run(self) -> None:
        async with self._tasks:
            try:
                refusal = await self._start_all()
            except Exception as error:  # The attempts in flight are paid for, and go on.
                refusal = self._reason_of(fault(error))
            # Halting before workers have claimed what is reserved would split its blocks.
            while self._unplaced:
                await self._unplaced.popitem()[1].wait()
            self._halt(refusal := self._unplaceable or refusal)
        for attempt in filter(self._plan.to_open, self._plan.attempts):
            unpaid = await self._grade_left_over(attempt)
            if attempt.reused:  # Nothing in flight can free money for its judge any more.
                self._halt(unpaid)
        if refusal:
            self._ledger.record(runs.refuse_units, self._plan, refusal, self._plan.unstarted_units())
        elif self._plan.ungraded() and (reason := withdrawn(self._plan, now_ms())):
            self._ledger.record(runs.halt, self._plan, reason)
        self._looks.take_due_looks()
        self._reason_of(self._first_failures.obstacle())  # With no unit left to hold back, it is still worth saying.

    async def _start_all(self) -> Reason | None:
        await self._start_grading(self._plan.ungraded())
        return self._reason_of(await self._probe()) or await self._reuse() or await self._dispatch_all()

    async def _start_grading(self, ungraded: Iterable[AttemptState]) -> None:
        for attempt in ungraded:
            await self._take_slot()
            self._start(self._grade_left_over(attempt))

    async def _reuse(self) -> Reason | None:
        """After the set-ups, since only they show which images this run has."""
        ledger, plan = self._ledger, self._plan
        if not plan.design.exploratory or not plan.last_run or not (conditions := plan.last_run.conditions):
            return None
        await ledger.durable()
        chosen = Chooser(ledger.reader, ledger.state, plan, self._trial, conditions, self._prices).choose().chosen
        if len(chosen) < self._order.least_reused:
            detail = f"It was {self._order.least_reused:,}, and is now {len(chosen):,}."
            return self._reason_of((Reason.LESS_TO_REUSE, detail))
        if refusal := cannot_start_attempts(plan, now_ms()):
            return refusal
        for each in chosen:
            if isinstance(
                decision := ledger.decide(reuse.reuse, plan, each.unit, each.earlier.source, each.kept), Reason
            ):
                return decision
            self._headroom.see(plan.latest[each.unit])
            self._first_failures.see(plan.latest[each.unit], {})
        await self._start_grading(plan.latest[each.unit] for each in chosen if each.regraded)
        return None

    async def _probe(self) -> Obstacle | None:
        if not self._plan.unstarted_units():
            return None
        if self._executor:
            return await self._executor.prepare()
        environment, starts = self._grading.environment, self._grading.starts
        obstacle = await obstacle_to_run(self._services, environment, self._plan, self._trial, self.warnings)
        if self._plan.design.mode is Mode.AGENT and not obstacle and not withdrawn(self._plan, now_ms()):
            findings = await probe_features(self._services, environment, self._plan, self._trial, starts)
            obstacle = obstacle_among(findings)
            self.warnings += warnings_among(findings)
        return obstacle

    def _halt(self, reason: Reason | None) -> None:
        if reason and self._plan.run and not self._plan.run.stop:
            self._ledger.record(runs.halt, self._plan, reason)

    async def _dispatch_all(self) -> Reason | None:
        arms, only = len(self._trial.arms), self._order.only_units
        blocks = iter(range(len(self._blocks)) if only is None else sorted({unit // arms for unit in only}))
        while True:
            position = self._to_retry_first.popleft() if self._to_retry_first else next(blocks, None)
            if position is None and self._to_retry_last:
                position = self._to_retry_last.popleft()
            if position is not None:
                if refusal := await self._dispatch_block(position):
                    return refusal
            elif self.in_flight and self._plan.design.retries:
                await self._other_runs.next_change()
            else:
                return None

    async def _dispatch_block(self, position: int) -> Reason | None:
        """A block's attempts all start before the next block is reserved, so a cap never splits one."""
        plan, block = self._plan, self._blocks[position]
        units = [plan.design.units_of(position)[arm] for arm in block.arms]
        if not any(map(self._is_to_dispatch, units)):
            return None
        holds = {
            unit: self._trial.hold_microusd(self._trial.arms[arm], block.case, self._prices)
            for unit, arm in zip(units, block.arms, strict=True)
        }
        # A reservation left by a crash goes on as it is, unless prices have risen past its hold.
        short = [unit for unit in sorted(holds) if self._is_reserved_below(unit, holds[unit])]
        self._ledger.record(runs.refuse_units, plan, Reason.DRIFT, short)
        for unit in filter(self._is_to_dispatch, units):
            await self._take_slot()
            refusal = self._reason_of(changed_program(self._trial))
            if not refusal and unit == units[0]:
                refusal = await self._pause(position)
            if not refusal and plan.is_waiting(unit):
                refusal = await self._reserve(holds, block.case)
            if not plan.is_unstarted(unit):  # A look has concluded the trial, or a late result has come.
                self._give_slot_back()
            elif refusal := refusal or self._dispatch(plan.latest[unit]):
                self._give_slot_back()
                return refusal
        return None

    def _is_to_dispatch(self, unit: int) -> bool:
        """A block comes round again for each retry, and one of its units may still be waiting for a worker."""
        return self._plan.is_unstarted(unit) and unit not in self._unplaced

    async def _pause(self, position: int) -> Reason | None:
        while self._first_failures.may_pause(position) and self.in_flight:
            await self._other_runs.next_change()
        return self._reason_of(self._first_failures.obstacle())

    def _dispatch(self, attempt: AttemptState) -> Reason | None:
        if self._executor:
            self._unplaced[attempt.unit] = placed = asyncio.Event()
            self._start(self._attempt_elsewhere(self._executor, attempt, placed))
        elif isinstance(decision := self._ledger.decide(attempts.prepare, self._plan, attempt), Reason):
            return decision
        else:
            self._start(self._attempt_here(attempt))
        return None

    def _reason_of(self, obstacle: Obstacle | None) -> Reason | None:
        if obstacle is None:
            return None
        self.stop_detail = self.stop_detail or obstacle[1]
        return obstacle[0]

    async def _take_slot(self) -> None:
        while self._slots_taken >= self._order.concurrency and not self._needs_another_case():
            self._slot_freed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._slot_freed.wait()
        self._slots_taken += 1
        await self._services.slots.acquire(self._plan.digest)

    def _give_slot_back(self) -> None:
        self._services.slots.release(self._plan.digest)
        self._slots_taken -= 1
        self._slot_freed.set()

    def _needs_another_case(self) -> bool:
        """To tell an outage from one case whose requests always fail, when that case has taken every slot."""
        if not any(each.is_down and each.may_be_one_case for each in self._traffic.throttles.values()):
            return False
        running = (each for each in self._plan.open_attempts.values() if each.state is State.PREPARED)
        is_one_case = len({self._plan.case_of(each.unit) for each in running}) == 1 < self._plan.design.cases
        return is_one_case and self._slots_taken < self._order.concurrency + MAX_EXTRA_SLOTS

    def _is_reserved_below(self, unit: int, hold_microusd: int) -> bool:
        attempt = self._plan.latest.get(unit)
        return attempt is not None and attempt.state is State.RESERVED and attempt.hold_microusd < hold_microusd

    async def _reserve(self, holds: dict[int, int], case: int) -> Reason | None:
        plan = self._plan
        while waiting := {unit: hold for unit, hold in holds.items() if plan.is_waiting(unit)}:
            decision = self._lacks_headroom(waiting, case) or self._ledger.decide(attempts.reserve, plan, waiting)
            if not isinstance(decision, Reason):
                break
            # Attempts in flight will leave most of their holds unused.
            own_may_free = decision is Reason.SPENDING_CAP and self.in_flight
            any_may_free = decision in SHARED_CEILINGS and self._other_runs.paid_work_in_flight()
            if not (own_may_free or any_may_free):
                advice = self._headroom.advice(waiting, case) if decision is Reason.SPENDING_CAP else ""
                return self._reason_of((decision, advice))
            self.waits_for_money = True
            await self._other_runs.next_change()
            self.waits_for_money = False
        return None

    def _lacks_headroom(self, holds: dict[int, int], case: int) -> Reason | None:
        if cannot_start_attempts(self._plan, now_ms()):
            return None  # The rules say why.
        if self._traffic.waiting_for_money and self.in_flight:
            return Reason.SPENDING_CAP
        return self._headroom.refusal(holds, case)

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        async def in_a_slot() -> None:
            try:
                await work
                self._looks.take_due_looks()
            except Exception as error:
                self._halt(self._reason_of(fault(error)))
            self.in_flight -= 1
            self._give_slot_back()
            self._other_runs.announce_change()

        self.in_flight += 1
        self._tasks.create_task(in_a_slot())

    async def _attempt_here(self, attempt: AttemptState) -> None:
        start = self._grading.starts.of(self._plan, attempt.unit)
        await AttemptRecorder(self._services, self._trial, self._plan, attempt).run_here(
            self._grading.environment, start
        )
        await self._follow_up(attempt)

    async def _attempt_elsewhere(self, executor: Executor, attempt: AttemptState, placed: asyncio.Event) -> None:
        try:
            if refusal := self._reason_of(await executor.run(attempt, placed)):
                self._unplaceable = self._unplaceable or refusal
                self._halt(refusal)
        finally:
            placed.set()
            self._unplaced.pop(attempt.unit, None)
        if not attempt.adopted:
            await self._follow_up(attempt)

    async def _follow_up(self, attempt: AttemptState) -> None:
        self._faults = self._faults + 1 if attempt.cause is Cause.INTERNAL_ERROR else 0
        if self._faults >= MAX_FAULTS_IN_A_ROW:
            self._halt(Reason.INTERNAL_ERROR)
        self._headroom.see(attempt)
        if attempt.is_due_retry:
            # A case whose requests fail must not use up the money before the others have run. A look cannot wait.
            can_wait = attempt.failed_requests and self._plan.design.analysis.stopping is Stopping.FIXED
            (self._to_retry_last if can_wait else self._to_retry_first).append(attempt.unit // len(self._trial.arms))
        self._first_failures.see(attempt, await self._grading.grade(attempt))

    async def _grade_left_over(self, attempt: AttemptState) -> Reason | None:
        """Gives why some grade could not be opened."""
        opened = [
            self._ledger.decide(attempts.reopen, self._plan, attempt, name) for name in self._plan.to_open(attempt)
        ]
        await self._grading.grade(attempt)
        return next((each for each in opened if isinstance(each, Reason)), None)
