"""`recover`."""

from typing import Annotated

import typer

from ledgerd.errors import BadInput, Refusal
from ledgerd.reporting.phrases import count, short
from ledgerd.terminal import tell
from ledgerd_contracts.codes import Isolation, Recovery
from ledgerd_contracts.views import DEFAULT_CONCURRENCY, RunOrder, UnitView
from trialctl import options


def recover(
    study: options.StudyArgument = ".",
    retry: Annotated[bool, typer.Option("--retry", help="Run new attempts, and wait for them.")] = False,
    abandon: Annotated[bool, typer.Option("--abandon", help="Leave them missing for good.")] = False,
    unit: Annotated[list[str] | None, typer.Option(help="Only this case/arm/repetition. Repeatable.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is signed and kept.")] = "",
    concurrency: options.Concurrency = DEFAULT_CONCURRENCY,
    isolation: options.IsolationOption = Isolation.SANDBOX,
    cluster: options.OnCluster = False,
    detach: options.Detach = False,
    rehearse: options.Rehearse = False,
    json: options.Json = False,
) -> None:
    """List, retry or abandon the units that have no outcome.

    These are units whose result is unknown, or that failed through no fault of the agent. Without --unit,
    --retry also goes on with the units that never started.
    """
    from trialctl import conclusion, launch, output, plans, references, signing, summaries, units

    if retry and abandon:
        raise BadInput("Give --retry or --abandon, not both.")
    if (retry or abandon) and not reason.strip():
        raise BadInput('Say why, for the record: --reason "the laptop lost power"')
    client, status = references.find(study, rehearse, launch.Need.RUN if retry else launch.Need.READ)
    chosen = _choose(client.units(status.plan), unit)
    plan = short(status.plan)
    if not abandon and (final := sum(each.number < status.units_looked_at for each in chosen)):
        tell(f"Note: a look has counted {final} of these as missing, for good. A retry gives only an amendment.")
        tell("For a verdict that counts them, raise `round` in study.toml.")
    if not (retry or abandon):
        output.result(json, chosen, lambda _: units.describe_units(chosen) if chosen else "Nothing to recover.")
        if chosen:
            place = " --cluster" * status.cluster
            who = "An approver decides" if status.team else "Decide"
            tell(f"{who} with: trialctl recover {plan} --retry{place} --reason TEXT (or --abandon)")
        return
    action = Recovery.RETRY if retry else Recovery.ABANDON
    if attempts := [each.attempt for each in chosen if each.attempt is not None and each.recovery is not action]:
        status = signing.recover(client, status, action, attempts, reason)
    elif not chosen:
        tell("Nothing to recover.")
    if abandon:
        if chosen:
            tell(f"Abandoned {count(len(chosen), 'unit')}, which will count as missing for good.")
        output.result(json, status, summaries.describe_status)
        return
    if chosen or status.attempts:
        order = RunOrder(concurrency, isolation, [each.number for each in chosen] if unit else None, cluster=cluster)
        status = client.start_run(status.plan, order)
    conclusion.conclude(plans.Plan(client, status.plan), json=json, detach=detach)


def _choose(units: list[UnitView], names: list[str] | None) -> list[UnitView]:
    from ledgerd.toml import nearest

    by_name = {each.unit: each for each in units}
    for name in names or ():
        if name not in by_name:
            raise BadInput(f"The plan has no unit `{name}`. {nearest(name, by_name)}")
        if not by_name[name].recoverable:
            raise Refusal(
                f"{name} is {by_name[name].state} and cannot be recovered: only an unknown result or an "
                "infrastructure failure can, unless it was abandoned. This command spent nothing.",
                code="not_recoverable",
            )
    return [each for each in units if each.recoverable and (not names or each.unit in names)]
