"""Each candidate against the control, under the plan's frozen analysis."""

from ledgerd.analysis.holm import holm
from ledgerd.analysis.outcomes import Grid
from ledgerd.analysis.paired import Paired, verdict_of
from ledgerd_contracts.plans import Design
from ledgerd_contracts.reports import Comparison


def compare(design: Design, grid: Grid) -> list[Comparison]:
    alpha, margin = float(design.analysis.alpha), design.analysis.margin
    pairs = [Paired.of(grid[0], candidate, design.analysis.scope) for candidate in grid[1:]]
    corrections = holm([each.p_value() for each in pairs], alpha)
    comparisons = []
    for arm, paired, corrected in zip(design.arms[1:], pairs, corrections, strict=True):
        # Holm's steps are valid for tests against zero only, so a margin takes the plain correction.
        level = corrected.interval_alpha if margin is None else alpha / len(pairs)
        adjusted_p = corrected.adjusted_p if margin is None else min(1.0, paired.p_value() * len(pairs))
        lower, upper = paired.interval(level)
        comparisons.append(
            Comparison(
                arm=arm.name,
                control=design.arms[0].name,
                blocks=paired.worst.blocks,
                estimate=(paired.worst.estimate + paired.best.estimate) / 2,
                estimate_range=(paired.worst.estimate, paired.best.estimate),
                lower=lower,
                upper=upper,
                alpha=level,
                p=paired.p_value(),
                adjusted_p=adjusted_p,
                verdict=verdict_of(lower, upper),
                non_inferior=None if margin is None else lower > -float(margin),
            )
        )
    return comparisons
