"""Follows a run on stderr: a live bar in a terminal, and a line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from ledgerd.errors import NoDaemon
from ledgerd.home import Home
from ledgerd.lock import lock_holder
from ledgerd.reporting.phrases import short
from ledgerd.reporting.statuses import spending_of, units_done
from ledgerd.terminal import inert, tell
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.views import Status
from trialctl.client import Client

REFRESH_S = 0.2
PLAIN_LINE_EVERY_S = 10
INTERRUPTED = 130
PATIENCE_S = 300

Show = Callable[[Status], None]


def follow(client: Client, status: Status) -> Status:
    """Returns when the run has ended."""
    if not status.running:
        return status
    try:
        with _bar(status) if sys.stderr.isatty() else _lines() as show:
            while status.running or _will_resume(status):
                status = _next_status(client, status)
                show(status)
    except KeyboardInterrupt:
        plan = short(status.plan)
        tell(f"The run goes on. Follow it with `trialctl watch {plan}`, or stop it with `trialctl cancel {plan}`.")
        raise typer.Exit(INTERRUPTED) from None
    return status


def _will_resume(status: Status) -> bool:
    return status.stop_reason is Reason.DAEMON_RESTARTED and status.units_waiting > 0


def _next_status(client: Client, status: Status) -> Status:
    """Outlasts a restart, or a network that is gone for a while."""
    owner = lock_holder(client.place) if isinstance(client.place, Home) else None
    for waited_s in range(PATIENCE_S):
        try:
            time.sleep(0 if status.running else REFRESH_S)
            return client.status(status.plan, wait_s=REFRESH_S)
        except NoDaemon:
            if isinstance(client.place, Home) and not _still_has_lock(client.place, owner):
                raise
            if not waited_s:
                tell("The daemon does not answer. Waiting for it.")
            time.sleep(1)
    return client.status(status.plan)


def _still_has_lock(home: Home, pid: int | None) -> bool:
    time.sleep(REFRESH_S)  # One that was killed has let go of its lock by then.
    return pid is not None and lock_holder(home) == pid


def _figures(status: Status) -> str:
    trouble = f", {status.units_needing_a_person} missing" if status.units_needing_a_person else ""
    return f"{units_done(status)}/{status.design.units} units{trouble}, {spending_of(status)}"


@contextmanager
def _bar(first: Status) -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[figures]}", markup=False),
        TimeRemainingColumn(compact=True, elapsed_when_finished=True),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(
            inert(first.name), total=first.design.units, completed=units_done(first), figures=_figures(first)
        )
        yield lambda status: progress.update(task, completed=units_done(status), figures=_figures(status))


@contextmanager
def _lines() -> Iterator[Show]:
    last = time.monotonic()

    def show(status: Status) -> None:
        nonlocal last
        if not status.running or time.monotonic() - last > PLAIN_LINE_EVERY_S:
            tell(_figures(status))
            last = time.monotonic()

    yield show
