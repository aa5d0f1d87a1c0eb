"""Ends an attempt that runs too long, falls silent, floods its output or loses its authorization."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ledgerd.gateway.line import Line
from ledgerd.run.agents.workplace import Workplace
from ledgerd.study.arms import Arm
from ledgerd_contracts import Cause, Evidence, Failure
from ledgerd_contracts.codes import Reason

WATCH_INTERVAL_S = 0.25
GRACE_S = 30  # For a host to hand in what it has, once its attempt has been ended.

ResultT = TypeVar("ResultT")


async def unless(stop: Callable[[], Reason | None], work: Coroutine[Any, Any, ResultT]) -> ResultT | Reason:
    """Does the work, and cancels it once there is a reason to stop."""
    if reason := stop():
        work.close()
        return reason
    task = asyncio.create_task(work)
    while not (await asyncio.wait([task], timeout=WATCH_INTERVAL_S))[0]:
        if reason := stop():
            task.cancel()
            await asyncio.wait([task])
            return reason
    return task.result()


class Supervisor:
    def __init__(self, line: Line, arm: Arm, workplace: Workplace | None) -> None:
        self._line, self._arm, self._workplace = line, arm, workplace
        self._started = time.monotonic()
        self._last_sign_s = 0.0
        line.on_answer = self._note_sign_of_life
        if workplace:
            workplace.on_output = self._note_sign_of_life

    async def supervise(self, host: asyncio.Task[Evidence]) -> Evidence:
        line, workplace = self._line, self._workplace
        closed = asyncio.create_task(line.closed.wait())
        while not host.done() and not closed.done():
            await asyncio.wait([host, closed], timeout=WATCH_INTERVAL_S, return_when=asyncio.FIRST_COMPLETED)
            if not host.done() and (failure := self._transgression()):
                line.fail(failure)
        closed.cancel()
        if workplace and workplace.process:
            if workplace.process.is_flooded:
                line.fail(Failure(Cause.OUTPUT_LIMIT, "it printed more than can be kept"))
            workplace.process.end()
        await asyncio.wait([host], timeout=GRACE_S)
        if host.done() and not host.cancelled():
            return host.result()
        host.cancel()
        await asyncio.wait([host], timeout=GRACE_S)
        return Evidence(failure=Failure(Cause.HOST_ERROR, "the host handed in no evidence"))

    def _own_time_s(self) -> float:
        # The monotonic clock stands still while the machine sleeps.
        return time.monotonic() - self._started - self._line.waited_s

    def _note_sign_of_life(self) -> None:
        self._last_sign_s = self._own_time_s()

    def _transgression(self) -> Failure | None:
        settings, process = self._arm.settings, self._workplace and self._workplace.process
        # A one-request host's answer is being paid for either way, so it is left to arrive and count.
        if (self._arm.makes_one_request and self._line.is_waiting) or (process and process.said_its_last):
            return None
        if self._own_time_s() > settings.timeout_s:
            return Failure(Cause.TIMEOUT, f"it ran for more than {settings.timeout_s:g} s")
        if process and self._own_time_s() - self._last_sign_s > settings.idle_timeout_s:
            return Failure(Cause.TIMEOUT, f"it printed and asked nothing for {settings.idle_timeout_s:g} s")
        return self._line.withdrawal()
