"""`submit`, `watch` and `cancel`."""

from decimal import Decimal
from typing import Annotated

import typer

from ledgerd.reporting.phrases import short
from ledgerd.reporting.statuses import next_steps
from ledgerd.terminal import tell
from ledgerd_contracts.codes import Isolation
from ledgerd_contracts.views import DEFAULT_CONCURRENCY
from trialctl import options
from trialctl.options import Json, Rehearse, StudyArgument


def submit(
    study: StudyArgument = ".",
    max_microusd: options.OptionalMaxUsd = None,
    concurrency: options.Concurrency = DEFAULT_CONCURRENCY,
    detach: options.Detach = False,
    rehearse: Rehearse = False,
    players: Annotated[
        bool, typer.Option("--players", help="Rehearse a tool world with the reference players.")
    ] = False,
    new_plan: options.NewPlan = False,
    expect_plan: options.ExpectPlan = None,
    validity_ms: options.Expires = None,
    isolation: options.IsolationOption = Isolation.SANDBOX,
    cluster: options.OnCluster = False,
    yes: options.Yes = False,
    check: Annotated[bool, typer.Option(help="First check the cases that have a solution.")] = True,
    json: Json = False,
) -> None:
    """Freeze a study and run it, or resume it.

    With --max-usd this also signs the authorization. The run goes on if you close the terminal.
    """
    from trialctl import conclusion, plans

    plan = plans.submit(
        study,
        None if max_microusd is None else str(Decimal(max_microusd) / 10**6),
        concurrency=concurrency,
        rehearse=rehearse,
        players=players,
        new_plan=new_plan,
        expect_plan=expect_plan,
        expires_s=validity_ms and validity_ms / 1000,
        isolation=isolation,
        cluster=cluster,
        yes=yes,
        check=check,
    )
    conclusion.conclude(plan, json=json, detach=detach)


def watch(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Follow a run until it ends."""
    from trialctl import conclusion, plans

    conclusion.conclude(plans.find(study, rehearse=rehearse, running=True), json=json)


def cancel(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Stop a run. `submit` resumes it.

    Answers that are already being paid for are awaited and kept.
    """
    from trialctl import output, plans, progress, summaries

    plan = plans.find(study, rehearse=rehearse, running=True)
    if not plan.status().running:
        tell(f"Plan {short(plan.digest)} is not running.")
    status = progress.follow(plan, plan.cancel())
    output.result(json, status, summaries.describe_status)
    for step in next_steps(status):
        tell(step)
