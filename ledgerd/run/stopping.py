"""Takes each look as soon as its prefix of the frozen order is resolved."""

from ledgerd.analysis.monitoring import Monitor
from ledgerd.core import looks
from ledgerd.core.outcomes import reading_of
from ledgerd.core.state import PlanState
from ledgerd.log.ledger import Ledger


class Looker:
    def __init__(self, ledger: Ledger, plan: PlanState) -> None:
        self._ledger, self._plan = ledger, plan
        self._monitor: Monitor | None = None

    def take_due_looks(self) -> None:
        plan = self._plan
        while looks.is_due(plan):
            self._monitor = self._monitor or Monitor.after_looks_of(plan)
            units = range(len(plan.looked_at), looks.units_at(len(plan.looks) + 1, plan.design))
            self._ledger.record(looks.look, plan, self._monitor.look([reading_of(plan, unit).value for unit in units]))
