"""Follows a run on stderr: a live bar in a terminal, and a line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from ledgerd.reporting.phrases import short
from ledgerd.reporting.statuses import spending_of, units_done
from ledgerd.terminal import inert, tell
from ledgerd_contracts.views import Status
from trialctl.plans import Plan

PLAIN_LINE_EVERY_S = 10
INTERRUPTED = 130

Show = Callable[[Status], None]


def follow(plan: Plan, status: Status) -> Status:
    """Returns when the run has ended."""
    if not status.running:
        return status
    try:
        with _bar(status) if sys.stderr.isatty() else _lines() as show:
            return plan.wait(on_progress=show)
    except KeyboardInterrupt:
        name = short(plan.digest)
        tell(f"The run goes on. Follow it with `trialctl watch {name}`, or stop it with `trialctl cancel {name}`.")
        raise typer.Exit(INTERRUPTED) from None


def _figures(status: Status) -> str:
    if status.step:
        return status.step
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
