"""`list`, `status` and `show`."""

from ledgerd.reporting.statuses import next_steps
from ledgerd.terminal import tell
from trialctl.options import Json, Rehearse, StudyArgument, UnitArgument, study_and_unit


def list_plans(json: Json = False) -> None:
    """List the ledger's plans, oldest first."""
    from trialctl import launch, output, summaries

    output.result(json, launch.connect().plans(), summaries.describe_plans)


def status(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Show where a plan stands, and what it has spent."""
    from trialctl import output, references, summaries

    _, found = references.find(study, rehearse)
    output.result(json, found, summaries.describe_status)
    for step in next_steps(found):
        tell(step)


def show(
    study: StudyArgument = ".",
    unit: UnitArgument = None,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """List a plan's units, or show one unit's prompt, answer and grades."""
    from trialctl import output, references, summaries, units

    study, unit = study_and_unit(study, unit)
    client, found = references.find(study, rehearse, prefer="begun")
    if unit is not None:
        output.result(json, client.unit(found.plan, unit), units.describe_unit)
        return
    if found.rehearsal:
        tell(f"{summaries.REHEARSAL}.")
    output.result(json, client.units(found.plan), units.describe_units)
