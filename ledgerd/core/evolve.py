"""How each event changes the state. The events are trusted here: the decisions have checked them."""

from collections.abc import Iterator
from contextlib import contextmanager

from ledgerd.core import breakers, keys, reviews
from ledgerd.core.attempts import judge_holds
from ledgerd.core.envelope import command_in, signer_of
from ledgerd.core.months import month_of
from ledgerd.core.outcomes import reading_of
from ledgerd.core.restoring import forget_the_future
from ledgerd.core.review_state import ReviewState
from ledgerd.core.state import AttemptState, Judgement, LedgerState, PlanState, RunState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Call, Ending, Isolation, Outcome, Reason, State
from ledgerd_contracts.commands import (
    Authorization,
    Command,
    LabelsOrder,
    RecoveryOrder,
    RedactionOrder,
    RegradeOrder,
    Revocation,
)

_CURED_BY_SIGNING = (
    Reason.NOT_AUTHORIZED,
    Reason.AUTHORIZATION_EXPIRED,
    Reason.AUTHORIZATION_REVOKED,
    Reason.AUTHORIZATION_VOID,
)


def evolve(state: LedgerState, at_ms: int, event: entries.Event) -> None:
    """Changes the state in place: copying it for each of a million entries would dominate a replay."""
    if isinstance(event, entries.Frozen):
        state.plans[event.plan] = PlanState(event, at_ms)
        state.plans[event.plan].unit_counts[State.PENDING] = event.design.units
        state.plans[event.plan].graders = {each.name: each for each in event.design.graders}
    match event:
        case entries.PlanEvent():
            plan = state.plans[event.plan]
            plan.last_seq = state.size
            plan.latest_ms = max(plan.latest_ms, at_ms)
            _evolve_plan(state, plan, at_ms, event)
        case entries.Opened():
            state.verifier_key = event.verifier_key
        case entries.Restored():
            state.earlier_keys.append(state.verifier_key)
            state.verifier_key = event.verifier_key
            state.invitations.clear()
            for each in state.plans.values():
                forget_the_future(each, at_ms)
        case entries.LedgerCommand():
            command = command_in(event.envelope)
            state.commands[command.id] = command
            for digest in command.blobs if isinstance(command, RedactionOrder) else ():
                state.withheld.setdefault(digest, (state.size, signer_of(event.envelope, state.keys) or ""))
            keys.after_command(state, at_ms, event.envelope)
        case entries.KeyEnrolled():
            keys.after_enrolment(state, at_ms, event.public_key, None)
        case entries.PolicySet():
            state.policy = event
    state.size += 1


def _evolve_plan(state: LedgerState, plan: PlanState, at_ms: int, event: entries.PlanEvent) -> None:
    match event:
        case entries.Reserved():
            _reserve(state, plan, at_ms, event)
        case entries.AttemptEvent():
            attempt = plan.attempts[event.attempt]
            if isinstance(event, entries.Reopened) and not attempt.judges_hold_microusd:
                attempt.month = month_of(at_ms)  # What a regrade adds counts in its own month.
                attempt.approver = plan.approver.plain_name if plan.approver else None
            with _totals_follow(state, plan, attempt.unit):
                _evolve_attempt(plan, attempt, event)
        case entries.Refused():
            for start, end in event.units:
                for unit in range(start, end):
                    _release(state, plan, unit, event)
        case entries.SignedEvent():
            command = command_in(event.envelope)
            state.commands[command.id] = command
            _obey(plan, at_ms, command)
            if isinstance(command, Authorization):
                plan.approver = state.holders[signer_of(event.envelope, state.keys) or ""]
            elif isinstance(command, LabelsOrder) and isinstance(event, entries.Labelled) and plan.review:
                reviews.after_labels(state, plan.review, event, command)
        case entries.Packed() if plan.design.review:
            plan.review = ReviewState(event, state.size, plan.design.review.raters)
            state.packets[event.packet] = plan
        case entries.Unblinded() if plan.review:
            plan.review.ratings[event.unit] = event.ratings
            plan.review.unblinded_seq = plan.review.unblinded_seq or state.size
        case entries.Looked():
            _look(plan, event)
        case entries.Probed():
            plan.probe = event
        case entries.RunStarted():
            plan.run = RunState(event.isolation, {(each.provider, each.model): each for each in event.prices})
            plan.runs, plan.last_run = plan.runs + 1, event
            plan.unsandboxed |= plan.runs_study_code and event.isolation is Isolation.NONE
        case entries.RunHalted() if plan.run:
            breakers.halt(plan.run, event.reason)
        case entries.RunEnded() if plan.run:
            plan.last_stop, plan.run = plan.run.stop, None


def _obey(plan: PlanState, at_ms: int, command: Command) -> None:
    match command:
        case Authorization():
            plan.authorization, plan.revoked, plan.latest_ms = command, False, at_ms
            plan.voided = False
            if plan.last_stop in _CURED_BY_SIGNING:
                plan.last_stop = None
        case Revocation():
            plan.revoked = True
        case RecoveryOrder():
            for number in command.attempts:
                plan.attempts[number].recovery = command.action
        case RegradeOrder():
            for attempt in plan.attempts:
                attempt.errors_to_retry = frozenset(
                    name for name, each in attempt.grades.items() if each is Outcome.ERROR
                )
            if command.amendment:
                plan.amendments.append(command.amendment)
                plan.graders |= {each.name: each for each in command.amendment.graders if each.name not in plan.graders}


def _look(plan: PlanState, event: entries.Looked) -> None:
    plan.looks.append(event)
    plan.looked_at += [reading_of(plan, unit) for unit in range(len(plan.looked_at), event.units)]
    plan.concluded = Call.CONTINUE not in event.calls or event.units == plan.design.units
    for unit in range(event.units, plan.design.units) if plan.concluded else ():
        if unit not in plan.latest:
            plan.unit_counts[plan.unit_state(unit)] -= 1
            plan.unit_counts[State.REFUSED] += 1
            plan.refused[unit] = Reason.STOPPED_EARLY


def _reserve(state: LedgerState, plan: PlanState, at_ms: int, event: entries.Reserved) -> None:
    attempt = AttemptState(event.attempt, event.unit, month_of(at_ms), event.hold_microusd, plan.latest.get(event.unit))
    holds = judge_holds(plan.run, plan.applying(plan.design.graders, event.unit)) if plan.run else {}
    attempt.judgements = {name: Judgement(hold) for name, hold in holds.items()}
    plan.unit_counts[plan.unit_state(event.unit)] -= 1
    plan.unit_counts[State.RESERVED] += 1
    plan.attempts.append(attempt)
    plan.open_attempts[attempt.number] = plan.latest[event.unit] = attempt
    plan.refused.pop(event.unit, None)
    plan.blocks_begun = max(plan.blocks_begun, event.unit // len(plan.design.arms) + 1)
    attempt.approver = plan.approver.plain_name if plan.approver else None
    _commit(state, plan, attempt, event.hold_microusd)


def _commit(state: LedgerState, plan: PlanState, attempt: AttemptState, microusd: int) -> None:
    if microusd:
        plan.committed_microusd += microusd
        state.committed_by_month[attempt.month] += microusd
        state.committed_by_approver[attempt.approver, attempt.month] += microusd


def _release(state: LedgerState, plan: PlanState, unit: int, event: entries.Refused) -> None:
    """A reservation that never started gives back its money, though not its attempt slot."""
    with _totals_follow(state, plan, unit):
        attempt = plan.latest.get(unit)
        if attempt and attempt.state is State.RESERVED:
            attempt.state, attempt.judgements = State.REFUSED, {}
            del plan.open_attempts[attempt.number], plan.latest[unit]
            if attempt.retry_of:
                plan.latest[unit] = attempt.retry_of
        plan.refused[unit] = event.reason
    if plan.run is None:
        plan.last_stop = event.reason


def _evolve_attempt(plan: PlanState, attempt: AttemptState, event: entries.AttemptEvent) -> None:
    match event:
        case entries.Prepared():
            attempt.state = State.PREPARED
            attempt.claim = (event.worker, event.claim) if event.worker and event.claim else None
        case entries.Requested():
            plan.requests += 1
            plan.open_requests[event.request] = event
            attempt.requests += 1
            attempt.requests_in_flight += 1
            attempt.in_flight_microusd += event.reserved_microusd
            if event.grader:
                attempt.judgements[event.grader].requests += 1
                attempt.judgements[event.grader].is_paid = True
        case entries.Settled():
            _settle(plan, attempt, event)
        case entries.Resulted():
            attempt.state, attempt.cause, attempt.evidence_blob = (event.state, event.cause, event.evidence_blob)
            attempt.workspace_blob, attempt.delivery = event.workspace_blob, event.delivery
            attempt.duration_ms = event.duration_ms
            if event.cause:
                attempt.judgements = {}
            if isinstance(event, entries.Adopted):
                attempt.adopted, attempt.recovery = True, None
                return
            del plan.open_attempts[attempt.number]
            if plan.run:
                breakers.after_result(plan.run, plan.design, event.cause)
        case entries.Graded():
            attempt.grades[event.grader] = event.outcome
            if event.scores:
                attempt.scores[event.grader] = event.scores
            del attempt.judgements[event.grader]
        case entries.Reopened():
            if attempt.grades.pop(event.grader, None):
                attempt.scores.pop(event.grader, None)
                attempt.regraded |= {event.grader}
            attempt.errors_to_retry -= {event.grader}
            attempt.judgements[event.grader] = Judgement(event.hold_microusd)


def _settle(plan: PlanState, attempt: AttemptState, event: entries.Settled) -> None:
    request = plan.open_requests.pop(event.request)
    attempt.requests_in_flight -= 1
    attempt.in_flight_microusd -= request.reserved_microusd
    attempt.charged_microusd += event.charged_microusd
    plan.charged_microusd += event.charged_microusd
    if event.ending in (Ending.UNMETERED, Ending.LOST):
        attempt.kept_microusd += request.reserved_microusd
    plan.met_scripted_provider |= event.scripted
    if request.grader:
        judgement = attempt.judgements[request.grader]
        judgement.is_paid = event.ending is not Ending.FREE
        judgement.answer_blob = event.body_blob if event.ending is Ending.METERED else None
        attempt.judges_charged_microusd += event.charged_microusd
    else:
        attempt.answer_lost |= event.ending is Ending.LOST
        attempt.input_tokens += event.usage.input_total if event.usage else 0
        attempt.output_tokens += event.usage.output if event.usage else 0
        if event.served_model:
            plan.served_models.add((attempt.unit % len(plan.design.arms), event.served_model))
    if plan.run:
        breakers.after_settlement(plan.run, plan.design, request, event)


@contextmanager
def _totals_follow(state: LedgerState, plan: PlanState, unit: int) -> Iterator[None]:
    """Keeps the running totals equal to the sums over attempts while one unit changes."""
    attempt = plan.latest.get(unit)
    drawn, committed = (attempt.drawn_microusd, attempt.committed_microusd) if attempt else (0, 0)
    plan.unit_counts[plan.unit_state(unit)] -= 1
    yield
    plan.unit_counts[plan.unit_state(unit)] += 1
    if attempt:
        plan.drawn_microusd += attempt.drawn_microusd - drawn
        _commit(state, plan, attempt, attempt.committed_microusd - committed)
