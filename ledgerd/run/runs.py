"""Starts, stops and keeps track of the daemon's runs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ledgerd.advice import refusal
from ledgerd.core import runs
from ledgerd.core.authority import lacks_authority
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput, Refusal
from ledgerd.log.ledger import now_ms
from ledgerd.run.agents.premises import premises_of, usable_sandbox
from ledgerd.run.agents.probe import probe
from ledgerd.run.agents.workplace import Premises
from ledgerd.run.rehearsal import staged
from ledgerd.run.scheduler import Scheduler
from ledgerd.run.services import Services
from ledgerd.study.freezing import Drift, thaw
from ledgerd.study.trial import Prices, Trial
from ledgerd_contracts import Unavailable
from ledgerd_contracts.codes import Isolation, Mode, Reason, State
from ledgerd_contracts.views import ProbeView, RunOrder


class Runs:
    def __init__(self, services: Services, crash: Callable[[Exception], NoReturn]) -> None:
        self._services, self._ledger, self._crash = services, services.ledger, crash
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._paid: set[Scheduler] = set()
        self._change = asyncio.Event()
        self.stopping = False
        self.stop_details: dict[str, str] = {}  # By plan. They may hold paths, so they stay out of the log.

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def start(self, plan: PlanState, order: RunOrder) -> None:
        """Does nothing if the plan is running already or has nothing left to run. Raises Refusal."""
        if self.stopping:
            raise refusal(Reason.DAEMON_STOPPED, plan.digest)
        if plan.run or not plan.has_work():
            return
        if any(not 0 <= unit < plan.design.units for unit in order.only_units or ()):
            raise BadInput("The plan has no such unit.")
        # Before thawing, so that not even a plugin's checks run for a plan that nobody signed.
        if reason := lacks_authority(plan, now_ms(), order.isolation):
            raise self._refuse(plan, reason, "It is free but runs programs, so N can be 0." if plan.design.free else "")
        trial, premises = self._ready_trial(plan), self._premises(plan, order.isolation)
        prices = trial.prices()
        decision = self._ledger.decide(runs.start, plan, order.concurrency, order.isolation, [*prices.values()])
        if isinstance(decision, Reason):
            raise self._refuse(plan, decision)
        self._tasks[plan.digest] = asyncio.create_task(self._run(plan, trial, prices, order, premises))

    def cancel(self, plan: PlanState) -> None:
        if plan.run:
            self._ledger.record(runs.halt, plan, Reason.CANCELLED)
            self.announce_change()
        elif plan.open_attempts:
            reserved = sorted(each.unit for each in plan.open_attempts.values() if each.state is State.RESERVED)
            self._ledger.record(runs.refuse_units, plan, Reason.CANCELLED, reserved)

    async def wait_for_end(self, plan: PlanState, timeout_s: float) -> None:
        if task := self._tasks.get(plan.digest):
            await asyncio.wait([task], timeout=timeout_s)

    async def drain(self) -> None:
        """Start nothing more, and wait for the attempts in flight."""
        self.stopping = True
        for digest in self._tasks:
            self._ledger.decide(runs.halt, self._ledger.state.plans[digest], Reason.DAEMON_STOPPED)
        self.announce_change()
        await asyncio.gather(*self._tasks.values())

    def announce_change(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    async def next_change(self) -> None:
        # Also wakes by itself, since a month's end or an expiry is announced by nobody.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._change.wait(), 1)

    def paid_work_in_flight(self) -> bool:
        return any(scheduler.in_flight for scheduler in self._paid)

    def _ready_trial(self, plan: PlanState) -> Trial:
        services = self._services
        try:
            trial = thaw(self._ledger.reader, plan.frozen, services.config, services.registry)
        except Drift as drift:
            raise self._refuse(plan, Reason.DRIFT, f"Cause: {drift}.") from None
        for arm in () if plan.design.free or plan.design.unmetered else plan.design.arms:
            if problem := services.gateway.unusable_key(arm.provider or ""):
                raise self._refuse(plan, Reason.PROVIDER_UNAVAILABLE, problem)
        return trial

    def _premises(self, plan: PlanState, isolation: Isolation) -> Premises:
        confined = plan.design.runs_study_code and isolation is Isolation.SANDBOX and not plan.design.unmetered
        sandbox = usable_sandbox(self._services) if confined else None
        if isinstance(sandbox, Unavailable):
            raise self._refuse(plan, Reason.SANDBOX_UNAVAILABLE, f"{sandbox.fix}.")
        return premises_of(self._services, sandbox)

    async def probe(self, plan: PlanState) -> ProbeView:
        services = self._services
        if plan.design.mode is not Mode.AGENT or plan.design.unmetered:
            raise BadInput("This study runs no agent in a sandbox, so there is nothing to probe.")
        sandbox = usable_sandbox(services)
        if isinstance(sandbox, Unavailable):
            raise refusal(Reason.SANDBOX_UNAVAILABLE, plan.digest, f"{sandbox.fix}.")
        try:
            trial = thaw(self._ledger.reader, plan.frozen, services.config, services.registry)
        except Drift as drift:
            raise refusal(Reason.DRIFT, plan.digest, f"Cause: {drift}.") from None
        findings = await probe(services, premises_of(services, sandbox), plan, trial)
        return ProbeView(plan.digest, all(each.ok for each in findings), findings)

    def _refuse(self, plan: PlanState, reason: Reason, detail: str = "") -> Refusal:
        self._ledger.record(runs.refuse_units, plan, reason, plan.unstarted_units())
        self.stop_details[plan.digest] = detail
        return refusal(reason, plan.digest, detail)

    async def _run(self, plan: PlanState, trial: Trial, prices: Prices, order: RunOrder, premises: Premises) -> None:
        try:
            async with staged(trial) as ready:
                scheduler = Scheduler(self._services, self, plan, ready, prices, order, premises)
                if not plan.design.free:
                    self._paid.add(scheduler)
                await scheduler.run()
                self.stop_details[plan.digest] = scheduler.stop_detail
                self._paid.discard(scheduler)
                del self._tasks[plan.digest]
        except Exception as error:
            self._crash(error)
