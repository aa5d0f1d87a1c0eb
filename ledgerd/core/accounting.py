"""How an attempt's events change it, and the running totals of units and money with it."""

from collections.abc import Callable
from typing import Any

from ledgerd.core import stopping
from ledgerd.core.attempts import judge_holds
from ledgerd.core.pricing import month_of
from ledgerd.core.state import AttemptState, AwaitedGrade, LedgerState, PlanState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Cause, Ending, State

_KEPT = frozenset({Ending.UNMETERED, Ending.LOST})


def book(state: LedgerState, plan: PlanState, attempt: AttemptState) -> None:
    """An attempt takes its whole hold from the cap until it ends, and then what it drew and its judges may."""
    drawn = attempt.drawn_microusd
    committed = drawn + attempt.judges_hold_microusd
    if committed < attempt.hold_microusd and attempt.is_open:
        committed = attempt.hold_microusd
    (was_drawn, was_committed), attempt.booked = attempt.booked, (drawn, committed)
    plan.drawn_microusd += drawn - was_drawn
    if more := committed - was_committed:
        plan.committed_microusd += more
        state.committed_by_month[attempt.month] += more
        state.committed_by_approver[attempt.approver, attempt.month] += more


def _recount(plan: PlanState, before: State, after: State) -> None:
    counts = plan.unit_counts
    counts[before] -= 1
    counts[after] += 1


def release(state: LedgerState, plan: PlanState, unit: int, event: entries.Refused) -> None:
    """A reservation that never started gives back its money, though not its attempt slot."""
    before, attempt = plan.unit_state(unit), plan.latest.get(unit)
    if attempt and attempt.state is State.RESERVED:
        attempt.state, attempt.judgements = State.REFUSED, {}
        book(state, plan, attempt)
        del plan.open_attempts[attempt.number], plan.latest[unit]
        if attempt.retry_of:
            plan.latest[unit] = attempt.retry_of
    plan.refused[unit] = event.reason
    _recount(plan, before, plan.unit_state(unit))
    if plan.run is None:
        plan.last_stop = event.reason


def _reserve(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Reserved) -> None:
    unit = event.unit
    attempt = AttemptState(event.attempt, unit, month_of(at_ms), event.hold_microusd, plan.latest.get(unit))
    if plan.run:
        for name, hold in judge_holds(plan.run, plan.applying(plan.design.graders, unit)).items():
            attempt.judgements[name] = AwaitedGrade(hold)
    _recount(plan, plan.unit_state(unit), attempt.state)
    plan.attempts.append(attempt)
    plan.open_attempts[attempt.number] = plan.latest[unit] = attempt
    plan.refused.pop(unit, None)
    plan.blocks_begun = max(plan.blocks_begun, unit // len(plan.design.arms) + 1)
    attempt.approver = plan.approver.plain_name if plan.approver else None
    book(state, plan, attempt)


def _prepare(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Prepared) -> None:
    attempt = plan.attempts[event.attempt]
    before, attempt.state = attempt.state, State.PREPARED
    _recount(plan, before, attempt.state)
    attempt.claim = (event.worker, event.claim) if event.worker and event.claim else None


def _request(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Requested) -> None:
    attempt = plan.attempts[event.attempt]
    plan.requests += 1
    plan.open_requests[event.request] = event
    attempt.requests += 1
    attempt.requests_in_flight += 1
    attempt.in_flight_microusd += event.reserved_microusd
    if event.grader:
        attempt.judgements[event.grader].requests += 1
        attempt.judgements[event.grader].is_paid = True
    book(state, plan, attempt)


def _settle(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Settled) -> None:
    attempt, request = plan.attempts[event.attempt], plan.open_requests.pop(event.request)
    attempt.requests_in_flight -= 1
    attempt.in_flight_microusd -= request.reserved_microusd
    attempt.charged_microusd += event.charged_microusd
    plan.charged_microusd += event.charged_microusd
    if event.ending in _KEPT:
        attempt.kept_microusd += request.reserved_microusd
        attempt.answer_lost |= event.ending is Ending.LOST and not request.grader
    plan.met_scripted_provider |= event.scripted
    if request.grader:
        judgement = attempt.judgements[request.grader]
        judgement.is_paid = event.ending is not Ending.FREE
        judgement.answer_blob = event.body_blob if event.ending is Ending.METERED else None
        attempt.judges_charged_microusd += event.charged_microusd
    else:
        if event.usage:
            attempt.input_tokens += event.usage.input_total
            attempt.output_tokens += event.usage.output
        if event.served_model:
            plan.served_models.add((attempt.unit % len(plan.design.arms), event.served_model))
    if plan.run:
        stopping.after_settlement(plan.run, plan.design, request, event)
    book(state, plan, attempt)


def _take_result(state: LedgerState, plan: PlanState, attempt: AttemptState, event: entries.Resulted) -> None:
    _recount(plan, attempt.state, event.state)
    attempt.state, attempt.cause, attempt.evidence_blob = event.state, event.cause, event.evidence_blob
    attempt.workspace_blob, attempt.delivery = event.workspace_blob, event.delivery
    attempt.duration_ms = event.duration_ms
    if event.cause:
        attempt.judgements = {}
    book(state, plan, attempt)


def _finish(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Resulted) -> None:
    _take_result(state, plan, plan.open_attempts.pop(event.attempt), event)
    if plan.run:
        stopping.after_result(plan.run, plan.design, event.cause)


def _adopt(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Adopted) -> None:
    _take_result(state, plan, attempt := plan.attempts[event.attempt], event)
    attempt.adopted, attempt.recovery = True, None


def _grade(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Graded) -> None:
    # The design's own copy of the name, and an emptied table let go, since there are very many attempts.
    attempt, name = plan.attempts[event.attempt], plan.graders[event.grader].name
    attempt.grades[name] = event.outcome
    if event.scores:
        attempt.scores[name] = event.scores
    if attempt.judgements.pop(name).hold_microusd:
        book(state, plan, attempt)
    attempt.judgements = attempt.judgements or {}


def _reopen(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Reopened) -> None:
    attempt = plan.attempts[event.attempt]
    if not attempt.judges_hold_microusd:
        attempt.month = month_of(at_ms)  # What a regrade adds counts in its own month.
        attempt.approver = plan.approver.plain_name if plan.approver else None
    if attempt.grades.pop(event.grader, None):
        attempt.scores.pop(event.grader, None)
        attempt.regraded |= {event.grader}
    attempt.errors_to_retry -= {event.grader}
    attempt.judgements[event.grader] = AwaitedGrade(event.hold_microusd)
    book(state, plan, attempt)


CHANGES: dict[type[entries.Event], Callable[[LedgerState, PlanState, int, Any], None]] = {
    entries.Reserved: _reserve,
    entries.Prepared: _prepare,
    entries.Requested: _request,
    entries.Settled: _settle,
    entries.Resulted: _finish,
    entries.Adopted: _adopt,
    entries.Graded: _grade,
    entries.Reopened: _reopen,
}


def void_after_restore(state: LedgerState, plan: PlanState, at_ms: int) -> None:
    """Voids the authorization. An unknown attempt now stands for whatever each open unit did since the backup."""
    plan.revoked = plan.voided = plan.authorization is not None
    for unit in plan.unstarted_units():
        plan.unit_counts[plan.unit_state(unit)] -= 1
        attempt = plan.latest.get(unit)
        if attempt is None or attempt.state is not State.RESERVED:
            attempt = plan.latest[unit] = AttemptState(len(plan.attempts), unit, month_of(at_ms), 0, attempt)
            plan.attempts.append(attempt)
        plan.open_attempts.pop(attempt.number, None)
        plan.refused.pop(unit, None)
        attempt.state, attempt.cause, attempt.judgements = State.RESULT_UNKNOWN, Cause.RESTORED, {}
        attempt.kept_microusd = attempt.hold_microusd
        book(state, plan, attempt)
        plan.unit_counts[State.RESULT_UNKNOWN] += 1
    plan.blocks_begun = plan.design.blocks
