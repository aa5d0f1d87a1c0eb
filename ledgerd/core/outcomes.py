"""What each unit counts as in the analysis."""

from collections.abc import Sequence
from fractions import Fraction

from ledgerd.core.ratings import rated_reading, why_unrated, worth_of
from ledgerd.core.state import PlanState, Reading
from ledgerd_contracts.codes import Blame, Outcome, State
from ledgerd_contracts.plans import GraderDesign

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


def reading_of(plan: PlanState, unit: int, graders: Graders = None) -> Reading:
    if graders is None and (question := plan.design.primary_question) and (worth := worth_of(question)):
        return rated_reading(plan, unit, question, worth)
    passed, score = has_passed(plan, unit, graders), plan.design.analysis.score
    if passed is None or score is None:
        return Reading(passed, None if passed is None else float(passed))
    attempt = plan.latest[unit]
    grader = next((each.name for each in graders or plan.design.graders if each.plain_name == score.grader), "")
    given = attempt.scores.get(grader, {}).get(score.name)
    failed = {name for name in (*_deciding(plan, unit, graders), grader) if attempt.grades.get(name) is Outcome.FAIL}
    # No score makes up for failing another required grader, and tests may fail before they can give one.
    if attempt.cause or failed - {grader} or (given is None and failed):
        return Reading(passed, 0.0)
    value = given and (Fraction(given) - Fraction(score.worst)) / (Fraction(score.best) - Fraction(score.worst))
    return Reading(passed, float(value)) if isinstance(value, Fraction) and 0 <= value <= 1 else Reading(None, None)


def why_missing(plan: PlanState, unit: int, graders: Graders = None) -> str:
    attempt = plan.latest.get(unit)
    if attempt is None:
        return str(plan.refused.get(unit, "not_run"))
    if graders is None and (question := plan.design.primary_question) and (cause := why_unrated(plan, unit, question)):
        return cause
    if reading_of(plan, unit, graders).value is not None:
        return "retried_after_its_look"
    if attempt.state is not State.SUCCEEDED:
        return str(attempt.cause or "in_progress")
    if has_passed(plan, unit, graders) is not None:
        return "no_score_in_range"
    return "grader_error" if Outcome.ERROR in attempt.grades.values() else "not_graded"


def was_retried(plan: PlanState, unit: int, graders: Graders = None) -> bool:
    attempt = plan.latest.get(unit)
    if attempt is None or (attempt.retry_of is None and not attempt.regraded):
        return False
    return attempt.retry_of is not None or not attempt.regraded.isdisjoint(_deciding(plan, unit, graders))
