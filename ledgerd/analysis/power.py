"""What a design can detect, worked out before anything is spent."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from statistics import NormalDist

from ledgerd.analysis.distributions import t_quantile_above
from ledgerd.analysis.levels import first_alpha, first_alpha_each
from ledgerd.analysis.paired import Sums, fewest_blocks_for_a_verdict
from ledgerd.analysis.sign_flips import fewest_blocks_for_a_ratio
from ledgerd_contracts.codes import Measure, Scope, Stopping
from ledgerd_contracts.plans import Design
from ledgerd_contracts.views import Sensitivity

WANTED_POWER = 0.8
FEWEST_BLOCKS = 6
MOST_BLOCKS = 500_000
MOST_REPETITIONS = 1000
# Stopping early costs power, which this many times the blocks wins back.
_INFLATION = {Stopping.FIXED: 1.0, Stopping.FIVE_LOOKS: 1.1, Stopping.ANYTIME: 1.65}
# Of a pair's difference over the mean amount, for log-normal amounts with sigmas of 0.5 between cases and 0.3
# within, and of 1 and 0.5. The second is fitted to simulations, where sign flips beat its true 1.24.
_SPREADS = (0.49, 1.05)
_MARGINS = (0.15, 0.2, 0.25, 0.3)  # None is tighter, since a cap may leave far fewer pairs than were planned.


@dataclass(frozen=True)
class Assumptions:
    control_rate: float = 0.5
    pairs_per_block: int = 1
    difficulty_share: float = 0  # Of the variance. Pairing removes it, so none is the cautious choice.
    effect_spread: float = 0.1  # The effect's standard deviation between cases.
    margin: float = 0
    alpha: float = 0.05

    def power(self, blocks: int, effect: float) -> float:
        if blocks < FEWEST_BLOCKS:
            return 0.0
        noise = sum(rate * (1 - rate) for rate in (self.control_rate, self.control_rate + effect))
        variance = self.effect_spread**2 + (1 - self.difficulty_share) * noise / self.pairs_per_block
        expected = Sums(blocks, self.pairs_per_block, blocks * effect, blocks * (variance + effect**2))
        lower = expected.centre - expected.half_width(self.alpha)
        return NormalDist().cdf((lower + self.margin) * (blocks + 2) / math.sqrt(blocks * variance))

    def with_uneven_cases(self) -> "Assumptions":
        """Most of them nearly always pass or nearly always fail, in both arms alike."""
        return replace(self, difficulty_share=0.7, effect_spread=0)

    def detectable_effect(self, blocks: int) -> float | None:
        effects = (step / 1000 for step in range(math.floor((1 - self.control_rate) * 1000 + 1e-9) + 1))
        return next((effect for effect in effects if self.power(blocks, effect) >= WANTED_POWER), None)

    def blocks_needed(self, effect: float) -> int | None:
        if self.control_rate + effect > 1 + 1e-9:
            return None
        blocks = bisect_left(range(MOST_BLOCKS), True, key=lambda each: self.power(each, effect) >= WANTED_POWER)
        return blocks if blocks < MOST_BLOCKS else None


def fewest_blocks(alpha: float, pairs_per_block: int, measure: Measure | None, margin: float | None) -> int:
    """Below this, every verdict is INCONCLUSIVE."""
    by_passing = fewest_blocks_for_a_verdict(alpha, pairs_per_block)
    if measure is None:
        return by_passing
    return min(by_passing, fewest_blocks_for_a_ratio(alpha)) if margin else fewest_blocks_for_a_ratio(alpha)


def detectable_savings(pairs: int, blocks: int, alpha: float) -> tuple[float, float] | None:
    """With steady amounts, and with very uneven ones."""
    if blocks < fewest_blocks_for_a_ratio(alpha):
        return None
    errors = t_quantile_above(alpha / 2, blocks - 1) + NormalDist().inv_cdf(WANTED_POWER)
    steady, uneven = (1 - math.exp(-errors * spread / math.sqrt(pairs)) for spread in _SPREADS)
    return steady, uneven


def suitable_margin(pairs: int) -> float:
    """The smallest that equal arms are likely to clear."""
    assumed = Assumptions(alpha=first_alpha(0.05, 1)).with_uneven_cases()
    return next(
        (each for each in _MARGINS if replace(assumed, margin=each).power(pairs, 0) >= WANTED_POWER), _MARGINS[-1]
    )


def sensitivity_of(design: Design, control_rate: float, effect: float) -> Sensitivity:
    analysis, inflation = design.analysis, _INFLATION[design.analysis.stopping]
    assumed = Assumptions(control_rate, design.pairs_per_block, alpha=first_alpha_each(design))
    blocks = int(design.analysis_blocks / inflation)
    needed = assumed.blocks_needed(effect)
    needed = needed and math.ceil(round(needed * inflation, 6))
    if analysis.scope is Scope.FROZEN:
        repetitions, cases = (needed and math.ceil(needed / each) for each in (design.cases, design.repetitions))
    else:
        tries = range(1, MOST_REPETITIONS + 1) if needed else ()
        designs = (replace(assumed, pairs_per_block=each) for each in tries)
        enough = (each.pairs_per_block for each in designs if each.power(blocks, effect) >= WANTED_POWER)
        repetitions, cases = next(enough, None), needed
    no_worse = replace(assumed, margin=float(analysis.margin)).power(blocks, 0) if analysis.margin else None
    savings = detectable_savings(design.blocks, design.analysis_blocks, assumed.alpha)
    return Sensitivity(control_rate, assumed.detectable_effect(blocks), effect, repetitions, cases, no_worse, savings)
