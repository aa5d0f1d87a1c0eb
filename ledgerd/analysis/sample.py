"""The units that an analysis counts, and what each counts as."""

from collections.abc import Iterable
from dataclasses import dataclass

from ledgerd.core.causes import LIMITS
from ledgerd.core.outcomes import Graders, reading_of, was_retried
from ledgerd.core.state import PlanState, Reading
from ledgerd_contracts.plans import Design

MISSING = Reading(None, None)


@dataclass(frozen=True)
class Sample:
    plan: PlanState
    graders: Graders
    readings: list[Reading]  # By unit. After a look, only the units that it covered.

    @classmethod
    def frozen(cls, plan: PlanState) -> "Sample":
        return cls(plan, None, plan.looked_at) if plan.looks else cls.current(plan, None)

    @classmethod
    def current(cls, plan: PlanState, graders: Graders) -> "Sample":
        """With whatever was retried or regraded since the looks."""
        return cls(plan, graders, [reading_of(plan, unit, graders) for unit in range(plan.counted_units)])

    def without_retries(self) -> "Sample":
        readings = [
            MISSING if was_retried(self.plan, unit, self.graders) else each for unit, each in enumerate(self.readings)
        ]
        return Sample(self.plan, self.graders, readings)

    def ended_by_limits(self, arm: int) -> list[int]:
        latest = self.plan.latest
        return [unit for unit in self.units_of(arm) if unit in latest and latest[unit].cause in LIMITS]

    def with_passes(self, units: Iterable[int]) -> "Sample":
        readings = list(self.readings)
        for unit in units:
            readings[unit] = Reading(True, 1.0)
        return Sample(self.plan, self.graders, readings)

    @property
    def design(self) -> Design:
        return self.plan.design

    @property
    def values(self) -> list[float | None]:
        return [each.value for each in self.readings]

    def units_of(self, arm: int) -> range:
        return range(arm, len(self.readings), len(self.plan.design.arms))

    def by_case(self, arm: int) -> list[list[Reading]]:
        """Each case's readings in order of repetition. A case that a look did not reach has none."""
        cases: list[list[Reading]] = [[] for _ in range(self.plan.design.cases)]
        for unit in self.units_of(arm):
            cases[self.plan.case_of(unit)].append(self.readings[unit])
        return cases
