"""The two rules for stopping early, and the calls that they make at a plan's looks: in a run, a report or an audit.

Each rule takes differences with missing units against, and for, the candidate.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist

from ledgerd.analysis.paired import Paired, Sums, Values, differences
from ledgerd.core.state import PlanState
from ledgerd.core.stopping import LOOKS
from ledgerd.core.versions import ANALYSES
from ledgerd_contracts.codes import Call, Stopping
from ledgerd_contracts.plans import Design

SHAPE = 0.25
FUTILITY_BOUNDS = {2: 0.0, 3: 0.5, 4: 1.0}  # By look, on the best case's centre over its error.
BETS = (0.1, 0.2, 0.4, 0.6, 0.8)
FUTILITY_EVIDENCE = 10
GRID_STEPS = 200  # From zero to the boundary.


class SequentialTest(ABC):
    def __init__(self, alpha: float) -> None:
        self.worst: list[float] = []
        self.best: list[float] = []
        self.looks = 0
        self.call = Call.CONTINUE
        self.alpha = alpha  # Of the current interval.

    def look(self, worst: Sequence[float], best: Sequence[float]) -> Call:
        """Takes the blocks that are new since the last look. After a stop, it takes no more."""
        if self.call is Call.CONTINUE:
            self.worst += worst
            self.best += best
            self.looks += 1
            self.call = self._call(worst, best)
        return self.call

    @abstractmethod
    def _call(self, worst: Sequence[float], best: Sequence[float]) -> Call: ...

    @abstractmethod
    def interval_for(self, worst: Sequence[float], best: Sequence[float]) -> tuple[float, float]:
        """At the level of the last look."""


class FiveLooks(SequentialTest):
    """Wang and Tsiatis's boundary, which asks for more at earlier looks."""

    def __init__(self, boundary: float, pairs_per_block: int) -> None:
        super().__init__(look_alpha(boundary, 1))
        self._boundary, self._pairs_per_block = boundary, pairs_per_block

    def _call(self, worst: Sequence[float], best: Sequence[float]) -> Call:
        self.alpha = look_alpha(self._boundary, self.looks)
        lower, upper = self.interval_for(self.worst, self.best)
        if lower > 0 or upper < 0:
            return Call.BETTER if lower > 0 else Call.WORSE
        hope = Sums.of(self.best, self._pairs_per_block)
        return Call.FUTILE if hope.centre / hope.error <= FUTILITY_BOUNDS.get(self.looks, -math.inf) else Call.CONTINUE

    def interval_for(self, worst: Sequence[float], best: Sequence[float]) -> tuple[float, float]:
        return Paired.of(worst, best, self._pairs_per_block).interval(self.alpha)


def look_alpha(boundary: float, look: int) -> float:
    return 2 * NormalDist().cdf(-boundary * (LOOKS / look) ** SHAPE)


@lru_cache(maxsize=256)
def boundary_for(alpha: float) -> float:
    """The constant, to three decimals, at which five equally spaced looks together have this two-sided level."""
    return bisect_left(range(8000), True, key=lambda each: chance_of_crossing((each + 0.5) / 1000) < alpha) / 1000


def chance_of_crossing(boundary: float) -> float:
    """Steps on the density of the running sum among paths that have not stopped, by Simpson's rule.

    Plans' digests cover the boundary, so even a more exact rule or grid would need a new analysis version.
    """
    # The density is even, so each point above zero stands for its mirror too. That turns the normal kernel into a cosh.
    weights = [2, *[8, 4] * (GRID_STEPS // 2 - 1), 8, 2]
    points, masses = [0.0], [1.0]
    for look in range(1, LOOKS + 1):
        edge = boundary * (LOOKS / look) ** SHAPE * math.sqrt(look)
        step = edge / GRID_STEPS
        width = (step - edge) + edge  # Rounded as it was for the first plans, which shows at the smallest alphas.
        damped = [(at, mass * math.exp(-at * at / 2)) for at, mass in zip(points, masses, strict=True)]
        points, scale = [index * step for index in range(GRID_STEPS + 1)], width / 3 / math.sqrt(2 * math.pi)
        masses = [
            weight * scale * math.exp(-to * to / 2) * math.fsum([mass * math.cosh(at * to) for at, mass in damped])
            for to, weight in zip(points, weights, strict=True)
        ]
    return 1 - math.fsum(masses)


class Anytime(SequentialTest):
    """A mixture of betting processes, which may be looked at after every block."""

    def __init__(self, alpha: float, planned_effect: float | None) -> None:
        super().__init__(alpha)
        self._planned_effect = planned_effect
        self._for: Counter[float] = Counter()
        self._against: Counter[float] = Counter()

    def _call(self, worst: Sequence[float], best: Sequence[float]) -> Call:
        self._for.update(worst)
        self._against.update(-each for each in best)
        for call, counts in ((Call.BETTER, self._for), (Call.WORSE, self._against)):
            if log_evidence(counts, 0) > math.log(2 / self.alpha):
                return call
        against_planned = log_evidence(self._against, -self._planned_effect) if self._planned_effect else 0
        return Call.FUTILE if against_planned >= math.log(FUTILITY_EVIDENCE) else Call.CONTINUE

    def interval_for(self, worst: Sequence[float], best: Sequence[float]) -> tuple[float, float]:
        return self._lower(Counter(worst)), -self._lower(Counter(-each for each in best))

    def _lower(self, differences: Mapping[float, int]) -> float:
        ruled_out, possible = -1.0, 1.0
        while possible - ruled_out > 2e-12:
            middle = (ruled_out + possible) / 2
            is_too_low = log_evidence(differences, middle) > math.log(2 / self.alpha)
            ruled_out, possible = (middle, possible) if is_too_low else (ruled_out, middle)
        return ruled_out


def log_evidence(differences: Mapping[float, int], effect: float) -> float:
    """Against the claim that the true difference is at most `effect`. Each difference comes with its count."""
    logs = [
        math.fsum(count * math.log1p(bet * (each - effect) / (1 + effect)) for each, count in differences.items())
        for bet in BETS
    ]
    return max(logs) + math.log(math.fsum(math.exp(each - max(logs)) for each in logs) / len(BETS))


def block_differences(design: Design, values: Values, candidate: int) -> tuple[list[float], list[float]]:
    """At worst and at best for the candidate."""
    arms, size = len(design.arms), design.pairs_per_block
    ours, theirs = (
        [each[at : at + size] for at in range(0, len(each), size)] for each in (values[::arms], values[candidate::arms])
    )
    return differences(ours, theirs, 0.0), differences(ours, theirs, 1.0)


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
