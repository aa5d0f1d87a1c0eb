"""`authorize` and `revoke`."""

from contextlib import suppress

from ledgerd.errors import Problem, Refusal
from ledgerd.reporting.phrases import short
from ledgerd.terminal import tell
from ledgerd_contracts.codes import Isolation
from trialctl import options
from trialctl.options import Json, StudyArgument


def authorize(
    study: StudyArgument,
    max_microusd: options.MaxUsd,
    validity_ms: options.Expires = None,
    max_attempts: options.MaxAttempts = None,
    max_requests: options.MaxRequests = None,
    max_requests_per_attempt: options.MaxRequestsPerAttempt = None,
    isolation: options.IsolationOption = Isolation.SANDBOX,
    expect_plan: options.ExpectPlan = None,
    new_plan: options.NewPlan = False,
    rehearse: options.Rehearse = False,
    yes: options.Yes = False,
    json: Json = False,
) -> None:
    """Sign a permission to run a plan, with its caps.

    A folder is frozen first. This replaces any earlier authorization, also in mid-run.
    """
    from trialctl import launch, output, references, signing, summaries

    client, status, preview = references.frozen(
        study, launch.Need.PLAN, rehearse=rehearse, expect=expect_plan, new_plan=new_plan
    )
    caps = signing.Caps(max_microusd, validity_ms, max_attempts, max_requests, max_requests_per_attempt)
    with suppress(Problem):  # Whatever keeps it from running is told when it is submitted.
        signing.warn_of_a_low_cap(preview or client.briefing(status.plan).preview, max_microusd)
    output.result(json, status := signing.authorize(client, status, caps, isolation, yes), summaries.describe_status)
    if status.units_waiting and not status.running:
        tell(f"Run it with: trialctl submit {short(status.plan)}{' --cluster' * status.cluster}")


def revoke(study: StudyArgument = ".", rehearse: options.Rehearse = False, json: Json = False) -> None:
    """Withdraw a plan's authorization. No further request is sent."""
    from trialctl import output, references, signing, summaries

    client, status = references.find(study, rehearse, prefer="running")
    if status.authorization is None:
        raise Refusal(f"Plan {short(status.plan)} has no authorization to revoke.", code="not_authorized")
    output.result(json, status if status.revoked else signing.revoke(client, status), summaries.describe_status)
