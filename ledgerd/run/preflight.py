"""What must hold before a run starts, beyond the rules of the core."""

import asyncio
from dataclasses import dataclass

from ledgerd.core.authority import lacks_authority, unfit_for_attempts
from ledgerd.core.state import PlanState
from ledgerd.environments.instance import EnvironmentInstance
from ledgerd.environments.programs import ProgramProblem
from ledgerd.environments.selection import RunEnvironment, confined, unconfined
from ledgerd.errors import BadInput
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.ledger import now_ms
from ledgerd.plans.amendments import stored_grader
from ledgerd.plans.arms import Arm
from ledgerd.plans.forecast import require_room_for_one_request
from ledgerd.plans.freezing import Drift, stored_trial
from ledgerd.plans.graders import ResolvedGraders
from ledgerd.plans.prices import Prices, run_prices
from ledgerd.plans.stored import stored_script, stored_study
from ledgerd.plans.trial import Trial
from ledgerd.run.attempts.host_context import HostContext, instance_spec, login_files
from ledgerd.run.feature_probe import warnings_among
from ledgerd.run.probe import failed_probe, probe
from ledgerd.run.services import Obstacle, Services
from ledgerd.scripted.script import Script
from ledgerd.study.draft import Draft
from ledgerd_contracts import Mode, Unavailable
from ledgerd_contracts.codes import Isolation, Reason
from ledgerd_contracts.images import Limits
from ledgerd_contracts.views import RunOrder

LOGIN_TIMEOUT_S = 60


class NotReady(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class PreparedRun:
    trial: Trial | None  # None for a run that only regrades.
    draft: Draft
    graders: ResolvedGraders
    script: Script | None
    prices: Prices
    environment: RunEnvironment  # On a cluster, only its cache is used.
    runs_code: bool  # Otherwise nothing may run in the environment.


def prepare_run(services: Services, plan: PlanState, order: RunOrder) -> PreparedRun:
    # Before loading it, so that not even a plugin's checks run for a plan that nobody signed.
    if reason := lacks_authority(plan, now_ms(), order.isolation):
        raise NotReady(reason, "It is free but runs programs, so N can be 0." * plan.design.free)
    if not order.regrade and plan.unstarted_units() and (reason := unfit_for_attempts(plan, order.isolation)):
        raise NotReady(reason)
    trial = None if order.regrade else load_trial(services, plan)
    draft, graders = (trial.draft, trial.graders) if trial else _load_graders(services, plan)
    designs = [each.design for each in graders.values()]
    try:
        prices = run_prices(services.config, plan.design, [*plan.design.graders, *designs], plan.frozen.prices)
        if trial and not plan.design.free:
            require_room_for_one_request(trial, prices)
    except BadInput as error:
        raise NotReady(Reason.PROVIDER_UNAVAILABLE, f"Cause: {error}") from None
    providers = {each.judge.provider for each in designs if each.judge}
    providers |= {arm.provider for arm in plan.design.arms if arm.provider and trial}
    for problem in filter(None, map(services.gateway.unusable_key, () if plan.design.free else sorted(providers))):
        raise NotReady(Reason.PROVIDER_UNAVAILABLE, problem + _offer_of_a_subscription(services, plan, problem))
    if (
        trial
        and plan.design.uses_subscription
        and not plan.design.free
        and not (plan.approver and plan.approver.is_owner)
    ):
        cause = "A subscription is one person's, so only the daemon's owner can sign a plan that uses it."
        raise NotReady(Reason.PROVIDER_UNAVAILABLE, cause)
    runs_code = plan.design.runs_study_code if trial else any(each.runs_study_code for each in designs)
    if runs_code and order.isolation is Isolation.NONE and draft.images():
        raise BadInput(
            "This study names a container image, and --isolation none would run it on this machine's own programs "
            "instead. Nothing was spent. Leave that flag out, with Docker or Podman installed."
        )
    is_confined = runs_code and order.isolation is Isolation.SANDBOX and not order.cluster
    environment = require_sandbox(services, draft) if is_confined else unconfined(services.home, services.config)
    script = stored_script(services.ledger.reader, plan.frozen)
    return PreparedRun(trial, draft, graders, script, prices, environment, runs_code)


def unapplied_limits(trial: Trial, isolation: Isolation) -> list[str]:
    """A warning, if there is need of one."""
    given = [*(arm.settings.limits for arm in trial.arms), *(case.limits for case in trial.draft.cases)]
    names = ", ".join(f"`{name}`" for name in Limits.__struct_fields__ if any(getattr(each, name) for each in given))
    return [f"With --isolation none, nothing holds an attempt to {names}."] * bool(
        names and isolation is Isolation.NONE
    )


def _offer_of_a_subscription(services: Services, plan: PlanState, problem: str) -> str:
    hosts = {arm.host for arm in plan.design.arms if f"`{arm.provider}` has no key" in problem}
    names = [name for name, each in services.config.providers.items() if each.subscription in hosts]
    offer = ' With a subscription instead, write provider = "{}" under [host] in study.toml, and submit the folder.'
    return offer.format(names[0]) if names else ""


def load_trial(services: Services, plan: PlanState) -> Trial:
    try:
        return stored_trial(services.ledger.reader, plan.frozen, services.config, services.registry)
    except Drift as drift:
        raise NotReady(Reason.DRIFT, f"Cause: {drift}.") from None


def _load_graders(services: Services, plan: PlanState) -> tuple[Draft, ResolvedGraders]:
    """Those that have work to do."""
    reader, config, registry = services.ledger.reader, services.config, services.registry
    due = {name for attempt in plan.attempts for name in (*plan.awaited_grades(attempt), *plan.regradable(attempt))}
    try:
        draft = stored_study(reader, plan.frozen)
        return draft, {name: stored_grader(reader, plan, draft, name, config, registry) for name in sorted(due)}
    except (Drift, DamagedBlob, BadInput) as drift:
        raise NotReady(Reason.DRIFT, f"Cause: {drift}.") from None


def require_sandbox(services: Services, draft: Draft) -> RunEnvironment:
    sandbox = confined(services.home, services.config, services.registry, needs_images=bool(draft.images()))
    if isinstance(sandbox, Unavailable):
        raise NotReady(Reason.SANDBOX_UNAVAILABLE, f"{sandbox.fix}.")
    return sandbox


async def obstacle_to_run(
    services: Services, environment: RunEnvironment, plan: PlanState, trial: Trial, warnings: list[str]
) -> Obstacle | None:
    """Adds to the warnings."""
    if plan.design.mode is not Mode.AGENT or not plan.unstarted_units():
        return None
    for arm in {(arm.host, arm.login): arm for arm in trial.arms if arm.login}.values():
        if problem := await _login_problem(environment, arm):
            return Reason.NOT_A_SUBSCRIPTION, f"Cause: {services.gateway.scrubber.error_text(problem)}."
    findings = await probe(services, environment, plan, trial) if environment.is_sandboxed else []
    warnings += warnings_among(findings)
    return failed_probe(findings)


async def _login_problem(environment: RunEnvironment, arm: Arm) -> str | None:
    try:
        async with asyncio.timeout(LOGIN_TIMEOUT_S), EnvironmentInstance(environment, instance_spec(arm)) as instance:
            return await arm.host(arm.setup).login_problem(HostContext(None, instance, login_files(arm)))
    except Exception as error:
        return repr(error)


def changed_program(trial: Trial) -> Obstacle | None:
    """CLIs update themselves, also in the middle of a run."""
    for arm in trial.arms:
        try:
            version = arm.program.version() if arm.program else None
        except (ProgramProblem, OSError) as problem:
            return Reason.DRIFT, str(problem)
        if version != arm.design.program_version:
            return Reason.DRIFT, f"`{arm.host.name}` went from {arm.design.program_version} to {version}."
    return None
