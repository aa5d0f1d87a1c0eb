"""Decisions about grades. A pass or a fail is final; only an error is ever graded again."""

from ledgerd.core.attempts import judge_holds, over_money_caps
from ledgerd.core.authority import lacks_authority
from ledgerd.core.decision import Decision
from ledgerd.core.months import month_of
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd.core.versions import RULES
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Reason, State


@RULES.versioned
def grade(state: LedgerState, at_ms: int, plan: PlanState, attempt: AttemptState, graded: entries.Graded) -> Decision:
    if attempt.state is not State.SUCCEEDED or graded.grader not in attempt.judgements:
        return Reason.INVALID_TRANSITION
    return Reason.INVALID_TRANSITION if attempt.requests_in_flight else [graded]


@RULES.versioned
def reopen(state: LedgerState, at_ms: int, plan: PlanState, attempt: AttemptState, grader: str) -> Decision:
    """Makes a grade awaited, on a signed order, and holds what its judge may cost."""
    if plan.run is None or grader not in plan.regradable(attempt):
        return Reason.INVALID_TRANSITION
    design = plan.graders[grader]
    if design.judge and (design.judge.provider, design.judge.model) not in plan.run.prices:
        return Reason.INVALID_TRANSITION
    hold = sum(judge_holds(plan.run, [design]).values())
    refusal = plan.run.stop or lacks_authority(plan, at_ms, plan.run.isolation)
    refusal = refusal or (over_money_caps(state, plan, month_of(at_ms), hold) if hold else None)
    return refusal or [entries.Reopened(plan.digest, attempt.number, grader, hold)]
