"""A plan played through the real rules in memory, so that thousands of studies can be drawn and analysed."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from ledgerd.analysis.comparisons import compare
from ledgerd.analysis.levels import first_alpha
from ledgerd.analysis.power import fewest_blocks
from ledgerd.analysis.report import build_report
from ledgerd.analysis.sample import Sample
from ledgerd.core import attempts, governance, keys, requests, runs
from ledgerd.core.envelope import sign_command, to_base64
from ledgerd.core.evolve import evolve
from ledgerd.core.state import LedgerState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Cause, Ending, Isolation, Outcome, Reason, Scope
from ledgerd_contracts.commands import Authorization, ExtensionOrder
from ledgerd_contracts.prices import Bound, Price, Rates, Usage
from tests.support.designs import design_of

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
BLOB, AMPLE = "0" * 64, 10**15
# An output token costs a micro-dollar. The cache's rates are in the usual proportion to the input's.
PRICES = [Price("p", "m", (Rates("1", "1", "0.1", "1.25", "2"),))]


def costing(microusd):
    return Usage(0, round(microusd))


class Simulated:
    """`agent(case, repetition, arm)` gives whether it passes, or a Cause, and its requests' usages."""

    def __init__(
        self,
        agent,
        cases,
        repetitions=1,
        arms=2,
        scope=Scope.FROZEN,
        seed=0,
        hold=1,
        retries=2,
        limit=None,
        judge=None,
        **analysis,
    ):
        design = design_of(cases=cases, repetitions=repetitions, arms=arms, scope=scope, seed=seed, judge=judge)
        chosen = replace(design.analysis, **{"version": 2, "extensions": 1} | analysis)
        alpha = first_alpha(float(chosen.alpha), chosen.extensions) / (arms - 1)
        least = fewest_blocks(alpha, design.pairs_per_block, chosen.measure, chosen.margin)
        design = replace(
            design,
            rules=2,
            retries=retries,
            analysis=replace(chosen, least_blocks=analysis.get("least_blocks", least)),
            arms=tuple(
                replace(arm, max_output_tokens=AMPLE, max_requests=100, allowance_microusd=limit) for arm in design.arms
            ),
        )
        self.state, self.agent, self.hold = LedgerState(), agent, hold
        self.do(governance.open_ledger, "ledger+0+0")
        self.do(keys.enrol_owner, to_base64(KEY.public_key().public_bytes_raw()))
        self.frozen = self.do(
            governance.freeze, entries.Frozen(design.digest, design, BLOB, BLOB, BLOB, (BLOB,) * arms)
        )
        self.plan = self.state.plans.get(design.digest)

    def do(self, rule, *facts):
        decision = rule(self.state, 0, *facts)
        for event in () if isinstance(decision, Reason) else decision:
            evolve(self.state, 0, event)
        return decision

    def sign(self, kind, *fields):
        command = kind(f"{self.state.size:032x}", "ledger", self.plan.digest, *fields)
        return self.do(governance.accept_command, sign_command(command, KEY))

    def authorize(self, cap):
        return self.sign(Authorization, self.plan.design.mode, Isolation.SANDBOX, 0, 1, cap, AMPLE, AMPLE, 100)

    def extend(self):
        return self.sign(ExtensionOrder)

    def start(self):
        self.do(runs.start, self.plan, 1, Isolation.SANDBOX, PRICES)

    def run(self, cap=AMPLE, cancel_at=None):
        plan = self.plan
        self.authorize(round(cap))
        self.start()
        for position, block in enumerate(plan.order):
            if position == cancel_at:
                self.do(runs.halt, plan, Reason.CANCELLED)
            while (waiting := plan.waiting_units(position)) and not plan.run.stop:
                if isinstance(refusal := self.do(attempts.reserve, plan, dict.fromkeys(waiting, self.hold)), Reason):
                    self.do(runs.halt, plan, refusal)
                for arm in block.arms:
                    if (unit := plan.design.units_of(position)[arm]) in waiting and not plan.run.stop:
                        self._attempt(plan.latest[unit], *self.agent(block.case, block.repetition, arm))
        if plan.run.stop:
            self.do(runs.refuse_units, plan, plan.run.stop, plan.unstarted_units())
        assert self.do(runs.end, plan) == [entries.RunEnded(plan.digest)]
        return self

    def _attempt(self, attempt, outcome, *usages):
        plan, cause = self.plan, outcome if isinstance(outcome, Cause) else None
        self.do(attempts.prepare, plan, attempt)
        for usage in usages:
            asked = self.do(requests.admit, plan, attempt, "m", Bound(usage.input_total, usage.output), BLOB)
            if asked is Reason.SPENDING_CAP:
                self.do(runs.halt, plan, asked)
                cause = Cause.CAP_REACHED
                break
            self.do(requests.settle, plan, plan.requests - 1, Ending.METERED, 200, usage)
        self.do(attempts.finish, plan, attempt, attempts.result_of(plan, attempt, cause, BLOB))
        if not cause:
            grade = entries.Graded(plan.digest, attempt.number, "g", Outcome.PASS if outcome else Outcome.FAIL)
            self.do(attempts.grade, plan, attempt, grade)

    def comparisons(self):
        return compare(Sample.frozen(self.plan))

    def report(self):
        ids = [f"c{case}" for case in range(self.plan.design.cases)]
        return build_report(self.state, self.plan, "ledger\n1\nroot\n", ids)
