"""Follows a run on stderr: a live bar in a terminal, and a line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from ledgerd.terminal import inert, tell
from ledgerd_contracts.codes import State
from ledgerd_contracts.views import Status
from trialctl.client import Client
from trialctl.output import short
from trialctl.summaries import spending_of

REFRESH_S = 0.2
PLAIN_LINE_EVERY_S = 10
INTERRUPTED = 130

Show = Callable[[Status], None]


def follow(client: Client, status: Status) -> Status:
    """Returns when the run has ended."""
    if not status.running:
        return status
    try:
        with _bar(status) if sys.stderr.isatty() else _lines() as show:
            while status.running:
                status = client.status(status.plan, wait_s=REFRESH_S)
                show(status)
    except KeyboardInterrupt:
        plan = short(status.plan)
        tell(f"The run goes on. Follow it with `trialctl watch {plan}`, or stop it with `trialctl cancel {plan}`.")
        raise typer.Exit(INTERRUPTED) from None
    return status


def _done(status: Status) -> int:
    ended = sum(status.units.get(state, 0) for state in (State.SUCCEEDED, State.FAILED_KNOWN, State.RESULT_UNKNOWN))
    return min(ended, status.design.units - status.units_waiting)


def _figures(status: Status) -> str:
    trouble = f", {status.units_needing_a_person} missing" if status.units_needing_a_person else ""
    return f"{_done(status)}/{status.design.units} units{trouble}, {spending_of(status)}"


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
            inert(first.name), total=first.design.units, completed=_done(first), figures=_figures(first)
        )
        yield lambda status: progress.update(task, completed=_done(status), figures=_figures(status))


@contextmanager
def _lines() -> Iterator[Show]:
    last = time.monotonic()

    def show(status: Status) -> None:
        nonlocal last
        if not status.running or time.monotonic() - last > PLAIN_LINE_EVERY_S:
            tell(_figures(status))
            last = time.monotonic()

    yield show
