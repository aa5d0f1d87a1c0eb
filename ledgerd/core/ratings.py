"""What each unit counts as on one question of a review."""

from collections.abc import Sequence
from math import fsum

from ledgerd.core.state import PlanState, Reading
from ledgerd_contracts.codes import Blame, QuestionType, State
from ledgerd_contracts.plans import QuestionDesign

Worth = Sequence[float]  # Of each of a question's values, from 0 to 1.


def worth_of(question: QuestionDesign) -> Worth | None:
    """None for a choice among answers of which none is the good one."""
    steps = len(question.values) - 1
    if question.type is QuestionType.SCALE:
        return [(steps - at if question.lower_is_better else at) / steps for at in range(steps + 1)]
    return [float(at in question.good) for at in range(steps + 1)] if question.good else None


def _finals(plan: PlanState, unit: int, question: QuestionDesign) -> list[int | None]:
    ratings = plan.review.ratings.get(unit, {}).get(question.name) if plan.review else None
    if ratings is not None and not ratings and question.if_empty is not None:
        return [question.if_empty]
    return [each.final for each in ratings or ()]


def rated_reading(plan: PlanState, unit: int, question: QuestionDesign, worth: Worth) -> Reading:
    """The mean over its items. An agent that failed is worth the least."""
    attempt = plan.latest.get(unit)
    if attempt and attempt.cause and attempt.cause.blame is Blame.AGENT:
        return Reading(False, 0.0)
    finals = _finals(plan, unit, question)
    if not finals:
        return Reading(None, None)
    known, unresolved = fsum(worth[each] for each in finals if each is not None), finals.count(None)
    low, high = known / len(finals), (known + unresolved) / len(finals)
    return Reading(None, None, (low, high)) if unresolved else Reading(low > 0.5, low)


def why_unrated(plan: PlanState, unit: int, question: QuestionDesign) -> str | None:
    """None where the cause lies before the review."""
    if plan.unit_state(unit) is not State.SUCCEEDED:
        return None
    if plan.review is None or not plan.review.is_final:
        return "awaiting_review"
    if unit not in plan.review.ratings:
        return "not_in_the_packet"
    if question.name not in plan.review.ratings[unit]:
        return "no_list"
    return "unresolved" if _finals(plan, unit, question) else "empty_list"
