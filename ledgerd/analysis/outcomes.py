"""What each unit counts as in the analysis."""

from collections.abc import Sequence

from ledgerd.core.state import PlanState
from ledgerd_contracts.codes import Blame, Outcome, State
from ledgerd_contracts.plans import GraderDesign

# By arm, case and repetition: 1 for a pass, 0 for a failure, None where missing.
Grid = list[list[list[float | None]]]
# Those of an amendment, or None for the frozen ones.
Graders = Sequence[GraderDesign] | None


def _deciding(plan: PlanState, unit: int, graders: Graders) -> list[str]:
    return [each.name for each in plan.applying(graders or plan.design.graders, unit) if each.required]


def has_passed(plan: PlanState, unit: int, graders: Graders = None) -> bool | None:
    attempt = plan.latest.get(unit)
    if attempt is None:
        return None
    if attempt.state is not State.SUCCEEDED:
        return False if attempt.cause and attempt.cause.blame is Blame.AGENT else None
    grades = [attempt.grades.get(name) for name in _deciding(plan, unit, graders)]
    if not grades or None in grades or Outcome.ERROR in grades:
        return None
    return Outcome.FAIL not in grades


def why_missing(plan: PlanState, unit: int) -> str:
    attempt = plan.latest.get(unit)
    if attempt is None:
        return plan.refused.get(unit, "not_run")
    if attempt.state is State.SUCCEEDED:
        return "grader_error" if Outcome.ERROR in attempt.grades.values() else "not_graded"
    return attempt.cause or "in_progress"


def was_retried(plan: PlanState, unit: int, graders: Graders = None) -> bool:
    attempt = plan.latest.get(unit)
    if attempt is None or (attempt.retry_of is None and not attempt.regraded):
        return False
    return attempt.retry_of is not None or not attempt.regraded.isdisjoint(_deciding(plan, unit, graders))


def outcome_grid(plan: PlanState, graders: Graders = None, *, count_retries: bool = True) -> Grid:
    design = plan.design
    grid: Grid = [[[None] * design.repetitions for _ in range(design.cases)] for _ in design.arms]
    for position, block in enumerate(plan.order):
        for arm, unit in enumerate(design.units_of(position)):
            passed = has_passed(plan, unit, graders)
            if passed is not None and (count_retries or not was_retried(plan, unit, graders)):
                grid[arm][block.case][block.repetition] = float(passed)
    return grid
