"""Each candidate against the control: the verdict, and the ratios of cost, tokens and time, which only describe."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from msgspec.structs import replace

from ledgerd.analysis.distributions import t_quantile_above
from ledgerd.analysis.paired import Paired, holm, verdict_of
from ledgerd.analysis.sample import Sample
from ledgerd.analysis.sequential import Monitor, block_differences
from ledgerd.core.state import AttemptState
from ledgerd.core.versions import ANALYSES
from ledgerd_contracts.codes import Call, Stopping
from ledgerd_contracts.plans import Design
from ledgerd_contracts.reports import Comparison, Ratio

NO_VARIANCE = 1e-12
LARGEST_LOG = 709.78  # Of a float. Two blocks and a small alpha can give a wider interval.

# None where it is not known. Judges and failed requests are left out, since they are no cost of using the arm.
_MEASURES: dict[str, Callable[[AttemptState], int | None]] = {
    "cost": lambda each: each.own_microusd if each.has_known_usage else None,
    "tokens": lambda each: each.input_tokens + each.output_tokens if each.has_known_usage else None,
    "time": lambda each: each.duration_ms,
}


def compare_in_full(sample: Sample) -> list[Comparison]:
    """With what the verdict would be under other readings of retries, and the ratios of cost, tokens and time."""
    comparisons = [replace(each, ratios=ratios_of(sample, arm)) for arm, each in enumerate(compare(sample), 1)]
    others = {"verdict_without_retries": sample.without_retries()}
    if sample.plan.looks:
        others["verdict_with_later_retries"] = Sample.current(sample.plan, sample.graders)
    for field, other in others.items():
        if other.readings != sample.readings:
            comparisons = [
                replace(each, **{field: then.verdict}) for each, then in zip(comparisons, compare(other), strict=True)
            ]
    return [
        replace(each, decided_by_limits=_limits_decide(sample, arm, each)) for arm, each in enumerate(comparisons, 1)
    ]


def _limits_decide(sample: Sample, arm: int, comparison: Comparison) -> bool:
    """Whether limits ended half the units, or the verdict would differ had those of either arm or both passed."""
    control, candidate = sample.ended_by_limits(0), sample.ended_by_limits(arm)
    if 2 * (len(control) + len(candidate)) >= len(sample.units_of(0)) + len(sample.units_of(arm)):
        return True
    others = (sample.with_passes(units) for units in (control, candidate, control + candidate) if units)
    return any(compare(other)[arm - 1].verdict is not comparison.verdict for other in others)


@ANALYSES.versioned
def compare(sample: Sample) -> list[Comparison]:
    design, values = sample.design, sample.values
    if design.analysis.stopping is Stopping.FIXED:
        return compare_at_the_end(sample)
    comparisons = []
    for arm, test in enumerate(Monitor.after_looks_of(sample.plan).tests, 1):
        # Each candidate keeps the look at which it stopped, although its arm runs on with the others.
        worst, best = (each[: len(test.worst) or None] for each in block_differences(design, values, arm))
        interval = test.interval_for(worst, best) if test.looks else (-1.0, 1.0)
        comparison = _comparison(design, arm, Paired.of(worst, best, design.pairs_per_block), interval, test.alpha)
        comparisons.append(replace(comparison, look=test.looks, stopped_for_futility=test.call is Call.FUTILE))
    return comparisons


@ANALYSES.versioned
def compare_at_the_end(sample: Sample) -> list[Comparison]:
    design = sample.design
    lows, highs = ([each.bounds[end] if each.bounds else each.value for each in sample.readings] for end in (0, 1))
    pairs = [
        Paired.of(*block_differences(design, lows, arm, highs), design.pairs_per_block)
        for arm in range(1, len(design.arms))
    ]
    alpha, has_margin = float(design.analysis.alpha), design.analysis.margin is not None
    comparisons, steps = [], holm([each.p_value() for each in pairs], alpha)
    for arm, (paired, corrected) in enumerate(zip(pairs, steps, strict=True), 1):
        # Holm's steps are valid for tests against zero only, so a margin takes the plain correction.
        level = alpha / len(pairs) if has_margin else corrected.interval_alpha
        adjusted_p = min(1.0, paired.p_value() * len(pairs)) if has_margin else corrected.adjusted_p
        comparison = _comparison(design, arm, paired, paired.interval(level), level)
        comparisons.append(replace(comparison, p=paired.p_value(), adjusted_p=adjusted_p))
    return comparisons


def _comparison(design: Design, arm: int, paired: Paired, interval: tuple[float, float], alpha: float) -> Comparison:
    margin = design.analysis.margin
    return Comparison(
        arm=design.arms[arm].name,
        control=design.arms[0].name,
        blocks=paired.worst.blocks,
        estimate=(paired.worst.estimate + paired.best.estimate) / 2,
        estimate_range=(paired.worst.estimate, paired.best.estimate),
        lower=interval[0],
        upper=interval[1],
        alpha=alpha,
        verdict=verdict_of(*interval),
        non_inferior=None if margin is None else interval[0] > -float(margin),
    )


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
    attempts = [
        [None if sample.readings[unit].passed is None else plan.latest[unit] for unit in sample.units_of(side)]
        for side in (0, arm)
    ]
    ratios = {}
    for name, measure in _MEASURES.items():
        sides = [[measure(each) if each else None for each in side] for side in attempts]
        blocks = [[side[at : at + size] for side in sides] for at in range(0, len(sides[0]), size)]
        known = [block for block in blocks if None not in block[0] and None not in block[1]]
        control, candidate = ([sum(filter(None, block[side])) for block in known] for side in (0, 1))
        if any(control) or any(candidate):
            found = geometric_ratio(control, candidate, float(plan.design.analysis.alpha)) or (None, None, None)
            ratios[name] = Ratio(sum(control), sum(candidate), len(known), len(known) == len(blocks), *found)
    return ratios
