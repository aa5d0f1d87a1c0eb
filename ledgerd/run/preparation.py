"""Gathers all that a run needs, or says why it cannot start. Nothing is recorded here."""

from dataclasses import dataclass

from ledgerd.core.authority import lacks_authority, unfit_for_attempts
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput
from ledgerd.log.ledger import now_ms
from ledgerd.run.agents.premises import Premises, confined, unconfined
from ledgerd.run.services import Services
from ledgerd.scripted.script import Script
from ledgerd.study.amending import thaw_panel
from ledgerd.study.draft import Draft
from ledgerd.study.forecast import require_room_for_one_request
from ledgerd.study.freezing import Drift, stored_script, thaw
from ledgerd.study.panel import Panel
from ledgerd.study.pricing import Prices, run_prices
from ledgerd.study.trial import Trial
from ledgerd_contracts import Unavailable
from ledgerd_contracts.codes import Isolation, Reason
from ledgerd_contracts.views import RunOrder


class NotReady(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class Ready:
    trial: Trial | None  # None for a run that only regrades.
    draft: Draft
    panel: Panel
    script: Script | None
    prices: Prices
    premises: Premises
    runs_code: bool  # Otherwise nothing may run on the premises.


def prepare_run(services: Services, plan: PlanState, order: RunOrder) -> Ready:
    # Before thawing, so that not even a plugin's checks run for a plan that nobody signed.
    if reason := lacks_authority(plan, now_ms(), order.isolation):
        raise NotReady(reason, "It is free but runs programs, so N can be 0." * plan.design.free)
    if not order.regrade and plan.unstarted_units() and (reason := unfit_for_attempts(plan, order.isolation)):
        raise NotReady(reason)
    trial = None if order.regrade else thawed(services, plan)
    draft, panel = (trial.draft, trial.panel) if trial else _thawed_panel(services, plan)
    graders = [member.design for member in panel.values()]
    try:
        prices = run_prices(services.config, plan.design, [*plan.design.graders, *graders])
        if trial and not plan.design.free:
            require_room_for_one_request(trial, prices)
    except BadInput as error:
        raise NotReady(Reason.PROVIDER_UNAVAILABLE, f"Cause: {error}") from None
    providers = {each.judge.provider for each in graders if each.judge}
    providers |= {arm.provider for arm in plan.design.arms if arm.provider and trial}
    for problem in filter(None, map(services.gateway.unusable_key, () if plan.design.free else sorted(providers))):
        raise NotReady(Reason.PROVIDER_UNAVAILABLE, problem)
    runs_code = plan.design.runs_study_code if trial else any(each.runs_study_code for each in graders)
    is_confined = runs_code and order.isolation is Isolation.SANDBOX
    premises = require_sandbox(services) if is_confined else unconfined(services.home, services.config)
    script = stored_script(services.ledger.reader, plan.frozen)
    return Ready(trial, draft, panel, script, prices, premises, runs_code)


def thawed(services: Services, plan: PlanState) -> Trial:
    try:
        return thaw(services.ledger.reader, plan.frozen, services.config, services.registry)
    except Drift as drift:
        raise NotReady(Reason.DRIFT, f"Cause: {drift}.") from None


def _thawed_panel(services: Services, plan: PlanState) -> tuple[Draft, Panel]:
    try:
        return thaw_panel(services.ledger.reader, plan, services.config, services.registry)
    except Drift as drift:
        raise NotReady(Reason.DRIFT, f"Cause: {drift}.") from None


def require_sandbox(services: Services) -> Premises:
    sandbox = confined(services.home, services.config, services.registry)
    if isinstance(sandbox, Unavailable):
        raise NotReady(Reason.SANDBOX_UNAVAILABLE, f"{sandbox.fix}.")
    return sandbox
