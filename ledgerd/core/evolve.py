"""How each event changes the state. The events are trusted here: the decisions have checked them."""

from ledgerd.core import accounting, keys, review_rules, stopping
from ledgerd.core.accounting import void_after_restore
from ledgerd.core.envelope import command_in, signer_of
from ledgerd.core.outcomes import reading_of
from ledgerd.core.state import LedgerState, PlanState, ReviewState, RunState
from ledgerd_contracts import commands, entries
from ledgerd_contracts.codes import Call, Isolation, Outcome, Reason, State

_CURED_BY_SIGNING = (
    Reason.NOT_AUTHORIZED,
    Reason.AUTHORIZATION_EXPIRED,
    Reason.AUTHORIZATION_REVOKED,
    Reason.AUTHORIZATION_VOID,
)


def evolve(state: LedgerState, at_ms: int, event: entries.Event) -> None:
    """Changes the state in place: copying it for each of a million entries would dominate a replay."""
    if isinstance(event, entries.PlanEvent):
        plan = state.plans.get(event.plan) or _add_plan(state, at_ms, event)
        plan.last_seq = state.size
        if at_ms > plan.latest_ms:
            plan.latest_ms = at_ms
        accounting.CHANGES.get(type(event), _evolve_plan)(state, plan, at_ms, event)
    else:
        _evolve_ledger(state, at_ms, event)
    state.size += 1


def _add_plan(state: LedgerState, at_ms: int, event: entries.PlanEvent) -> PlanState:
    if not isinstance(event, entries.Frozen):
        raise KeyError(event.plan)
    plan = state.plans[event.plan] = PlanState(event, event.design, at_ms, state.size)
    plan.unit_counts[State.PENDING] = event.design.units
    plan.graders = {each.name: each for each in event.design.graders}
    return plan


def _evolve_ledger(state: LedgerState, at_ms: int, event: entries.Event) -> None:
    match event:
        case entries.Opened():
            state.verifier_key = event.verifier_key
        case entries.Restored():
            state.earlier_keys.append(state.verifier_key)
            state.verifier_key = event.verifier_key
            state.invitations.clear()
            for each in state.plans.values():
                void_after_restore(state, each, at_ms)
        case entries.LedgerCommand():
            command = command_in(event.envelope)
            state.commands[command.id] = command
            for digest in command.blobs if isinstance(command, commands.RedactionOrder) else ():
                state.withheld.setdefault(digest, (state.size, signer_of(event.envelope, state.keys) or ""))
            keys.after_command(state, at_ms, event.envelope)
        case entries.KeyEnrolled():
            keys.after_enrolment(state, at_ms, event.public_key, None)
        case entries.PolicySet():
            state.policy = event


def _evolve_plan(state: LedgerState, plan: PlanState, at_ms: int, event: entries.PlanEvent) -> None:
    match event:
        case entries.Refused():
            for start, end in event.units:
                for unit in range(start, end):
                    accounting.release(state, plan, unit, event)
        case entries.SignedEvent():
            command = command_in(event.envelope)
            state.commands[command.id] = command
            _obey(plan, at_ms, command)
            if isinstance(command, commands.Authorization):
                plan.approver = state.holders[signer_of(event.envelope, state.keys) or ""]
            elif isinstance(command, commands.LabelsOrder) and isinstance(event, entries.Labelled) and plan.review:
                review_rules.after_labels(state, plan.review, event, command)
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
            stopping.halt(plan.run, event.reason)
        case entries.RunEnded() if plan.run:
            plan.last_stop, plan.run = plan.run.stop, None


def _obey(plan: PlanState, at_ms: int, command: commands.Command) -> None:
    match command:
        case commands.Authorization():
            plan.authorization, plan.revoked, plan.latest_ms = command, False, at_ms
            plan.voided = False
            if plan.last_stop in _CURED_BY_SIGNING:
                plan.last_stop = None
        case commands.Revocation():
            plan.revoked = True
        case commands.RecoveryOrder():
            for number in command.attempts:
                plan.attempts[number].recovery = command.action
        case commands.RegradeOrder():
            for attempt in plan.attempts:
                attempt.errors_to_retry = frozenset(
                    name for name, each in attempt.grades.items() if each is Outcome.ERROR
                )
            if command.amendment:
                plan.amendments.append(command.amendment)
                plan.graders |= {each.name: each for each in command.amendment.graders if each.name not in plan.graders}


def _look(plan: PlanState, event: entries.Looked) -> None:
    plan.looks.append(event)
    plan.look_seqs.append(plan.last_seq)
    plan.looked_at += [reading_of(plan, unit) for unit in range(len(plan.looked_at), event.units)]
    plan.concluded = Call.CONTINUE not in event.calls or event.units == plan.design.units
    for unit in range(event.units, plan.design.units) if plan.concluded else ():
        if unit not in plan.latest:
            plan.unit_counts[plan.unit_state(unit)] -= 1
            plan.unit_counts[State.REFUSED] += 1
            plan.refused[unit] = Reason.STOPPED_EARLY
