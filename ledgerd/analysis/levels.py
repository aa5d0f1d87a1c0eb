"""How a plan that may be extended shares its alpha between its two looks."""

import math
from functools import lru_cache
from statistics import NormalDist

from ledgerd.core.state import PlanState
from ledgerd_contracts.plans import Design

FIRST_PERCENT = 80
MOST_SECOND_PERCENT = 36  # More would pay whoever nearly had a verdict to extend by a pair or two.
LEEWAY = 1.01  # Over alpha, for normal statistics. Both of our intervals err on the safe side by more.
GRID_STEPS = 200


def first_alpha(alpha: float, extensions: int) -> float:
    return round(alpha * FIRST_PERCENT / 100, 12) if extensions else alpha


def first_alpha_each(design: Design) -> float:
    """For one candidate."""
    return first_alpha(float(design.analysis.alpha), design.analysis.extensions) / (len(design.arms) - 1)


def second_alpha(design: Design, share_seen: float) -> float:
    """`share_seen` is the part of all the units that the first look had. The less it is, the less the looks overlap."""
    alpha = float(design.analysis.alpha)
    return round(alpha * _second_percent(alpha / (len(design.arms) - 1), min(0.5, share_seen)) / 100, 12)


def alpha_of(plan: PlanState) -> float:
    """Of its latest look, for all its candidates together."""
    if plan.unextended is None:
        return first_alpha(float(plan.design.analysis.alpha), plan.design.analysis.extensions)
    return second_alpha(plan.design, plan.unextended.counted_units / plan.counted_units)


@lru_cache(maxsize=256)
def _second_percent(alpha: float, share_seen: float) -> int:
    first, rest = alpha * FIRST_PERCENT / 100, 100 - FIRST_PERCENT
    fitting = (
        percent
        for percent in range(MOST_SECOND_PERCENT, rest, -1)
        if first + chance_at_second_look(first, alpha * percent / 100, share_seen) <= alpha * LEEWAY
    )
    return next(fitting, rest)


def chance_at_second_look(first: float, second: float, share_seen: float) -> float:
    """Of a false verdict there after none at the first, for normal statistics, by the midpoint rule."""
    normal = NormalDist()
    edge, later_edge = -normal.inv_cdf(first / 2), -normal.inv_cdf(second / 2)
    step, carried, spread = 2 * edge / GRID_STEPS, math.sqrt(share_seen), math.sqrt(1 - share_seen)
    points = (-edge + (index + 0.5) * step for index in range(GRID_STEPS))
    return 2 * step * math.fsum(normal.pdf(at) * normal.cdf((carried * at - later_edge) / spread) for at in points)
