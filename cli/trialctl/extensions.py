"""Signs for an inconclusive study's extension."""

from ledgerd.errors import BadInput, Refusal
from ledgerd.text.figures import count, dollars, roughly, round_dollars
from ledgerd.text.refusals import refusal
from ledgerd.text.terminal import tell
from ledgerd_contracts.codes import Isolation, Reason, Verdict
from ledgerd_contracts.reports import ExtensionReport, Report
from ledgerd_contracts.views import Status
from trialctl.daemon import signing
from trialctl.daemon.client import Client


def sign_extension(
    client: Client, status: Status, more_microusd: int | None, validity_ms: int | None, isolation: Isolation, yes: bool
) -> Status:
    """Of one that is unfinished, it signs for the same money again and not for more."""
    report = client.report(status.plan, in_full=False)
    extension = report.extension
    if extension is None or (extension.made and not (status.running or status.units_waiting)):
        raise _refusal(status, report)
    if status.design.needs_authorization:
        if more_microusd is None:
            cost = f" It is expected to cost {roughly(each)}." if (each := extension.expected_microusd) else ""
            raise BadInput(f"Say how much more the extension may spend, with --max-usd N.{cost} Nothing was spent.")
        # First, so that a refusal to sign for this much leaves the plan as it was.
        units = status.design.units * (1 if extension.made else 2)
        attempts = (2 + status.design.retries) * units
        caps = signing.Caps(extension.spent_before_microusd + more_microusd, validity_ms, attempts)
        status = signing.authorize(client, status, caps, isolation, yes)
    if not extension.made:
        status = signing.extend(client, status)
    _announce(status, extension, more_microusd)
    return status


def _refusal(status: Status, report: Report) -> Refusal:
    if not status.design.analysis.extensions:
        reason = Reason.NO_EXTENSION
    elif report.extension:
        reason = Reason.ALREADY_EXTENDED
    elif status.running:
        reason = Reason.RUN_IN_PROGRESS
    else:
        is_open = any(each.verdict is Verdict.INCONCLUSIVE for each in report.comparisons)
        reason = Reason.UNITS_WAITING if is_open or status.units_waiting else Reason.ALREADY_DECIDED
    return refusal(reason, status.plan, "", status.cluster, status.team)


def _announce(status: Status, extension: ExtensionReport, more_microusd: int | None) -> None:
    repetitions, units = count(status.design.repetitions, "repetition"), count(status.units_waiting, "unit")
    said = f"Extended to {repetitions}, with {units} to run"
    if more_microusd and not status.design.free:
        said += f", for up to {round_dollars(more_microusd)} on top of {dollars(extension.spent_before_microusd)}"
    tell(f"{said}.")
    if (expected := extension.expected_microusd) and more_microusd is not None and more_microusd < expected:
        if status.design.analysis.least_blocks:
            outcome = "The verdict will rest on the pairs that this pays for, and there is no third look"
        else:
            outcome = "The others will be missing until you run this command with a higher sum"
        tell(f"Warning: they would all cost about {roughly(expected)}. {outcome}.")
