"""Closes what a daemon that died left open. Nothing is resumed: that takes a person."""

from ledgerd.core import attempts, requests, runs
from ledgerd.log.ledger import Ledger
from ledgerd.run.stopping import Looker
from ledgerd_contracts.codes import Cause, Ending, Reason, State


def close_interrupted_runs(ledger: Ledger) -> None:
    for plan in ledger.state.plans.values():
        if plan.run is None:
            continue
        ledger.record(runs.halt, plan, Reason.DAEMON_DIED)
        for request in list(plan.open_requests):
            ledger.record(requests.settle, plan, request, Ending.LOST)
        for attempt in list(plan.open_attempts.values()):
            if attempt.state is State.PREPARED:
                ledger.record(attempts.finish, plan, attempt, attempts.result_of(plan, attempt, Cause.DAEMON_DIED))
        Looker(ledger, plan).take_due_looks()
        ledger.record(runs.end, plan)
