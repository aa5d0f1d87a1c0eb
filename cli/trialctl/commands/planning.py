"""`plan` and `freeze`."""

from pathlib import Path
from typing import Annotated

import typer

from trialctl.options import ExpectPlan, Json, Rehearse, StudyArgument


def plan(
    study: StudyArgument = ".",
    effect: Annotated[
        float | None, typer.Option(min=0.001, max=0.999, help="The effect to plan for: 0.1 is ten points.")
    ] = None,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Check a study's folder, and show its units, cost and what it can detect.

    Makes no call and records nothing. Given a frozen plan's name or digest, it shows what that will run.
    """
    from ledgerd.study.reading import study_folder
    from trialctl import approval, launch, output, references, summaries

    if study_folder(study) is None and not Path(study).exists():
        client, status = references.find(study, rehearse)
        output.result(json, client.briefing(status.plan), approval.describe_briefing)
        return
    read = references.read_study(study)
    read.require_a_difference()
    submission = read.submission(rehearse)
    client = launch.connect(launch.Need.PLAN)
    with read.locating_errors():
        preview = client.preview(submission, effect)
    references.tell_about(preview)
    output.result(json, preview, summaries.describe_preview)


def freeze(
    study: StudyArgument = ".", rehearse: Rehearse = False, expect_plan: ExpectPlan = None, json: Json = False
) -> None:
    """Record a study's folder as a plan, without running it."""
    from trialctl import launch, output, references, summaries

    _, status, preview = references.frozen(
        study, launch.Need.PLAN, rehearse=rehearse, expect=expect_plan, new_plan=True
    )
    if preview:
        output.result(json, preview, summaries.describe_preview)
    else:
        output.result(json, status, summaries.describe_status)
