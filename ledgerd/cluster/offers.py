"""Work on offer to the cluster, and the jobs that a worker must do before it may take it.

A job is a set-up, a probe or a grader's command. None can spend money, so one whose worker is lost is simply given out
again. An attempt can, and leases.py gives it out only once.
"""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ledgerd.cluster.materials import Materials, Worker
from ledgerd.cluster.messages import PROTOCOL, TAKEN, GradingJob, Introduction, JobReport, NextStep, WorkerJob
from ledgerd.errors import BadInput, Refusal
from ledgerd.event_loop import now_s
from ledgerd_contracts.codes import Reason

LONGEST_WAIT_S = 5  # Within one request, for a job that another thread of the same worker has.

Caller = tuple[str, str]  # A worker's key, and the nonce of one run of a task.


def not_yours() -> Refusal:
    return Refusal("This work is another worker's, or is not on offer.", code=TAKEN)


def other_version() -> Refusal:
    return Refusal(
        "It runs another version of ledgerd than the daemon, so it was given no work. "
        "Install the daemon's version on it, and restart it.",
        code="needs_upgrade",
    )


class Need(NamedTuple):
    name: str
    case: int  # Whose repository its worker may fetch.
    job: Callable[[Worker], WorkerJob]
    on_report: Callable[[Worker, JobReport], None]


@dataclass
class HeldJob:
    need: Need
    worker: Worker
    job: WorkerJob
    heard_s: float = field(default_factory=now_s)


@dataclass
class Offer:
    label: str  # The attempt's id. For other work, the plan's first attempt stands in.
    materials: Materials
    workers: dict[tuple[str, str], Worker]  # The run's, by key and process.
    stop: Callable[[], Reason | None]
    needs: Sequence[Need]  # Each worker does each of these once in a run.
    command: Need | None = None  # A grader's, which one worker does.
    changes: Callable[[], bytes] = bytes  # For that command.
    is_attempt: bool = False
    ticket: str = field(default_factory=lambda: secrets.token_hex(16))
    taken: asyncio.Event = field(default_factory=asyncio.Event)
    ready: dict[Caller, Worker] = field(default_factory=dict)  # Those that may claim the attempt.
    held: dict[Caller, HeldJob] = field(default_factory=dict)
    losses: int = 0  # Workers that died or fell silent in the middle of a job.

    async def next_step(self, caller: Caller, introduction: Introduction) -> NextStep:
        if introduction.protocol != PROTOCOL:
            raise other_version()
        if self.taken.is_set() or self.stop():
            raise not_yours()
        if caller in self.held:  # Its answer was lost.
            return self._step(self.held[caller])
        newcomer = Worker(introduction.name, introduction.address)
        worker = self.workers.setdefault((caller[0], introduction.process), newcomer)
        if worker.failure:
            raise Refusal(worker.failure)
        need = next((each for each in self.needs if each.name not in worker.done), self.command)
        if need is None and self.is_attempt:
            self.ready[caller] = worker
            return NextStep(may_claim=True)
        if need is None:
            self.taken.set()
            raise not_yours()
        if other := worker.doing.get(need.name):
            with suppress(TimeoutError):
                await asyncio.wait_for(other.wait(), LONGEST_WAIT_S)
            return NextStep()
        # Dask runs a task again only when it has lost the worker that had it.
        self.losses += bool(self.held)
        self.release()
        self.held[caller], worker.doing[need.name] = HeldJob(need, worker, need.job(worker)), asyncio.Event()
        return self._step(self.held[caller])

    def held_by(self, caller: Caller) -> HeldJob:
        if caller not in self.held:
            raise not_yours()
        self.held[caller].heard_s = now_s()
        return self.held[caller]

    def piece(self, caller: Caller, name: str) -> bytes:
        return self.materials.piece(self.held_by(caller).need.case, name)

    async def changes_for(self, caller: Caller) -> bytes:
        if not isinstance(self.held_by(caller).job, GradingJob):
            raise BadInput("Only a grading job has an attempt's changes.")
        return await asyncio.to_thread(self.changes)

    def deliver(self, caller: Caller, report: JobReport) -> None:
        held = self.held_by(caller)
        held.need.on_report(held.worker, report)
        self.release()
        if held.need is self.command:
            self.taken.set()
        else:
            held.worker.done.add(held.need.name)

    def drop_silent(self) -> list[Worker]:
        """Gives the workers whose leases have expired."""
        silent = [each.worker for each in self.held.values() if now_s() - each.heard_s > self.materials.lease_s]
        if silent:
            self.losses += 1
            self.release()
        return silent

    def release(self) -> None:
        """A worker that still has the job learns at its next heartbeat that it has lost it."""
        while self.held:
            held = self.held.popitem()[1]
            held.worker.doing.pop(held.need.name).set()

    def _step(self, held: HeldJob) -> NextStep:
        return NextStep(held.job, lease_s=self.materials.lease_s, max_result_bytes=self.materials.max_result_bytes)
