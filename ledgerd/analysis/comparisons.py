"""Each candidate against the control, under the plan's frozen analysis."""

from msgspec.structs import replace

from ledgerd.analysis.holm import holm
from ledgerd.analysis.monitoring import Monitor, block_differences
from ledgerd.analysis.paired import Paired, verdict_of
from ledgerd.analysis.ratios import ratios_of
from ledgerd.analysis.sample import Sample
from ledgerd.core.versions import ANALYSES
from ledgerd_contracts.codes import Call, Stopping
from ledgerd_contracts.plans import Design
from ledgerd_contracts.reports import Comparison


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
    return comparisons


@ANALYSES.versioned
def compare(sample: Sample) -> list[Comparison]:
    design, values = sample.design, sample.values
    if design.analysis.stopping is Stopping.FIXED:
        return compare_at_the_end(sample)
    differences = [block_differences(design, values, arm) for arm in range(1, len(design.arms))]
    comparisons = []
    for arm, (test, (worst, best)) in enumerate(
        zip(Monitor.after_looks_of(sample.plan).tests, differences, strict=True), 1
    ):
        # Each candidate keeps the look at which it stopped, although its arm runs on with the others.
        worst, best = (each[: len(test.worst) or None] for each in (worst, best))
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
    comparisons = []
    for arm, (paired, corrected) in enumerate(
        zip(pairs, holm([each.p_value() for each in pairs], alpha), strict=True), 1
    ):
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
