"""`regrade`."""

from typing import Annotated

import typer

from ledgerd.errors import Refusal
from ledgerd.reporting.phrases import short
from ledgerd.terminal import tell
from ledgerd_contracts.codes import Isolation
from ledgerd_contracts.views import DEFAULT_CONCURRENCY, RunOrder
from trialctl import options


def regrade(
    study: options.StudyArgument = ".",
    max_microusd: options.OptionalMaxUsd = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is signed and kept.")] = "",
    concurrency: options.Concurrency = DEFAULT_CONCURRENCY,
    isolation: options.IsolationOption = Isolation.SANDBOX,
    rehearse: options.Rehearse = False,
    json: options.Json = False,
) -> None:
    """Grade errors again from stored evidence, and apply a folder's changed graders as an amendment.

    No agent runs. An amendment is reported beside the frozen analysis, never instead of it.
    """
    from ledgerd.study.reading import study_folder
    from trialctl import conclusion, launch, plans, references, signing

    client, status = references.find(study, rehearse, launch.Need.RUN, prefer="begun")
    if not status.attempts:
        raise Refusal(f"Plan {short(status.plan)} has not run, so it has no evidence.", code="no_evidence")
    amendment = None
    if study_folder(study):
        read = references.read_study(study)
        with read.locating_errors():
            amendment = client.propose_amendment(status.plan, read.submission(rehearse=False)).amendment
    if amendment or status.grade_errors:
        status = signing.regrade(client, status, amendment, reason)
    if amendment:
        new = [each.plain_name for each in amendment.graders if each.name.startswith(f"{len(status.amendments)}:")]
        tell(f"Recorded amendment {len(status.amendments)}: {', '.join(new) or 'the same graders'}.")
    if status.grades_awaited:
        if max_microusd is not None:
            status = signing.authorize(client, status, signing.Caps(max_microusd), isolation)
        status = client.start_run(status.plan, RunOrder(concurrency, isolation, regrade=True))
    elif not amendment:
        tell("Nothing to regrade: no grade is an error, and these graders have been applied.")
    conclusion.conclude(plans.Plan(client, status.plan), json=json)
