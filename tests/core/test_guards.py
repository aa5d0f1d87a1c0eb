"""Each guard of the rules, alone: all else is in order, so only that guard can refuse."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from ledgerd.core import attempts, governance, keys, requests, runs
from ledgerd.core.envelope import sign_command, to_base64
from ledgerd.core.evolve import evolve
from ledgerd.core.state import LedgerState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Cause, Ending, Isolation, Mode, Outcome, Reason, Recovery
from ledgerd_contracts.commands import Authorization, RecoveryOrder, RegradeOrder, Revocation
from ledgerd_contracts.prices import Bound, Price, Rates, Usage
from tests.support.designs import design_of

KEY, STRANGER = (Ed25519PrivateKey.from_private_bytes(bytes([byte]) * 32) for byte in (1, 2))
BLOB, HOLD, FORTY = "0" * 64, 100, Bound(20, 10)
PRICES = [Price("p", "m", (Rates("1", "2", "1", "1", "1"),))]


class Books:
    """A signed and running plan, with its first block reserved and its first attempt prepared."""

    def __init__(self, mode=Mode.MODEL, rules=1, retries=0):
        self.state, self.now, design = LedgerState(), 500, replace(design_of(), mode=mode, rules=rules, retries=retries)
        if rules > 1:
            design = replace(design, arms=tuple(replace(arm, allowance_microusd=HOLD) for arm in design.arms))
        self.do(governance.open_ledger, "ledger+0+0")
        self.do(keys.enrol_owner, to_base64(KEY.public_key().public_bytes_raw()))
        self.do(governance.freeze, entries.Frozen(design.digest, design, BLOB, BLOB, BLOB, (BLOB, BLOB)))
        self.plan = self.state.plans[design.digest]
        self.first_envelope = self.authorize()[0].envelope
        self.do(runs.start, self.plan, 4, Isolation.SANDBOX, PRICES)
        if not isinstance(self.reserve(0), Reason):
            self.prepare(0)

    def do(self, rule, *facts):
        decision = rule(self.state, self.now, *facts)
        for event in () if isinstance(decision, Reason) else decision:
            evolve(self.state, self.now, event)
        return decision

    def sign(self, kind, *fields, key=KEY, **changes):
        command = replace(kind(f"{self.state.size:032x}", "ledger", self.plan.digest, *fields), **changes)
        return self.do(governance.accept_command, sign_command(command, key))

    def authorize(self, **changes):
        return self.sign(Authorization, self.plan.design.mode, Isolation.SANDBOX, 0, 1000, 1000, 12, 30, 3, **changes)

    def at(self, now):
        self.now = now

    def reserve(self, block, arms=2):
        return self.do(attempts.reserve, self.plan, dict.fromkeys(self.plan.design.units_of(block)[:arms], HOLD))

    def prepare(self, attempt):
        return self.do(attempts.prepare, self.plan, self.plan.attempts[attempt])

    def ask(self, attempt=0, model="m", bound=FORTY, body=BLOB, resend_of=None):
        return self.do(requests.admit, self.plan, self.plan.attempts[attempt], model, bound, body, None, resend_of)

    def fail_and_resend(self, times):
        steps = [self.ask()]
        for _ in range(times):
            steps += [self.settle(Ending.UNMETERED, 500), self.ask(resend_of=self.plan.requests - 1)]
        return steps

    def settle(self, ending=Ending.METERED, status=200, output=10):
        usage = Usage(20, output) if ending is Ending.METERED else None
        return self.do(requests.settle, self.plan, self.plan.requests - 1, ending, status, usage)

    def finish(self, cause=None, evidence=BLOB, attempt=0):
        attempt = self.plan.attempts[attempt]
        return self.do(attempts.finish, self.plan, attempt, attempts.result_of(self.plan, attempt, cause, evidence))

    def grade(self):
        return self.do(
            attempts.grade, self.plan, self.plan.attempts[0], entries.Graded(self.plan.digest, 0, "g", Outcome.FAIL)
        )

    def end(self):
        return self.do(runs.end, self.plan)

    def start(self, isolation=Isolation.SANDBOX):
        return self.do(runs.start, self.plan, 4, isolation, PRICES)


def retry(b):
    return b.sign(RecoveryOrder, Recovery.RETRY, (0,), BLOB)


# Each gives the steps that must be allowed, and last the one that must be refused.
REFUSALS = {
    "a stranger signs": (Reason.UNKNOWN_KEY, lambda b: [b.authorize(key=STRANGER)]),
    "another ledger": (Reason.WRONG_LEDGER, lambda b: [b.authorize(ledger="other")]),
    "another mode": (Reason.MODE_MISMATCH, lambda b: [b.authorize(mode=Mode.AGENT)]),
    "too early": (Reason.AUTHORIZATION_NOT_YET_VALID, lambda b: [b.authorize(not_before_ms=600), b.reserve(1)]),
    "too late": (Reason.AUTHORIZATION_EXPIRED, lambda b: [b.at(1000), b.reserve(1)]),
    "the clock set back": (Reason.AUTHORIZATION_EXPIRED, lambda b: [b.at(1000), b.finish(), b.at(500), b.reserve(1)]),
    "revoked, then prepared": (Reason.AUTHORIZATION_REVOKED, lambda b: [b.sign(Revocation), b.prepare(1)]),
    "revoked, then asked": (Reason.AUTHORIZATION_REVOKED, lambda b: [b.sign(Revocation), b.ask()]),
    "an old signature replayed": (
        Reason.AUTHORIZATION_REVOKED,
        lambda b: [b.sign(Revocation), b.do(governance.accept_command, b.first_envelope), b.ask()],
    ),
    "no sandbox": (Reason.ISOLATION_TOO_WEAK, lambda b: [b.finish(), b.end(), b.start(Isolation.NONE)]),
    "prepared twice": (Reason.INVALID_TRANSITION, lambda b: [b.prepare(0)]),
    "reserved twice": (Reason.INVALID_TRANSITION, lambda b: [b.reserve(0)]),
    "asked before prepared": (Reason.ATTEMPT_CLOSED, lambda b: [b.ask(1)]),
    "asked after a lost answer": (Reason.ATTEMPT_CLOSED, lambda b: [b.ask(), b.settle(Ending.LOST), b.ask()]),
    "retried unsigned": (Reason.INVALID_TRANSITION, lambda b: [b.finish(Cause.DAEMON_DIED), b.reserve(0, arms=1)]),
    "half a block": (Reason.INVALID_TRANSITION, lambda b: [b.reserve(1, arms=1)]),
    "out of order": (Reason.OUT_OF_ORDER, lambda b: [b.reserve(2)]),
    "the cap": (Reason.SPENDING_CAP, lambda b: [b.authorize(max_microusd=399), b.reserve(1)]),
    "a lower cap": (Reason.SPENDING_CAP, lambda b: [b.authorize(max_microusd=39), b.ask()]),
    "the month": (
        Reason.MONTHLY_CEILING,
        lambda b: [b.do(governance.set_policy, entries.PolicySet(399)), b.reserve(1)],
    ),
    "the attempts": (Reason.ATTEMPT_CAP, lambda b: [b.authorize(max_attempts=3), b.reserve(1)]),
    "the requests": (Reason.REQUEST_CAP, lambda b: [b.ask(), b.authorize(max_requests=1), b.ask()]),
    "an attempt's requests": (
        Reason.ATTEMPT_REQUEST_CAP,
        lambda b: [b.authorize(max_requests_per_attempt=1), b.ask(), b.ask()],
    ),
    "the allowance": (Reason.ATTEMPT_ALLOWANCE, lambda b: [b.ask(), b.settle(), b.ask(), b.settle(), b.ask()]),
    "what may have been billed": (
        Reason.ATTEMPT_ALLOWANCE,
        lambda b: [b.ask(bound=Bound(50, 10)), b.settle(Ending.UNMETERED), b.ask()],
    ),
    "what is in flight": (Reason.REQUESTS_IN_FLIGHT, lambda b: [b.ask(), b.ask(), b.ask()]),
    "another model": (Reason.MODEL_NOT_ALLOWED, lambda b: [b.ask(model="dearer")]),
    "more output": (Reason.UNBOUNDED_REQUEST, lambda b: [b.ask(bound=Bound(1, 11))]),
    "an overrun": (Reason.USAGE_OVERRUN, lambda b: [b.ask(), b.settle(output=11), b.ask()]),
    "a 500 called free": (Reason.INVALID_TRANSITION, lambda b: [b.ask(), b.settle(Ending.FREE, 500)]),
    "success without evidence": (Reason.INVALID_TRANSITION, lambda b: [b.finish(evidence=None)]),
    "graded before its result": (Reason.INVALID_TRANSITION, lambda b: [b.grade()]),
    "graded twice": (Reason.INVALID_TRANSITION, lambda b: [b.finish(), b.grade(), b.grade()]),
    "a graded unit retried": (Reason.NOT_RECOVERABLE, lambda b: [b.finish(), b.grade(), b.end(), retry(b)]),
    "the agent's failure retried": (Reason.NOT_RECOVERABLE, lambda b: [b.finish(Cause.TIMEOUT), b.end(), retry(b)]),
    "a fail regraded": (
        Reason.INVALID_TRANSITION,
        lambda b: [
            b.finish(),
            b.grade(),
            b.end(),
            b.sign(RegradeOrder),
            b.start(),
            b.do(attempts.reopen, b.plan, b.plan.attempts[0], "g"),
        ],
    ),
}


# Version 1 drew each worst case from the attempt's hold.
ONLY_IN_VERSION_1 = ("the allowance", "what may have been billed", "what is in flight")
DEAR = Bound(90, 10)


def paid(b):
    return [b.ask(bound=DEAR), b.do(requests.settle, b.plan, 0, Ending.METERED, 200, Usage(90, 10))]


def stopped(b):
    return [b.do(runs.halt, b.plan, Reason.NO_CREDIT), b.finish(Cause.NO_CREDIT), b.end(), b.start()]


# The same, with the plan's `retries`.
SINCE_VERSION_2 = {
    "real charges pass the limit": (0, Reason.ATTEMPT_ALLOWANCE, lambda b: [*paid(b), b.ask()]),
    "a success past its limit": (0, Reason.INVALID_TRANSITION, lambda b: [*paid(b), b.finish()]),
    "worst cases share the cap": (
        0,
        Reason.SPENDING_CAP,
        lambda b: [b.prepare(1), b.ask(bound=Bound(900, 10)), b.ask(1, bound=DEAR)],
    ),
    "worst cases share the month": (
        0,
        Reason.MONTHLY_CEILING,
        lambda b: [b.do(governance.set_policy, entries.PolicySet(200)), b.ask(bound=DEAR), b.ask(bound=DEAR)],
    ),
    "a paid resend unsigned": (0, Reason.ATTEMPT_CLOSED, lambda b: b.fail_and_resend(1)),
    "a resend in disguise": (0, Reason.ATTEMPT_CLOSED, lambda b: [b.ask(), b.settle(Ending.UNMETERED, 500), b.ask()]),
    "too many paid resends": (1, Reason.ATTEMPT_CLOSED, lambda b: b.fail_and_resend(21)),
    "a resend past the cap": (1, Reason.SPENDING_CAP, lambda b: [b.authorize(max_microusd=119), *b.fail_and_resend(2)]),
    "an answer asked for again": (1, Reason.INVALID_TRANSITION, lambda b: [b.ask(), b.settle(), b.ask(resend_of=0)]),
    "resent twice": (1, Reason.INVALID_TRANSITION, lambda b: [*b.fail_and_resend(1), b.ask(resend_of=0)]),
    "resent with another body": (
        1,
        Reason.INVALID_TRANSITION,
        lambda b: [b.ask(), b.settle(Ending.LOST), b.ask(body="1" * 64, resend_of=0)],
    ),
    "more attempts than were signed for": (
        1,
        Reason.INVALID_TRANSITION,
        lambda b: [
            *(b.finish(Cause.DAEMON_DIED), b.reserve(0, arms=1), b.prepare(2)),
            *(b.finish(Cause.DAEMON_DIED, attempt=2), b.reserve(0, arms=1)),
        ],
    ),
    "a timeout retried": (1, Reason.INVALID_TRANSITION, lambda b: [b.finish(Cause.TIMEOUT), b.reserve(0, arms=1)]),
    "a crash retried": (1, Reason.INVALID_TRANSITION, lambda b: [b.finish(Cause.NONZERO_EXIT), b.reserve(0, arms=1)]),
    "a paid unit left waiting": (
        0,
        Reason.INVALID_TRANSITION,
        lambda b: [b.ask(), b.settle(), *stopped(b), b.reserve(0, arms=1)],
    ),
    "a unit left waiting for a while": (
        0,
        Reason.INVALID_TRANSITION,
        lambda b: [*stopped(b), b.reserve(0, arms=1), b.reserve(0, arms=1)],
    ),
}
CASES = {
    **{f"1: {name}": (1, 0, *case) for name, case in REFUSALS.items()},
    **{f"2: {name}": (2, 0, *case) for name, case in REFUSALS.items() if name not in ONLY_IN_VERSION_1},
    **{f"2: {name}": (2, *case) for name, case in SINCE_VERSION_2.items()},
}


@pytest.mark.parametrize("name", CASES)
def test_a_guard_refuses(name):
    rules, retries, reason, steps = CASES[name]
    *allowed, last = steps(Books(rules=rules, retries=retries))
    assert ([each for each in allowed if isinstance(each, Reason)], last) == ([], reason)


def test_no_set_up_is_logged_outside_a_run_or_without_an_authorization():
    books = Books()
    set_up = entries.SetUp(books.plan.digest, "sandbox", BLOB, False, True, 0, BLOB)
    assert books.do(runs.record_setup, books.plan, set_up) == [set_up]
    books.plan.authorization = None
    assert books.do(runs.record_setup, books.plan, set_up) is Reason.NOT_AUTHORIZED
    books.plan.run = None
    assert books.do(runs.record_setup, books.plan, set_up) is Reason.NO_RUN


def test_no_agent_is_reserved_before_the_probe_has_passed():
    books = Books(Mode.AGENT)
    assert books.reserve(0) is Reason.PROBE_FAILED
    books.do(runs.record_probe, books.plan, "sandbox", ["no_network"], BLOB)
    assert books.reserve(0) is Reason.PROBE_FAILED
    books.do(runs.record_probe, books.plan, "sandbox", [], BLOB)
    assert len(books.reserve(0)) == 2
