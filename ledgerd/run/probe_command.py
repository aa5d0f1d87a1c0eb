"""`trialctl probe`: as much of a run's first steps as the plan's authorization allows, outside any run."""

from ledgerd.core.authority import lacks_authority
from ledgerd.core.state import PlanState
from ledgerd.environments.selection import RunEnvironment
from ledgerd.errors import BadInput
from ledgerd.log.ledger import now_ms
from ledgerd.plans.trial import Trial
from ledgerd.run.feature_probe import probe_features
from ledgerd.run.preflight import NotReady, load_trial, require_sandbox
from ledgerd.run.probe import probe, stops_a_run
from ledgerd.run.services import Services
from ledgerd.run.setups import prepare_starts
from ledgerd.text.figures import short
from ledgerd.text.refusals import refusal
from ledgerd.workspaces.start import StartingStates
from ledgerd_contracts.codes import Isolation, Mode
from ledgerd_contracts.views import UNTRIED, WARNING, Finding, ProbeView


async def probe_plan(services: Services, plan: PlanState) -> ProbeView:
    if plan.design.mode is not Mode.AGENT or plan.design.unmetered:
        raise BadInput("This study runs no agent in a sandbox, so there is nothing to probe.")
    try:
        trial = load_trial(services, plan)
        environment = require_sandbox(services, trial.draft)
    except NotReady as refused:
        raise refusal(refused.reason, plan.digest, refused.detail) from None
    findings = await _findings(services, environment, plan, trial)
    return ProbeView(plan.digest, not any(map(stops_a_run, findings)), findings)


async def _findings(services: Services, environment: RunEnvironment, plan: PlanState, trial: Trial) -> list[Finding]:
    if lacks_authority(plan, now_ms(), Isolation.SANDBOX):
        return await _unsigned_findings(services, environment, plan, trial)
    # An engine is probed in the first case's image, so that comes first.
    findings = [] if environment.backend.runs_images else await probe(services, environment, plan, trial)
    if any(map(stops_a_run, findings)):
        return findings
    starts = await prepare_starts(services, environment, plan, trial.draft, True, lambda _: None, only_first=True)
    if not isinstance(starts, StartingStates):
        return [*findings, Finding("study", "set-up", False, starts[1] or starts[0])]
    findings = findings or await probe(services, environment, plan, trial)
    if not any(map(stops_a_run, findings)):
        findings += await probe_features(services, environment, plan, trial, starts)
    return findings


async def _unsigned_findings(
    services: Services, environment: RunEnvironment, plan: PlanState, trial: Trial
) -> list[Finding]:
    allowing = f"To allow it: trialctl authorize {short(plan.digest)} --max-usd 0"
    if trial.draft.images():
        return [Finding("study", UNTRIED, False, "not tried: its image", None, f"It is the study's code. {allowing}")]
    findings = await probe(services, environment, plan, trial)
    untried = ", ".join(sorted({each.label for text in trial.arm_texts for each in text.features}))
    if untried and not any(map(stops_a_run, findings)):
        fix = f"They are the study's code. {allowing}"
        findings.append(Finding("study", UNTRIED, False, f"not tried: {untried}", WARNING, fix))
    return findings
