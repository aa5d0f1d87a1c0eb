"""A candidate's cost, tokens and time against the control's. These describe, and decide no verdict."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from ledgerd.analysis.distributions import t_quantile_above
from ledgerd.analysis.sample import Sample
from ledgerd.core.state import AttemptState
from ledgerd.core.versions import ANALYSES
from ledgerd_contracts.reports import Ratio

NO_VARIANCE = 1e-12
LARGEST_LOG = 709.78  # Of a float. Two blocks and a small alpha can give a wider interval.

# None where it is not known. Judges are left out, since they are no cost of using the arm.
_MEASURES: dict[str, Callable[[AttemptState], int | None]] = {
    "cost": lambda each: None if each.kept_microusd else each.charged_microusd - each.judges_charged_microusd,
    "tokens": lambda each: None if each.kept_microusd else each.input_tokens + each.output_tokens,
    "time": lambda each: each.duration_ms,
}


def geometric_ratio(
    control: Sequence[float], candidate: Sequence[float], alpha: float
) -> tuple[float, float, float] | None:
    """The ratio and its interval, from the blocks' log ratios. None with a zero, or with nothing to estimate from."""
    if len(control) < 2 or min(*control, *candidate) <= 0:
        return None
    logs = [math.log(theirs / ours) for ours, theirs in zip(control, candidate, strict=True)]
    if (spread := stdev(logs)) < NO_VARIANCE:
        return None
    centre, half_width = fmean(logs), t_quantile_above(alpha / 2, len(logs) - 1) * spread / math.sqrt(len(logs))
    if centre + half_width > LARGEST_LOG:
        return None
    return math.exp(centre), math.exp(centre - half_width), math.exp(centre + half_width)


@ANALYSES.versioned
def ratios_of(sample: Sample, arm: int) -> dict[str, Ratio]:
    """Over the blocks in which every unit has an outcome and a known amount."""
    plan, size = sample.plan, sample.design.pairs_per_block
    ratios = {}
    for name, measure in _MEASURES.items():
        sides = [
            [
                None if sample.readings[unit].passed is None else measure(plan.latest[unit])
                for unit in sample.units_of(side)
            ]
            for side in (0, arm)
        ]
        blocks = [[side[at : at + size] for side in sides] for at in range(0, len(sides[0]), size)]
        known = [block for block in blocks if None not in block[0] and None not in block[1]]
        control, candidate = ([sum(filter(None, block[side])) for block in known] for side in (0, 1))
        if any(control) or any(candidate):
            found = geometric_ratio(control, candidate, float(plan.design.analysis.alpha)) or (None, None, None)
            ratios[name] = Ratio(sum(control), sum(candidate), len(known), len(known) == len(blocks), *found)
    return ratios
