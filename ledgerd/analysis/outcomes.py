"""What each unit counts as in the analysis."""

from ledgerd.core.order import frozen_order
from ledgerd.core.state import PlanState
from ledgerd_contracts.codes import Blame, Outcome, State

# By arm, case and repetition: 1 for a pass, 0 for a failure, None where missing.
Grid = list[list[list[float | None]]]


def has_passed(plan: PlanState, unit: int) -> bool | None:
    attempt = plan.latest.get(unit)
    if attempt is None:
        return None
    if attempt.state is not State.SUCCEEDED:
        return False if attempt.cause and attempt.cause.blame is Blame.AGENT else None
    grades = [attempt.grades.get(each.name) for each in plan.design.graders if each.required]
    if None in grades or Outcome.ERROR in grades:
        return None
    return Outcome.FAIL not in grades


def why_missing(plan: PlanState, unit: int) -> str:
    attempt = plan.latest.get(unit)
    if attempt is None:
        return plan.refused.get(unit, "not_run")
    if attempt.state is State.SUCCEEDED:
        return "grader_error" if Outcome.ERROR in attempt.grades.values() else "not_graded"
    return attempt.cause or "in_progress"


def was_retried(plan: PlanState, unit: int) -> bool:
    return unit in plan.latest and plan.latest[unit].retry_of is not None


def outcome_grid(plan: PlanState, *, count_retries: bool = True) -> Grid:
    design = plan.design
    grid: Grid = [[[None] * design.repetitions for _ in range(design.cases)] for _ in design.arms]
    for position, block in enumerate(frozen_order(design)):
        for arm, unit in enumerate(design.units_of(position)):
            passed = has_passed(plan, unit)
            if passed is not None and (count_retries or not was_retried(plan, unit)):
                grid[arm][block.case][block.repetition] = float(passed)
    return grid
