"""The sentences with which a report opens."""

from ledgerd.core.state import PlanState
from ledgerd.money import spending
from ledgerd_contracts.codes import Scope, Verdict
from ledgerd_contracts.reports import Comparison


def points(fraction: float) -> str:
    """Whole points, except where rounding would hide which side of zero the figure is on."""
    value = fraction * 100
    return "0" if abs(value) < 1e-9 else f"{value:+.0f}" if abs(value) >= 1 else f"{value:+.1g}"


def headline(plan: PlanState, comparisons: list[Comparison]) -> str:
    cap = plan.authorization.max_microusd if plan.authorization and not plan.design.free else None
    cost = "cost unmetered" if plan.design.unmetered else spending(plan.charged_microusd, plan.held_microusd, cap)
    findings = "; ".join(_finding(plan, each) for each in comparisons)
    sentences = [f"{findings}, {cost}."]
    for each in comparisons:
        if each.verdict_without_retries not in (None, each.verdict):
            sentences.append(
                f"With retried units counted as missing, {each.arm} would be {each.verdict_without_retries}."
            )
    if plan.run or plan.has_work():
        sentences.append("The study is unfinished, and units not yet run count as missing.")
    return " ".join(["REHEARSAL, no real model:", *sentences] if plan.is_rehearsal else sentences)


def _finding(plan: PlanState, comparison: Comparison) -> str:
    cases = plan.design.cases
    these = "this case" if cases == 1 else f"these {cases} cases"
    scope = f"on cases like {these}" if plan.design.analysis.scope is Scope.GENERAL else f"on {these}"
    low, high = comparison.estimate_range
    estimate = f"{points(low)} points" if low == high else f"{points(low)} to {points(high)} points"
    if low != high:
        estimate += " depending on the missing units"
    interval = f"{100 * (1 - comparison.alpha):.4g}% interval {points(comparison.lower)} to {points(comparison.upper)}"
    claim = f"{comparison.arm} is {comparison.verdict}"
    if comparison.verdict is Verdict.INCONCLUSIVE:
        claim = f"{comparison.arm} against {comparison.control} is INCONCLUSIVE"
    return f"{claim} {scope}: {estimate} ({interval})"
