"""The two rules for stopping early. Each takes differences with missing units against, and for, the candidate."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist

from ledgerd.analysis.paired import Paired, Sums
from ledgerd.core.looks import LOOKS
from ledgerd_contracts.codes import Call

SHAPE = 0.25
FUTILITY_BOUNDS = {2: 0.0, 3: 0.5, 4: 1.0}  # By look, on the best case's centre over its error.
BETS = (0.1, 0.2, 0.4, 0.6, 0.8)
FUTILITY_EVIDENCE = 10
GRID_POINTS = 401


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
    """The constant at which five equally spaced looks together have this two-sided level."""
    import numpy as np
    from scipy.optimize import brentq

    def chance_of_crossing(boundary: float) -> float:
        # The density of the running sum among paths that have not stopped, stepped on by Simpson's rule.
        points, mass = np.zeros(1), np.ones(1)
        weights = np.r_[1, np.resize([4, 2], GRID_POINTS - 2), 1] / 3
        for look in range(1, LOOKS + 1):
            edge = boundary * (LOOKS / look) ** SHAPE * math.sqrt(look)
            grid = np.linspace(-edge, edge, GRID_POINTS)
            density = np.exp(-((grid[:, None] - points) ** 2) / 2) @ mass / math.sqrt(2 * math.pi)
            points, mass = grid, density * weights * (grid[1] - grid[0])
        return 1 - float(mass.sum())

    return round(float(brentq(lambda each: chance_of_crossing(each) - alpha, 0.3, 8)), 3)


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
        for call, differences in ((Call.BETTER, self._for), (Call.WORSE, self._against)):
            if log_evidence(differences, 0) > math.log(2 / self.alpha):
                return call
        hopeless = self._planned_effect and log_evidence(self._against, -self._planned_effect) >= math.log(
            FUTILITY_EVIDENCE
        )
        return Call.FUTILE if hopeless else Call.CONTINUE

    def interval_for(self, worst: Sequence[float], best: Sequence[float]) -> tuple[float, float]:
        return self._lower(Counter(worst)), -self._lower(Counter(-each for each in best))

    def _lower(self, differences: Mapping[float, int]) -> float:
        from scipy.optimize import brentq

        def excess(effect: float) -> float:
            return log_evidence(differences, effect) - math.log(2 / self.alpha)

        least = -1 + 1e-12
        return -1.0 if excess(least) <= 0 else float(brentq(excess, least, 1, xtol=1e-13))


def log_evidence(differences: Mapping[float, int], effect: float) -> float:
    """Against the claim that the true difference is at most `effect`. Each difference comes with its count."""
    logs = [
        math.fsum(count * math.log1p(bet * (each - effect) / (1 + effect)) for each, count in differences.items())
        for bet in BETS
    ]
    return max(logs) + math.log(math.fsum(math.exp(each - max(logs)) for each in logs) / len(BETS))
