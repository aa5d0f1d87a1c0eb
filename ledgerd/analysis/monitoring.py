"""A plan's looks: the calls that they make, in a run and again for a report or an audit."""

from collections.abc import Sequence

from ledgerd.analysis.paired import differences
from ledgerd.analysis.sequential import Anytime, FiveLooks, SequentialTest
from ledgerd.core.state import PlanState
from ledgerd.core.versions import ANALYSES
from ledgerd_contracts.codes import Call, Stopping
from ledgerd_contracts.plans import Design

Values = Sequence[float | None]  # By unit, from the start of a block.


def block_differences(
    design: Design, values: Values, candidate: int, highs: Values | None = None
) -> tuple[list[float], list[float]]:
    """At worst and at best for the candidate. With `highs`, each value lies between its two figures."""
    arms, size, highs = len(design.arms), design.pairs_per_block, highs or values
    our_lows, our_highs, their_lows, their_highs = (
        [each[at : at + size] for at in range(0, len(each), size)]
        for each in (values[::arms], highs[::arms], values[candidate::arms], highs[candidate::arms])
    )
    return differences(our_highs, their_lows, 0.0), differences(our_lows, their_highs, 1.0)


class Monitor:
    def __init__(self, plan: PlanState) -> None:
        self._design = plan.design
        self.tests = [sequential_test(plan) for _ in plan.design.arms[1:]]
        self.calls: list[tuple[Call, ...]] = []

    @classmethod
    def after_looks_of(cls, plan: PlanState) -> "Monitor":
        monitor, start = cls(plan), 0
        for look in plan.looks:
            monitor.look([each.value for each in plan.looked_at[start : look.units]])
            start = look.units
        return monitor

    def look(self, new_values: Values) -> tuple[Call, ...]:
        calls = (test.look(*block_differences(self._design, new_values, arm)) for arm, test in enumerate(self.tests, 1))
        self.calls.append(tuple(calls))
        return self.calls[-1]


@ANALYSES.versioned
def sequential_test(plan: PlanState) -> SequentialTest:
    design, analysis = plan.design, plan.design.analysis
    if analysis.stopping is Stopping.FIVE_LOOKS:
        return FiveLooks(float(analysis.boundary or 0), design.pairs_per_block)
    return Anytime(float(analysis.alpha) / (len(design.arms) - 1), float(analysis.effect) if analysis.effect else None)
