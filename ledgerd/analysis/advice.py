"""What an INCONCLUSIVE report can still say: what is ruled out, and what an extension would cost and could show."""

import math
from collections.abc import Iterator
from statistics import NormalDist, fmean

from msgspec.structs import replace

from ledgerd.analysis.comparisons import compare, guarded_verdict
from ledgerd.analysis.findings import interval_of, is_a_gain_without_a_saving, level, size, uses
from ledgerd.analysis.levels import second_alpha
from ledgerd.analysis.measures import ran_its_course
from ledgerd.analysis.paired import verdict_of
from ledgerd.analysis.sample import Sample
from ledgerd.analysis.sign_flips import UNBOUNDED
from ledgerd.core.sample_size import unfit_for_extension
from ledgerd.core.state import PlanState
from ledgerd.text.figures import count, roughly, short
from ledgerd_contracts.codes import Measure, Scope, Verdict
from ledgerd_contracts.reports import Comparison, Difference, ExtensionReport

ROOM = 1.25  # The cap that is suggested, over the expected cost.


def extension_of(sample: Sample, comparisons: list[Comparison]) -> ExtensionReport | None:
    plan = sample.plan
    if first := plan.unextended:
        units = plan.counted_units - first.counted_units
        return ExtensionReport(True, units, None, compare(Sample.frozen(first)), first.committed_microusd)
    if unfit_for_extension(plan) or all(each.verdict is not Verdict.INCONCLUSIVE for each in comparisons):
        return None
    costs = [each.drawn_microusd for each in plan.latest.values() if ran_its_course(each)]
    to_run = 2 * plan.design.units - len(costs)
    expected = round(to_run * fmean(costs)) if costs and not plan.design.unmetered else None
    return ExtensionReport(False, 2 * plan.design.units - plan.counted_units, expected, [], plan.committed_microusd)


def advice_of(sample: Sample, comparisons: list[Comparison], extension: ExtensionReport | None) -> list[str]:
    plan, undecided = sample.plan, [each for each in comparisons if each.verdict is Verdict.INCONCLUSIVE]
    lines = [line for each in comparisons for line in _costs_aside(each)]
    awaits_labels = plan.design.primary_question and not (plan.review and plan.review.is_final)
    if not undecided or plan.run or plan.has_work() or awaits_labels:
        return lines
    lines = [*map(_ruled_out, undecided), *lines]
    if all(map(is_a_gain_without_a_saving, undecided)):
        return [*lines, "A gain in passing is shown, so no extension is needed. Weigh it by the cost per solved case."]
    candidates = (each for unit, each in enumerate(sample.readings) if unit % len(plan.design.arms))
    if plan.design.analysis.measure and not any(each.passed for each in candidates):
        return [*lines, "Before you pay for more, see why nothing passed, with `trialctl why` and `trialctl show`."]
    if extension and not extension.made:
        return [*lines, *_about_extending(plan, undecided, extension)]
    why = "It has had its extension" if plan.unextended else "This plan allows no extension"
    return [*lines, f"{why}. For a new and larger trial, add cases or raise `repetitions`."]


def _costs_aside(comparison: Comparison) -> Iterator[str]:
    """A trial that is too small to tell pass rates apart can often tell costs apart."""
    cost = comparison.ratios.get(Measure.COST)
    if comparison.measure is Measure.COST or not cost or None in (cost.ratio, cost.lower, cost.upper):
        return
    ratio, lower, upper = cost.ratio or 0, cost.lower or 0, cost.upper or 0
    if cost.alpha and (lower > 1 or upper < 1):
        yield (
            f"{comparison.arm} {uses(Measure.COST, ratio, lower, upper, cost.alpha)}. "
            "That only describes, since the study asked about something else."
        )


def _ruled_out(comparison: Comparison) -> str:
    passing, limits = comparison.passing or comparison, []
    if measure := comparison.measure:
        lower, upper = comparison.lower, comparison.upper
        limits += [f"no saving in {measure} above {size(1 - lower)}%"] if 0 < lower < 1 else []
        limits += [f"no saving in {measure}"] if lower >= 1 else []
        limits += [f"no rise in {measure} above {size(upper - 1)}%"] if 1 < upper < UNBOUNDED else []
        limits += [f"no rise in {measure}"] if upper <= 1 else []
    if passing.upper < 1:
        limits.append(f"no gain above {size(passing.upper)} points" if passing.upper > 0 else "no gain in passing")
    if passing.lower > -1:
        limits.append(f"no loss above {size(passing.lower)} points" if passing.lower < 0 else "no loss in passing")
    if not limits:
        return f"For {comparison.arm}, too little is known to rule anything out."
    listed = ", ".join(limits[:-1]) + ", and " * (len(limits) > 1) + limits[-1]
    return f"At the {level(comparison.alpha)} level, {comparison.arm} brings {listed}."


def _about_extending(plan: PlanState, undecided: list[Comparison], extension: ExtensionReport) -> Iterator[str]:
    design, expected = plan.design, extension.expected_microusd
    blocks = count(extension.units // len(design.arms), "more pair")
    cost = f" for about {roughly(expected)}" if expected else ""
    cap = f" --max-usd {_cap_for(plan, expected)}" if design.needs_authorization else ""
    yield f"An extension would run {blocks}{cost}: trialctl extend {short(plan.digest)}{cap}"
    share_seen = plan.counted_units / (2 * design.units)
    alpha = second_alpha(design, share_seen) / (len(design.arms) - 1)
    # Further repetitions of the same cases cannot average out how the cases differ.
    about = "at best" if design.analysis.scope is Scope.GENERAL and not plan.afforded_units else "about"
    for each in undecided:
        quantile, later_quantile = (NormalDist().inv_cdf(one / 2) for one in (each.alpha, alpha))
        margin = float(design.analysis.margin) if design.analysis.margin else None
        if later := _narrowed(each, math.sqrt(share_seen) * later_quantile / quantile, margin):
            gives = "still be INCONCLUSIVE" if later.verdict is Verdict.INCONCLUSIVE else f"be {later.verdict}"
            yield (
                f"If the results go on as they have, {each.arm} would then {gives}, "
                f"with an interval of {about} {interval_of(later)}."
            )


def _cap_for(plan: PlanState, expected_microusd: int | None) -> str:
    """With room for what a last pair and its request reserve."""
    if plan.design.free or plan.design.unmetered:
        return "0"
    if expected_microusd is None:
        return "N"
    holds = len(plan.design.arms) * max(each.hold_microusd for each in plan.attempts)
    return roughly(round(ROOM * expected_microusd) + holds + plan.largest_reservation_microusd, up=True).replace(
        ",", ""
    )[1:]


def _narrowed(comparison: Comparison, factor: float, margin: float | None) -> Comparison | None:
    now = comparison.passing or comparison
    lower, upper = (now.estimate + factor * (end - now.estimate) for end in (now.lower, now.upper))
    if comparison.passing is None:
        return replace(comparison, lower=lower, upper=upper, verdict=verdict_of(lower, upper))
    if comparison.lower == 0 or comparison.upper >= UNBOUNDED or comparison.decided_by_cache:
        return None
    passing, ratio = Difference(now.estimate, lower, upper), comparison.estimate
    lower, upper = (ratio * (end / ratio) ** factor for end in (comparison.lower, comparison.upper))
    verdict = guarded_verdict(lower, upper, passing, margin)
    return replace(comparison, lower=lower, upper=upper, passing=passing, verdict=verdict)
