"""`mine` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import CheckFailed
from ledgerd.terminal import tell
from ledgerd_contracts.codes import Isolation
from trialctl.options import Json

INTERRUPTED = 130

Jobs = Annotated[int | None, typer.Option(min=1, max=256, metavar="N", help="Cases at once. [default: one a core]")]


def mine(
    repository: Annotated[Path, typer.Argument(metavar="REPO", help="A git clone. It is never changed.")],
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The study to write, or go on with.")],
    setup: Annotated[str | None, typer.Option(metavar="CMD", help="Installs what the tests need.")] = None,
    test: Annotated[str | None, typer.Option(metavar="CMD", help="Runs the tests.")] = None,
    cases: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Stop at so many.")] = 20,
    since: Annotated[str | None, typer.Option(metavar="REF", help="Take only later commits.")] = None,
    junit: Annotated[str | None, typer.Option(metavar="GLOB", help="The JUnit XML that the tests write.")] = None,
    python: Annotated[str | None, typer.Option(metavar="PROGRAM", help="The Python for the set-up.")] = None,
    timeout: Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="For one run of the tests.")] = 180,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Write a study whose cases are real changes from a repository's history.

    It calls no model, and runs the repository's code only in the sandbox. Left out, the two commands are proposed from
    the repository's files. Run it again to go on after an interruption, or for more cases.
    """
    from trialctl import output
    from trialctl.mining.mine import Order, mine

    try:
        result, summary, step = mine(Order(repository, folder, setup, test, junit, python, cases, since, timeout, jobs))
    except KeyboardInterrupt:
        tell("Stopped. The cases so far are kept, and the same command goes on from there.")
        raise typer.Exit(INTERRUPTED) from None
    output.result(json, result, lambda _: summary)
    if json:
        tell(summary)
    if not result.cases:
        raise typer.Exit(CheckFailed.exit_code)
    tell(step)


def check(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A study's folder.")] = ".",
    isolation: Annotated[Isolation, typer.Option(help="With none, it runs outside the sandbox.")] = Isolation.SANDBOX,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Grade each case untouched and with its known solution.

    Exits 1, naming the cases that pass untouched, fail when solved, or give their solution away. It is free, needs no
    daemon, and runs in the sandbox on this machine.
    """
    from trialctl import checking, output, references
    from trialctl.local_runs import local_runs

    read = references.read_study(study)
    with local_runs(isolation, jobs) as runs:
        found = checking.Checker(read, runs).check(range(len(read.draft.cases)))
    output.result(json, found, checking.describe)
    if not found.ok:
        raise typer.Exit(CheckFailed.exit_code)
