"""Rounds and their confirmation on a ledger in memory, through the real split, rules, reuse and analysis."""

from hashlib import sha256
from types import SimpleNamespace

from ledgerd.config import Config, ModelPrices, Provider
from ledgerd.core import governance, keys, reuse, runs
from ledgerd.core.envelope import to_base64
from ledgerd.core.state import LedgerState
from ledgerd.log.blobs import Blob
from ledgerd.plans.earlier_use import earlier_use
from ledgerd.plans.freezing import freeze
from ledgerd.plans.reuse import Chooser
from ledgerd.plans.trial import resolve
from ledgerd.run.conditions import conditions_for
from ledgerd.study.draft import Draft, Settings, Treatment
from ledgerd.study.holdout import Side, is_on
from ledgerd.study.settings import AnalysisSection
from ledgerd_contracts import Case
from ledgerd_contracts.codes import Isolation
from tests.support.simulated import KEY, PRICES, Simulated, costing
from tests.support.studies import registry

CONFIG = Config(providers={"p": Provider("openai", "http://127.0.0.1:1/v1", prices={"m": ModelPrices(1, 1)})})
HOST = {"plugin": "chat", "provider": "p", "model": "m"}


class Exploration(Simulated):
    """`passes(text, case)` plays one attempt. `plan` is the one that was frozen last."""

    def __init__(self, passes, cases, repetitions=1, name="study", **analysis):
        self.state, self.blobs, self.hold, self.attempts_run = LedgerState(), {}, 1, 0
        self.passes, self.cases = (
            passes,
            [Case(f"c{each}", {"prompt": f"{each}", "expected": "yes"}) for each in range(cases)],
        )
        arms, graders = [("control", {}), ("candidate", {})], {"g": {"plugin": "equals"}}
        self.settings = Settings(
            name, 1, repetitions, 0, False, HOST, arms, graders, AnalysisSection(**analysis), edition=2
        )
        self.do(governance.open_ledger, "ledger+0+0")
        self.do(keys.enrol_owner, to_base64(KEY.public_key().public_bytes_raw()))

    # As much of a ledger as freezing needs.
    record = Simulated.do

    def put(self, data):
        self.blobs[digest := sha256(data).hexdigest()] = data
        return digest

    def blob(self, digest):
        return self.blobs[digest]

    def freeze(self, text, exploring=True, submitter=None):
        settings, side = (self.settings.for_exploring(), Side.EXPLORED) if exploring else (self.settings, Side.HELD_OUT)
        cases = [each for each in self.cases if is_on(side, settings.name, each.id, settings.analysis.holdout)]
        self.trial = resolve(Draft(settings, cases, [Treatment("control"), Treatment(text)]), None, CONFIG, registry())
        self.plan = freeze(self, self.trial, None, submitter)
        return self

    def agent(self, case, repetition, arm):
        self.attempts_run += 1
        draft = self.trial.draft
        return self.passes(draft.treatments[arm].instructions, int(draft.cases[case].columns["prompt"])), costing(10)

    def start(self, reusing=True):
        plan, services = (
            self.plan,
            SimpleNamespace(config=CONFIG, ledger=SimpleNamespace(blob=lambda data: Blob.of(data, b""))),
        )
        self.conditions = conditions_for(services, self.trial, "none", False)
        use = earlier_use(self, self.state, plan, self.trial.draft.cases) if runs.owes_earlier_use(plan) else None
        self.do(runs.start, plan, 1, Isolation.SANDBOX, PRICES, False, self.conditions, use)
        for each in self.choices().chosen if plan.design.exploratory and reusing else ():
            assert isinstance(self.do(reuse.reuse, plan, each.unit, each.earlier.source, each.kept), list)

    def choices(self):
        return Chooser(self, self.state, self.plan, self.trial, self.conditions, {("p", "m"): PRICES[0]}).choose()

    def explore(self, text):
        return self.freeze(text).run().comparisons()[0]

    def submit(self, text):
        return self.freeze(text, exploring=False).run().comparisons()[0]
