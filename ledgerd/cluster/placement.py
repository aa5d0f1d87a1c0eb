"""Offers attempts to a Dask cluster until a worker claims each. Offering one twice is safe."""

import asyncio
import secrets
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from ledgerd.cluster.leases import Lease
from ledgerd.cluster.task import run_attempt
from ledgerd.config import Cluster as Settings
from ledgerd.core.authority import cannot_start_attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.log.ledger import now_ms
from ledgerd.run.readiness import Obstacle
from ledgerd.run.services import Services
from ledgerd.study.trial import Trial
from ledgerd_contracts.codes import Reason

CONNECT_TIMEOUT_S = 10
POLL_S = 0.5
MOST_TASK_ERRORS = 3


class Cluster:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.config.cluster or Settings("")
        self._client: Any = None
        self._connecting: asyncio.Task[None] | None = None
        self._trouble = ""
        self.is_reachable_by_workers = False
        self.leases: dict[tuple[str, int], Lease] = {}

    async def obstacle(self) -> Obstacle | None:
        if not self.is_reachable_by_workers:
            return Reason.CLUSTER_UNAVAILABLE, "Workers need a daemon that was started with --listen."
        await asyncio.shield(self._reconnect())
        return None if self._is_connected else (Reason.CLUSTER_UNAVAILABLE, self._trouble)

    async def run(self, trial: Trial, plan: PlanState, attempt: AttemptState, placed: asyncio.Event) -> Obstacle | None:
        lease = Lease(self._services, trial, plan, attempt, placed, self._settings.lease_s)
        self.leases[plan.digest, attempt.number] = lease
        futures: list[Any] = []  # Dask forgets a task when its future is dropped, and would give its thread to another.
        try:
            obstacle = await self._place(lease, futures)
            if obstacle is None:
                await lease.see_through()
            return obstacle
        finally:
            del self.leases[plan.digest, attempt.number]

    async def close(self) -> None:
        with suppress(Exception):
            await asyncio.wait_for(self._client.close(), 2)
        self._client = None

    async def _place(self, lease: Lease, futures: list[Any]) -> Obstacle | None:
        deadline, errors = time.monotonic() + self._settings.wait_s, 0
        while not lease.placed.is_set():
            if reason := lease.refusal or cannot_start_attempts(lease.plan, now_ms()):
                return reason, ""
            if time.monotonic() > deadline:
                return Reason.CLUSTER_UNAVAILABLE, f"No worker came within {self._settings.wait_s:g} s. {self._trouble}"
            if futures and futures[0].status == "error" and (errors := errors + 1) >= MOST_TASK_ERRORS:
                error = await _error_of(futures[0])
                return None if lease.placed.is_set() else (Reason.CLUSTER_UNAVAILABLE, f"A worker says: {error}")
            if futures and (futures[0].client is not self._client or futures[0].status != "pending"):
                futures.clear()
            if not self._is_connected:
                self._reconnect()
            elif not futures:
                futures += self._offer(lease)
            with suppress(TimeoutError):
                await asyncio.wait_for(lease.placed.wait(), POLL_S)
        return None

    def _offer(self, lease: Lease) -> list[Any]:
        attempt_id = f"{lease.plan.digest}/{lease.attempt.number}"
        try:
            return [self._client.submit(run_attempt, attempt_id, lease.ticket, key=f"ledgerd-{secrets.token_hex(16)}")]
        except Exception as error:
            self._trouble = f"Cause: {error!r}."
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


async def _error_of(future: Any) -> str:
    try:
        return repr(await asyncio.wait_for(future.exception(), CONNECT_TIMEOUT_S))
    except Exception as error:
        return repr(error)
