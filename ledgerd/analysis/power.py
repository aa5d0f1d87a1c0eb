"""What a design can detect, worked out before anything is spent."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from statistics import NormalDist

from ledgerd.analysis.paired import Sums
from ledgerd_contracts.codes import Scope, Stopping
from ledgerd_contracts.plans import Design
from ledgerd_contracts.views import Sensitivity

WANTED_POWER = 0.8
FEWEST_BLOCKS = 6
MOST_BLOCKS = 500_000
MOST_REPETITIONS = 1000
# Stopping early costs power, which this many times the blocks wins back.
_INFLATION = {Stopping.FIXED: 1.0, Stopping.FIVE_LOOKS: 1.1, Stopping.ANYTIME: 1.65}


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

    def detectable_effect(self, blocks: int) -> float | None:
        effects = (step / 1000 for step in range(math.floor((1 - self.control_rate) * 1000 + 1e-9) + 1))
        return next((effect for effect in effects if self.power(blocks, effect) >= WANTED_POWER), None)

    def blocks_needed(self, effect: float) -> int | None:
        if self.control_rate + effect > 1 + 1e-9:
            return None
        blocks = bisect_left(range(MOST_BLOCKS), True, key=lambda each: self.power(each, effect) >= WANTED_POWER)
        return blocks if blocks < MOST_BLOCKS else None


def sensitivity_of(design: Design, control_rate: float, effect: float) -> Sensitivity:
    analysis, inflation = design.analysis, _INFLATION[design.analysis.stopping]
    alpha = float(analysis.alpha) / (len(design.arms) - 1)
    assumed = Assumptions(control_rate, design.pairs_per_block, alpha=alpha)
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
    return Sensitivity(control_rate, assumed.detectable_effect(blocks), effect, repetitions, cases, no_worse)
