"""Offers attempts to a Dask cluster until a worker claims each. Offering one twice is safe."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ledgerd.cluster.leases import Lease
from ledgerd.cluster.task import UnfitWorker, check_worker, run_attempt
from ledgerd.config import Cluster as Settings
from ledgerd.core.authority import cannot_start_attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.event_loop import now_s
from ledgerd.log.ledger import now_ms
from ledgerd.plans.trial import Trial
from ledgerd.run.services import Obstacle, Services
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts.codes import Reason

CONNECT_TIMEOUT_S = 10
POLL_S = 0.5
MOST_TASK_ERRORS = 3


@dataclass
class _Offer:
    task: Callable[..., None]
    arguments: tuple[str, ...] = ()
    lease: Lease | None = None
    future: Any = None  # Dask forgets a task when its future is dropped, and would give its thread to another.

    @property
    def is_taken(self) -> bool:
        return self.lease.placed.is_set() if self.lease else bool(self.future and self.future.status == "finished")

    @property
    def is_over(self) -> bool:
        """Without having been taken. An error is left to be read."""
        return self.future.status not in ("pending", "error") and not self.is_taken

    async def pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.lease.placed.wait() if self.lease else asyncio.sleep(POLL_S / 5), POLL_S)


class Cluster:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.config.cluster or Settings("")
        self._client: Any = None
        self._connecting: asyncio.Task[None] | None = None
        self._trouble = ""
        self._unfit: set[str] = set()  # Workers' addresses, until the next run starts.
        self.is_reachable_by_workers = False
        self.leases: dict[tuple[str, int], Lease] = {}

    async def obstacle(self, plan: PlanState) -> Obstacle | None:
        """A reservation uses up an attempt slot for good, so none is made until a worker has answered."""
        if not self.is_reachable_by_workers:
            return Reason.CLUSTER_UNAVAILABLE, "Workers need a daemon that was started with --listen."
        await asyncio.shield(self._reconnect())
        if not self._is_connected:
            return Reason.CLUSTER_UNAVAILABLE, self._trouble
        self._unfit.clear()
        return await self._place(plan, _Offer(check_worker))

    async def run(
        self, trial: Trial, plan: PlanState, attempt: AttemptState, start: StartingState, placed: asyncio.Event
    ) -> Obstacle | None:
        lease = Lease(self._services, trial, plan, attempt, start, placed, self._settings.lease_s)
        self.leases[plan.digest, attempt.number] = lease
        offer = _Offer(run_attempt, (f"{plan.digest}/{attempt.number}", lease.ticket), lease)
        try:
            return await self._place(plan, offer) or await lease.see_through()
        finally:
            del self.leases[plan.digest, attempt.number]

    async def close(self) -> None:
        with suppress(Exception):
            await asyncio.wait_for(self._client.close(), 2)
        self._client = None

    async def _place(self, plan: PlanState, offer: _Offer) -> Obstacle | None:
        deadline, errors = now_s() + self._settings.wait_s, 0
        while not offer.is_taken:
            if reason := (offer.lease and offer.lease.refusal) or cannot_start_attempts(plan, now_ms()):
                return reason, ""
            if now_s() > deadline:
                return Reason.CLUSTER_UNAVAILABLE, f"No worker came within {self._settings.wait_s:g} s. {self._trouble}"
            if offer.future and offer.future.status == "error":
                cause, is_known = await self._note_error(offer.future)
                errors += not (is_known and await self._fit_workers())
                if errors >= MOST_TASK_ERRORS and not offer.is_taken:
                    return Reason.CLUSTER_UNAVAILABLE, cause
                offer.future = None
            if offer.future and (offer.future.client is not self._client or offer.is_over):
                offer.future = None
            if not self._is_connected:
                self._reconnect()
            elif offer.future is None and not offer.is_taken:
                offer.future = await self._submit(offer)
            await offer.pause()
        return None

    async def _submit(self, offer: _Offer) -> Any:
        # Loosely, or a task would wait for ever on a worker that has left since.
        where = {"workers": fit, "allow_other_workers": True} if (fit := await self._fit_workers()) else {}
        try:
            return self._client.submit(offer.task, *offer.arguments, key=f"ledgerd-{secrets.token_hex(16)}", **where)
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
        if address not in self._unfit:
            logging.warning("passing over a worker", extra={"facts": {"address": address, "cause": cause}})
            self._unfit.add(address)
        return cause, True

    async def _fit_workers(self) -> list[str]:
        """Empty unless some are unfit."""
        with suppress(Exception):
            if self._unfit:
                return sorted({*await asyncio.wait_for(self._client.nthreads(), CONNECT_TIMEOUT_S)} - self._unfit)
        return []

    @property
    def _is_connected(self) -> bool:
        return self._client is not None and self._client.status == "running"

    def _reconnect(self) -> asyncio.Task[None]:
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._connect())
        return self._connecting

    async def _connect(self) -> None:
        settings = self._settings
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
