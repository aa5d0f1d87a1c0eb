"""What must hold before agents run, beyond the rules of the core."""

import asyncio

from ledgerd.core.state import PlanState
from ledgerd.programs import ProgramProblem
from ledgerd.run.agents.premises import Premises
from ledgerd.run.agents.probe import probe
from ledgerd.run.agents.workplace import Workplace
from ledgerd.run.lending import Lent, equipment_of, login_files
from ledgerd.run.services import Services
from ledgerd.study.arms import Arm
from ledgerd.study.trial import Trial
from ledgerd_contracts import Mode
from ledgerd_contracts.codes import Reason

LOGIN_TIMEOUT_S = 60
Obstacle = tuple[Reason, str]


async def obstacle_to_run(services: Services, premises: Premises, plan: PlanState, trial: Trial) -> Obstacle | None:
    if plan.design.mode is not Mode.AGENT or not plan.unstarted_units():
        return None
    for arm in {(arm.host, arm.login): arm for arm in trial.arms if arm.login}.values():
        if problem := await _login_problem(premises, arm):
            return Reason.NOT_A_SUBSCRIPTION, f"Cause: {services.gateway.scrubber.error_text(problem)}."
    findings = await probe(services, premises, plan, trial) if premises.is_sandboxed else []
    failed = [f"{each.kind} failed {each.name} ({each.detail.strip()})." for each in findings if not each.ok]
    return (Reason.PROBE_FAILED, " ".join(failed)) if failed else None


async def _login_problem(premises: Premises, arm: Arm) -> str | None:
    try:
        async with asyncio.timeout(LOGIN_TIMEOUT_S), Workplace(premises, equipment_of(arm)) as workplace:
            return await arm.host(arm.setup).login_problem(Lent(None, workplace, login_files(arm)))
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
