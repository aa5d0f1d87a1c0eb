"""The sentences with which a report opens."""

from ledgerd.analysis import wording
from ledgerd.analysis.caveats import cost_basis
from ledgerd.analysis.sample import Sample
from ledgerd.analysis.wording import points
from ledgerd.core.looks import LOOKS
from ledgerd.core.state import PlanState
from ledgerd.text.figures import round_dollars
from ledgerd_contracts.codes import QuestionType, RaterKind, Scope, Stopping, Verdict
from ledgerd_contracts.reports import Comparison


def headline(sample: Sample, comparisons: list[Comparison]) -> str:
    plan = sample.plan
    sentences = [f"{'; '.join(_finding(plan, each) for each in comparisons)}, {_spent(plan)}."]
    for each in comparisons:
        if each.verdict_without_retries not in (None, each.verdict):
            sentences.append(
                f"With retried units counted as missing, {each.arm} would be {each.verdict_without_retries}."
            )
    if (question := plan.design.primary_question) and not (plan.review and plan.review.is_final):
        sentences = [f"No verdict yet: the blinded labels for `{question.name}` are not final, {_spent(plan)}."]
    elif all(each.value is None and not each.bounds for each in sample.readings):
        sentences.append("No unit has an outcome, so this says nothing about the arms.")
    elif plan.design.analysis.stopping is not Stopping.FIXED:
        sentences += _stopping(plan)
    elif plan.run or plan.has_work():
        sentences.append("The study is unfinished, and units not yet run count as missing.")
    raters = plan.review.handed_in if question and plan.review and plan.review.is_final else []
    if models := sum(each.order.kind is RaterKind.MODEL for each in raters):
        sentences.append(f"This is {'partly ' * (models < len(raters))}model-labelled.")
    if sighted := sum(not each.order.blind for each in raters):
        sentences.append(f"{sighted} of the {len(raters)} who labelled it state that they were NOT BLIND.")
    return " ".join(["REHEARSAL, no real model:", *sentences] if plan.is_rehearsal else sentences)


def _spent(plan: PlanState) -> str:
    spent = wording.cost(cost_basis(plan, plan.held_microusd), plan.charged_microusd, plan.held_microusd)
    if plan.design.free or plan.design.unmetered or plan.authorization is None:
        return f"cost {spent}" if plan.design.unmetered else spent
    return f"{spent} of {round_dollars(plan.authorization.max_microusd)}"


def _stopping(plan: PlanState) -> list[str]:
    counted, units = len(plan.looked_at), plan.design.units
    at = f" at look {len(plan.looks)} of {LOOKS}" * (plan.design.analysis.stopping is Stopping.FIVE_LOOKS)
    if not plan.looks:
        return ["The study has not reached its first look."]
    if not plan.concluded:
        return [f"The study is unfinished{at}, with {counted:,} of {units:,} units counted."]
    return [f"It stopped early{at}, after {counted:,} of {units:,} units."] * (counted < units)


def _finding(plan: PlanState, comparison: Comparison) -> str:
    cases, score = plan.design.cases, plan.design.analysis.score
    these = "this case" if cases == 1 else f"these {cases:,} cases"
    scope = (
        f"on cases like {these.removesuffix(' cases')}"
        if plan.design.analysis.scope is Scope.GENERAL
        else f"on {these}"
    )
    low, high = comparison.estimate_range
    unit = f"points of the range of {score.grader}.{score.name}" if score else "points"
    unit += ", where lower is better" if score and float(score.best) < float(score.worst) else ""
    if question := plan.design.primary_question:
        unit = f"points of {'the range of ' * (question.type is QuestionType.SCALE)}`{question.name}`"
        unit += ", where lower is better" * question.lower_is_better
    estimate = (
        f"{points(low)} {unit}"
        if low == high
        else f"{points(low)} to {points(high)} {unit} depending on the missing units"
    )
    interval = f"{wording.level(comparison.alpha)} interval {points(comparison.lower)} to {points(comparison.upper)}"
    against = f" against {comparison.control}" * (comparison.verdict is Verdict.INCONCLUSIVE)
    return f"{comparison.arm}{against} is {comparison.verdict} {scope}: {estimate} ({interval})"
