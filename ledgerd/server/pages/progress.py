"""A plan's units, counted by what became of them."""

from collections import Counter
from enum import StrEnum

from ledgerd.core.outcomes import has_passed
from ledgerd.core.state import PlanState
from ledgerd_contracts.codes import Outcome, State


class Fate(StrEnum):
    DONE = "done"  # It has an outcome, good or bad, or only awaits its labels.
    LOST = "with no outcome"
    UNGRADED = "to grade"
    RUNNING = "running"
    WAITING = "to run"
    LEFT_OUT = "left out"  # An early look or the cap ended the plan without it.


def fates_of(plan: PlanState) -> dict[Fate, int]:
    """Those that no unit has are left out."""
    counts = Counter(_fate(plan, unit) for unit in plan.latest)
    counts[Fate.LEFT_OUT if plan.concluded else Fate.WAITING] += plan.design.units - len(plan.latest)
    return {fate: counts[fate] for fate in Fate if counts[fate]}


def _fate(plan: PlanState, unit: int) -> Fate:
    attempt = plan.latest[unit]
    if attempt.state is State.PREPARED:
        return Fate.RUNNING
    if plan.is_unstarted(unit):
        return Fate.WAITING
    if attempt.state is not State.SUCCEEDED:
        return Fate.DONE if attempt.ran_its_course else Fate.LEFT_OUT if plan.is_past_the_cap(unit) else Fate.LOST
    if attempt.judgements or plan.to_open(attempt):
        return Fate.UNGRADED if has_passed(plan, unit) is None else Fate.DONE
    is_an_error = Outcome.ERROR in attempt.grades.values() and not plan.design.primary_question
    return Fate.LOST if is_an_error and has_passed(plan, unit) is None else Fate.DONE
