"""What a result cannot vouch for."""

from ledgerd.analysis.gates import HEURISTICS
from ledgerd.core.state import PlanState
from ledgerd_contracts.codes import CostBasis, Isolation, RaterKind, Scope, Verdict
from ledgerd_contracts.reports import Comparison


def isolation_of(plan: PlanState) -> Isolation | None:
    if not plan.runs_study_code or not plan.runs:
        return None
    return Isolation.NONE if plan.unsandboxed else Isolation.SANDBOX


def void_promises(unsandboxed: bool, unmetered: bool) -> list[str]:
    if not unsandboxed:
        return []
    return [
        "No leaks: the agent could read provider keys and judge-only files.",
        "A hard cap: "
        + ("a subscription paid, unmetered." if unmetered else "with a key, it could spend past the gateway."),
        "Nothing unauthorized, and no cherry-picking: it could reach the daemon's socket, ledger and signing keys.",
    ]


def cost_basis(plan: PlanState, held_microusd: int) -> CostBasis:
    if plan.design.free or plan.design.unmetered:
        return CostBasis.FREE if plan.design.free else CostBasis.UNMETERED
    return CostBasis.BOUND if held_microusd else CostBasis.EXACT


def not_established(plan: PlanState, comparisons: list[Comparison]) -> list[str]:
    design, analysis = plan.design, plan.design.analysis
    frozen = analysis.scope is Scope.FROZEN
    raters = plan.review.handed_in if plan.review else []
    statements = {
        "Anything about a real model: this is a rehearsal.": plan.is_rehearsal,
        "That it holds on other cases. The interval speaks of these cases alone.": frozen,
        "That it holds on your real work, unless these cases are a fair and independent sample of it.": not frozen,
        "That the arms are equal. INCONCLUSIVE means that this trial could not tell.": any(
            each.verdict is Verdict.INCONCLUSIVE for each in comparisons
        ),
        "The size of the effect: an estimate from a trial that stopped early tends to exaggerate.": any(
            each.verdict is not Verdict.INCONCLUSIVE and each.blocks < design.analysis_blocks for each in comparisons
        ),
        "That it does no harm. Stopping for futility gives up most chances of showing that.": any(
            each.stopped_for_futility for each in comparisons
        ),
        "That the text made the difference: the arms also differ in hooks or permissions.": any(
            arm.confounded for arm in design.arms
        ),
        "That the arms' text arrived, or which model answered: a login passes the gateway by.": design.unmetered,
        "That people would agree with the grades: some are model-labelled.": any(each.judge for each in design.graders),
        "That the raters were blind. Nothing checks what they state, and style can give an arm away.": bool(raters),
        "That people would give the review's labels: some are model-labelled.": any(
            each.order.kind is RaterKind.MODEL for each in raters
        ),
        "That a difference on a review's other questions is real: their intervals allow neither for how many "
        "there are nor for stopping early.": bool(raters)
        and design.review is not None
        and not all(each.primary for each in design.review.questions),
        "That a heuristic gate is right. Those control no error rate: on identical arms, the median rule has given "
        "24% false verdicts.": any(gate in HEURISTICS for gate in analysis.gates),
        "Anything that the graders do not check, or that it holds for other models and versions.": True,
        "That nobody tried this on another ledger, where it cannot be seen from here.": True,
    }
    return [statement for statement, applies in statements.items() if applies]
