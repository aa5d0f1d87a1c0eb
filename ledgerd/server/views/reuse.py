"""What an exploratory plan would reuse and pay for, worked out before anything is signed."""

from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from ledgerd.core.state import PlanState
from ledgerd.environments.selection import NO_SANDBOX, confined
from ledgerd.plans.prices import Prices, judges_microusd, run_prices
from ledgerd.plans.reuse import Choices, Chooser, Obstacle
from ledgerd.plans.trial import Trial
from ledgerd.run.conditions import conditions_for
from ledgerd.run.services import Services
from ledgerd.server.views.rounds import rounds_like
from ledgerd.study.draft import frozen_bytes
from ledgerd.text.figures import count, short
from ledgerd_contracts import Unavailable
from ledgerd_contracts.codes import Isolation
from ledgerd_contracts.entries import Frozen
from ledgerd_contracts.views import ArmReuse, Forecast, ReuseView

_WHY_NOT = {
    Obstacle.POLICY: "this daemon's policy does not allow it (`reuse` under [policy])",
    Obstacle.RUNNING: "their plan is still running. Waiting for it would save this money",
    Obstacle.CONDITIONS: "the settings, the environment or the provider's address have changed",
    Obstacle.IMAGE: "the container image has changed since",
    Obstacle.PRICES: "the prices have changed since, and this study measures cost",
    Obstacle.EVIDENCE_REDACTED: "their evidence was redacted, so it cannot be graded again",
}


@dataclass(frozen=True)
class Asker:
    """Who would run a plan, and where."""

    key: str | None = None
    isolation: Isolation = Isolation.SANDBOX
    cluster: bool = False


def as_it_would_stand(services: Services, trial: Trial, submitter: str | None) -> PlanState:
    ledger, design = services.ledger, trial.design
    if plan := ledger.state.plans.get(design.digest):
        return plan
    arm_blobs = tuple(ledger.blob(frozen_bytes(each)).digest for each in trial.draft.treatments)
    frozen = Frozen(design.digest, design, "", "", "", arm_blobs, submitter=submitter)
    return PlanState(frozen, design, 0, ledger.state.size)


def reuse_of(services: Services, trial: Trial, asker: Asker, whole: Forecast) -> tuple[ReuseView, Forecast]:
    """With the forecast for only what is left to pay for."""
    ledger, design, plan = services.ledger, trial.design, as_it_would_stand(services, trial, asker.key)
    conditions = conditions_for(services, trial, _sandbox(services, trial, asker), asker.cluster)
    prices = run_prices(services.config, design, design.graders, plan.frozen.prices)
    choices = Chooser(ledger.reader, ledger.state, plan, trial, conditions, prices).choose()
    judges = {each.name: each for each in design.graders if each.judge}
    judgements = [judges[name] for each in choices.chosen for name in each.regraded if name in judges]
    rounds = [each.digest for each in rounds_like(ledger.state, design)]
    view = ReuseView(
        round=[*rounds, plan.digest].index(plan.digest) + 1,
        rounds=len(rounds),
        arms={arm.name: _of_arm(plan, choices, index) for index, arm in enumerate(design.arms)},
        sources=list(dict.fromkeys(each.earlier.plan.digest for each in choices.chosen)),
        judgements=len(judgements),
        notes=_notes(plan, choices),
    )
    return view, _forecast(trial, plan, choices, prices, whole, judges_microusd(judgements, prices))


def _sandbox(services: Services, trial: Trial, asker: Asker) -> str:
    if not trial.design.runs_study_code or asker.isolation is Isolation.NONE or asker.cluster:
        return NO_SANDBOX
    found = confined(services.home, services.config, services.registry, needs_images=bool(trial.draft.images()))
    return "" if isinstance(found, Unavailable) else found.name


def _of_arm(plan: PlanState, choices: Choices, arm: int) -> ArmReuse:
    arms = len(plan.design.arms)
    own = [each for each in choices.chosen if each.unit % arms == arm]
    to_run, ended = sum(unit % arms == arm for unit in choices.to_pay), [each.earlier.attempt.ended_ms for each in own]
    return ArmReuse(
        reused=len(own),
        regraded=sum(bool(each.regraded) for each in own),
        to_run=to_run,
        done=plan.design.blocks - len(own) - to_run,
        oldest_ms=min(ended, default=None),
        newest_ms=max(ended, default=None),
    )


def _notes(plan: PlanState, choices: Choices) -> list[str]:
    found = Counter((plan.design.arm_of(unit).name, obstacle) for unit, obstacle in choices.obstacles.items())
    notes = [
        f"{arm} has {count(number, 'earlier result')} that will be paid for again, since {_WHY_NOT[obstacle]}."
        for (arm, obstacle), number in found.items()
    ]
    if choices.unreadable and choices.to_pay:
        plans = ", ".join(map(short, choices.unreadable))
        notes.append(f"Nothing is reused from plan {plans}, since its study was redacted and cannot be compared.")
    return notes


def _forecast(
    trial: Trial, plan: PlanState, choices: Choices, prices: Prices, whole: Forecast, judging_microusd: int
) -> Forecast:
    blocks = Counter[int]()
    for unit in choices.to_pay:
        block, arm = divmod(unit, len(trial.arms))
        blocks[block] += trial.hold_microusd(trial.arms[arm], plan.case_of(unit), prices)
    worst, share = blocks.total() + judging_microusd, len(choices.to_pay) / trial.design.units
    request = whole.request_microusd * bool(blocks)
    return replace(
        whole,
        worst_case_microusd=worst,
        least_cap_microusd=min(whole.least_cap_microusd, max(blocks.values(), default=0) + request),
        expected_microusd=whole.expected_microusd and min(worst, round(share * whole.expected_microusd)),
        request_microusd=request,
    )
