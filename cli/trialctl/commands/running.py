"""`submit`, `watch` and `cancel`."""

from typing import Annotated

import typer

from ledgerd.errors import BadInput
from ledgerd.money import dollars
from ledgerd.reporting.phrases import short
from ledgerd.reporting.statuses import next_steps
from ledgerd.terminal import tell
from ledgerd_contracts.codes import Isolation
from ledgerd_contracts.views import DEFAULT_CONCURRENCY, RunOrder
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
    json: Json = False,
) -> None:
    """Freeze a study and run it, or resume it.

    With --max-usd this also signs the authorization. The run goes on if you close the terminal.
    """
    from trialctl import conclusion, launch, references, signing

    if validity_ms is not None and max_microusd is None:
        raise BadInput("--expires belongs to an authorization, so it needs --max-usd.")
    client, status, preview = references.frozen(
        study, launch.Need.RUN, rehearse=rehearse or players, expect=expect_plan, new_plan=new_plan, players=players
    )
    if status.finished:
        tell(f"Plan {short(status.plan)} has run already. To run it afresh, raise `round` in study.toml.")
    elif max_microusd is not None and status.design.needs_authorization:
        status = signing.authorize(client, status, signing.Caps(max_microusd, validity_ms), isolation, yes)
    if preview and max_microusd is not None and max_microusd < preview.forecast.least_cap_microusd:
        least = dollars(preview.forecast.least_cap_microusd)
        tell(f"Warning: the cap is below {least}, which one case's arms must reserve together before they start.")
    status = client.start_run(status.plan, RunOrder(concurrency, isolation, cluster=cluster))
    conclusion.conclude(client, status, json=json, detach=detach)


def watch(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Follow a run until it ends."""
    from trialctl import conclusion, references

    conclusion.conclude(*references.find(study, rehearse, prefer="running"), json=json)


def cancel(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Stop a run. `submit` resumes it.

    Answers that are already being paid for are awaited and kept.
    """
    from trialctl import output, progress, references, summaries

    client, status = references.find(study, rehearse, prefer="running")
    if not status.running:
        tell(f"Plan {short(status.plan)} is not running.")
    status = progress.follow(client, client.cancel(status.plan))
    output.result(json, status, summaries.describe_status)
    for step in next_steps(status):
        tell(step)
