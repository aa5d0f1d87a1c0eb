"""Offers work to a Dask cluster until a worker takes it. Offering it twice is safe."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ledgerd.cluster.leases import Lease
from ledgerd.cluster.offers import Offer
from ledgerd.cluster.task import UnfitWorker, run_attempt
from ledgerd.config import Cluster as Settings
from ledgerd.event_loop import now_s
from ledgerd.run.services import Obstacle, Services
from ledgerd_contracts.codes import Reason

CONNECT_TIMEOUT_S = 10
POLL_S = 0.25
MOST_TASK_ERRORS = 3
MOST_LOSSES = 3  # Then it is likely the job itself that ends its workers.
PASSED_OVER_S = 600  # Its trouble may have passed by then.
SHORT_WAIT_S = 15  # For work that can do without this worker, or can wait for a later run.


@dataclass
class _Task:
    offer: Offer
    only_on: str | None
    future: Any = None  # Dask forgets a task when its future is dropped, and would give its thread to another.
    errors: int = 0


class Cluster:
    def __init__(self, services: Services) -> None:
        self.settings = services.config.cluster or Settings("")
        self._client: Any = None
        self._connecting: asyncio.Task[None] | None = None
        self._trouble = ""
        self._unfit: dict[str, float] = {}  # By a worker's address, when it was last found so.
        self.is_reachable_by_workers = False
        self.leases: dict[tuple[str, int], Lease] = {}
        self.offers: dict[str, Offer] = {}  # By ticket.

    async def connect(self) -> str:
        """At a run's start. Gives what stands in the way, if anything."""
        if not self.is_reachable_by_workers:
            return "Workers need a daemon that was started with --listen."
        await asyncio.shield(self._reconnect())
        self._unfit.clear()
        return "" if self._is_connected else self._trouble

    async def free_workers(self) -> list[str]:
        """The addresses of those that have a thread to spare."""
        with suppress(Exception):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                threads, tasks = await self._client.nthreads(), await self._client.processing()
            return [address for address, count in threads.items() if len(tasks.get(address, ())) < count]
        return []

    @asynccontextmanager
    async def placed(
        self, offer: Offer, only_on: str | None = None, is_wanted: Callable[[], bool] = lambda: True
    ) -> AsyncIterator[Obstacle | None]:
        """Gives why nobody took it, if so. Work that is no longer wanted waits only while there are workers."""
        self.offers[offer.ticket], task = offer, _Task(offer, only_on)
        try:
            obstacle = await self._place(task, is_wanted)
            offer.release()
            yield obstacle
        finally:
            offer.release()
            del self.offers[offer.ticket]

    async def close(self) -> None:
        with suppress(Exception):
            await asyncio.wait_for(self._client.close(), 2)
        self._client = None

    async def _place(self, task: _Task, is_wanted: Callable[[], bool]) -> Obstacle | None:
        offer, idle_since = task.offer, now_s()
        while not offer.taken.is_set():
            if reason := offer.stop():
                return reason, ""
            for worker in offer.drop_silent():
                self._pass_over(worker.address, "it fell silent")
                task.future = None
            if offer.losses >= (1 if task.only_on else MOST_LOSSES):
                return Reason.CLUSTER_UNAVAILABLE, f"{offer.losses} workers in a row were lost in a set-up or a probe."
            # The wait for workers that are busy with this run's own set-ups is no sign of trouble.
            if offer.held or (not task.only_on and any(each.doing for each in offer.workers.values())):
                idle_since = now_s()
            waited_s = now_s() - idle_since
            if waited_s > self.settings.wait_s or (
                waited_s > SHORT_WAIT_S and (task.only_on or not (is_wanted() or await self._fit_workers()))
            ):
                return Reason.CLUSTER_UNAVAILABLE, f"No worker came within {waited_s:.0f} s. {self._trouble}"
            if cause := await self._keep_offered(task):
                return None if offer.taken.is_set() else (Reason.CLUSTER_UNAVAILABLE, cause)
            with suppress(TimeoutError):
                await asyncio.wait_for(offer.taken.wait(), POLL_S)
        return None

    async def _keep_offered(self, task: _Task) -> str:
        """Gives the cause, once it is no use to go on."""
        if task.future and task.future.status == "error":
            task.offer.release()
            cause, is_known = await self._note_error(task.future)
            task.errors += not (is_known and await self._fit_workers())
            if task.errors >= MOST_TASK_ERRORS or task.only_on:
                return cause
            task.future = None
        if task.future and (task.future.client is not self._client or task.future.status not in ("pending", "error")):
            task.future = None
        if not self._is_connected:
            self._reconnect()
        elif task.future is None and not task.offer.taken.is_set() and not task.offer.held:
            task.future = await self._submit(task)
        return ""

    async def _submit(self, task: _Task) -> Any:
        offer, key = task.offer, f"ledgerd-{secrets.token_hex(16)}"
        # Loosely, or a task would wait for ever on a worker that has left since.
        fit = await self._fit_workers() if self._unfit else []
        where: dict[str, object] = {"workers": fit, "allow_other_workers": True} if fit else {}
        where = {"workers": [task.only_on]} if task.only_on else where
        try:
            # Graders' commands go first, since an attempt keeps its slot until it is graded.
            priority = 0 if offer.is_attempt else 1
            return self._client.submit(run_attempt, offer.label, offer.ticket, key=key, priority=priority, **where)
        except Exception as error:
            self._trouble = f"Cause: {error!r}."
            return None

    async def _note_error(self, future: Any) -> tuple[str, bool]:
        """Gives the cause, and whether it is known which worker to pass over."""
        try:
            error = await asyncio.wait_for(future.exception(), CONNECT_TIMEOUT_S)
        except Exception as unreadable:
            error = unreadable
        if not isinstance(error, UnfitWorker):
            return f"A worker says: {error!r}", False
        address, cause = error.args
        self._pass_over(address, cause)
        return cause, True

    def _pass_over(self, address: str, cause: str) -> None:
        if address not in self._unfit:
            logging.warning("passing over a worker", extra={"facts": {"address": address, "cause": cause}})
        self._unfit[address] = now_s()

    async def _fit_workers(self) -> list[str]:
        self._unfit = {address: at_s for address, at_s in self._unfit.items() if now_s() - at_s < PASSED_OVER_S}
        with suppress(Exception):
            return sorted({*await asyncio.wait_for(self._client.nthreads(), CONNECT_TIMEOUT_S)} - self._unfit.keys())
        return []

    @property
    def _is_connected(self) -> bool:
        return self._client is not None and self._client.status == "running"

    def _reconnect(self) -> asyncio.Task[None]:
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._connect())
        return self._connecting

    async def _connect(self) -> None:
        settings = self.settings
        if self._is_connected:
            return
        await self.close()
        try:
            distributed = await asyncio.to_thread(import_module, "distributed")
            security = distributed.Security(
                require_encryption=bool(settings.ca_file),
                tls_ca_file=settings.ca_file,
                tls_client_cert=settings.certificate_file,
                tls_client_key=settings.key_file,
            )
            self._client = await distributed.Client(
                settings.scheduler,
                security=security,
                timeout=CONNECT_TIMEOUT_S,
                asynchronous=True,
                set_as_default=False,
            )
            self._trouble = ""
        except ImportError:
            self._trouble = "Dask is not installed where the daemon runs. Install ledgerd with its `cluster` extra."
        except Exception as error:
            self._trouble = f"The scheduler at {settings.scheduler} cannot be reached: {error}."
