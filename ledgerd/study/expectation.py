"""What a trial is likely to cost, as opposed to the most that it can."""

from collections.abc import Sequence
from statistics import fmean

from ledgerd.core.pricing import cost_microusd
from ledgerd.core.state import PlanState
from ledgerd.study.arms import Arm
from ledgerd.study.pricing import Prices
from ledgerd.study.trial import Trial
from ledgerd_contracts import Usage
from ledgerd_contracts.codes import State

BYTES_PER_TOKEN = 4
SAMPLED_CASES = 200
JUDGES_SHARE = 0.2  # Of their worst case, which takes a token for each byte of the longest transcript.


def expected_cost(trial: Trial, prices: Prices, earlier: Sequence[PlanState]) -> tuple[int | None, str]:
    """If every unit runs once. Also says where the figure comes from."""
    measured = [_measured(arm, earlier) for arm in trial.arms]
    if None not in measured:
        return round(sum(filter(None, measured)) * trial.design.blocks), "from this study's earlier runs"
    if not all(arm.makes_one_request for arm in trial.arms):
        return None, "unknown until this study has run on these models"
    per_block = sum(_guessed(trial, arm, prices) for arm in trial.arms)
    return round(per_block * trial.design.blocks), "a guess, with answers half as long as they may be"


def _measured(arm: Arm, earlier: Sequence[PlanState]) -> float | None:
    for plan in (plan for plan in earlier if not plan.design.free):
        alike = [(each.host, each.models) == (arm.design.host, arm.design.models) for each in plan.design.arms]
        costs = [
            each.drawn_microusd
            for each in plan.attempts
            if each.state is State.SUCCEEDED and alike[each.unit % len(alike)]
        ]
        if costs:
            return fmean(costs)
    return None


def _guessed(trial: Trial, arm: Arm, prices: Prices) -> float:
    price, cases = prices[arm.design.provider, arm.setup.model], trial.draft.cases
    costs = []
    for case in range(0, len(cases), -(-len(cases) // SAMPLED_CASES)):
        size = len((arm.setup.instructions + arm.prompt(cases[case])).encode())
        usage = Usage(size // BYTES_PER_TOKEN, arm.setup.max_output_tokens // 2)
        costs.append(cost_microusd(price, usage) + JUDGES_SHARE * trial.judges_microusd(case, prices))
    return fmean(costs)
