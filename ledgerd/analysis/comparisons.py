"""Each candidate against the control: the verdict, on passing or on a measure that passing guards."""

from msgspec.structs import replace

from ledgerd.analysis.levels import alpha_of
from ledgerd.analysis.measures import estimate_of, ratios_of
from ledgerd.analysis.paired import Paired, holm, verdict_of
from ledgerd.analysis.sample import Sample
from ledgerd.analysis.sequential import Monitor, block_differences
from ledgerd.core.state import PlanState
from ledgerd.core.versions import ANALYSES
from ledgerd_contracts.codes import Call, Measure, Stopping, Verdict
from ledgerd_contracts.plans import Design
from ledgerd_contracts.reports import Comparison, Difference

UNGUARDED_FALL = 0.15  # Without a margin, an estimated fall in passing beyond this is taken for giving up.


def compare_in_full(sample: Sample) -> list[Comparison]:
    """With what the verdict would be under other readings of retries, and the ratios of every measure."""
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
    if design.analysis.sections:  # An ablation's rows have other sections in every block.
        return []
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


@compare.since(2)
def _compare_2(sample: Sample) -> list[Comparison]:
    plan, comparisons = sample.plan, compare.under(1)(sample)
    if measure := plan.design.analysis.measure:
        comparisons = [_by_measure(sample, arm, measure, each) for arm, each in enumerate(comparisons, 1)]
    if plan.design.exploratory:
        return [replace(each, verdict=Verdict.EXPLORATORY) for each in comparisons]
    if plan.unextended is None:
        return comparisons
    # Of several candidates, one that the first look decided keeps that verdict. Other graders never had that look.
    return [
        replace(pooled, look=2) if first.verdict is Verdict.INCONCLUSIVE or sample.graders else replace(first, look=1)
        for first, pooled in zip(compare(Sample.frozen(plan.unextended)), comparisons, strict=True)
    ]


def is_inconclusive(plan: PlanState) -> bool:
    return any(each.verdict is Verdict.INCONCLUSIVE for each in compare(Sample.frozen(plan)))


def _by_measure(sample: Sample, arm: int, measure: Measure, passing: Comparison) -> Comparison:
    found, margin = estimate_of(sample, arm, measure), sample.design.analysis.margin
    guard = Difference(passing.estimate, passing.lower, passing.upper)
    verdict = guarded_verdict(found.lower, found.upper, guard, margin)
    # Where the control seldom passes, a candidate that always gives up would clear any margin.
    if verdict is Verdict.BETTER and not any(sample.readings[unit].passed for unit in sample.units_of(arm)):
        verdict = Verdict.INCONCLUSIVE
    return replace(
        passing,
        estimate=found.ratio,
        estimate_range=found.range,
        lower=found.lower,
        upper=found.upper,
        verdict=verdict,
        p=found.p,
        adjusted_p=min(1.0, found.p * (len(sample.design.arms) - 1)),
        measure=measure,
        passing=guard,
        decided_by_cache=found.decided_by_cache,
    )


def guarded_verdict(lower: float, upper: float, passing: Difference, margin: str | None) -> Verdict:
    """Using less is worth nothing if it comes from giving up, and using more may be the price of passing more."""
    if margin and passing.upper < -float(margin):
        return Verdict.WORSE
    seems_as_good = passing.upper >= 0 and passing.estimate >= -UNGUARDED_FALL
    if upper < 1 and (passing.lower > -float(margin) if margin else seems_as_good):
        return Verdict.BETTER
    return Verdict.WORSE if lower > 1 and passing.lower <= 0 else Verdict.INCONCLUSIVE


@ANALYSES.versioned
def compare_at_the_end(sample: Sample) -> list[Comparison]:
    design = sample.design
    lows, highs = ([each.bounds[end] if each.bounds else each.value for each in sample.readings] for end in (0, 1))
    pairs = [sample.paired(arm, lows, highs) for arm in range(1, len(design.arms))]
    alpha, is_plain = alpha_of(sample.plan), design.analysis.margin is not None or design.analysis.measure is not None
    comparisons, steps = [], holm([each.p_value() for each in pairs], alpha)
    for arm, (paired, corrected) in enumerate(zip(pairs, steps, strict=True), 1):
        # Holm's steps are valid for tests against zero only, so a margin or a guard takes the plain correction.
        level = alpha / len(pairs) if is_plain else corrected.interval_alpha
        adjusted_p = min(1.0, paired.p_value() * len(pairs)) if is_plain else corrected.adjusted_p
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
