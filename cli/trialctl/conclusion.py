"""How every command that runs a plan ends: its result, what is left to do, and its exit code."""

import typer

from ledgerd.analysis.caveats import void_promises
from ledgerd.errors import Refusal
from ledgerd.reporting.phrases import short
from ledgerd.reporting.statuses import next_steps
from ledgerd.terminal import tell
from ledgerd_contracts.codes import ReviewStage
from trialctl import output
from trialctl.plans import Plan
from trialctl.progress import follow
from trialctl.reports import summarize_report
from trialctl.summaries import describe_status, describe_void

FAILURES_SHOWN = 3


def conclude(plan: Plan, *, json: bool, detach: bool = False) -> None:
    status = plan.status()
    if status.unsandboxed and status.running and (json or detach):
        tell(describe_void(void_promises(True, status.design.unmetered)))
    if detach and status.running:
        output.result(json, status, describe_status)
        tell(f"Follow it with: trialctl watch {short(status.plan)}")
        return
    status = follow(plan, status)
    if json or not status.attempts:
        output.result(json, status, describe_status)
    else:
        output.say(summarize_report(plan.report(in_full=False)))
    if status.units_needing_a_person:
        _tell_failures(plan)
    if status.stop_detail and not status.units_waiting:
        tell(f"Warning: {status.stop_detail}")
    if status.grade_errors:
        tell(f"Grades that are errors: {status.grade_errors}. See why with `trialctl show`, and try them again with:")
        tell(f"  trialctl regrade {short(plan.digest)}")
    if status.finished and status.review is ReviewStage.NOT_BEGUN:
        tell(f"Begin its blinded review with: trialctl review packet {short(status.plan)} -o packet.html")
    if steps := next_steps(status):
        tell("\n".join(steps))
        raise typer.Exit(Refusal.exit_code)


def _tell_failures(plan: Plan) -> None:
    """One example of each cause, since a provider's own words usually say what to fix."""
    examples = {unit.cause: unit for unit in plan.units() if unit.recoverable and not unit.recovery}
    for unit in list(examples.values())[:FAILURES_SHOWN]:
        attempts = plan.unit(unit.unit).attempts
        failures = [each.evidence.failure for each in attempts if each.evidence and each.attempt == unit.attempt]
        detail = "".join(f": {' '.join(each.detail.split())[:300]}" for each in failures if each and each.detail)
        tell(f"{unit.unit} is {unit.state} ({unit.cause}){detail}")
