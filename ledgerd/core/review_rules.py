"""Decisions about a blinded review: one packet, then each rater's labels, an adjudication, and one unblinding."""

from collections.abc import Callable, Sequence

from ledgerd.core.envelope import signer_of
from ledgerd.core.people import READING_ROLES, Holder, same_name, same_rater
from ledgerd.core.state import Decision, LedgerState, PlanState, ReviewState, SubmittedLabels
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Method, Reason, ReviewStage, State, Stopping
from ledgerd_contracts.commands import Envelope, LabelsOrder
from ledgerd_contracts.plans import Design, QuestionDesign


def is_well_formed(design: Design) -> bool:
    if design.primary_question and design.analysis.stopping is not Stopping.FIXED:
        return False
    return all(
        len(each.values) > 1 and max([*each.good, each.if_empty or 0]) < len(each.values)
        for each in (design.review.questions if design.review else ())
    )


def reviewable_units(plan: PlanState) -> list[int]:
    return [unit for unit in range(plan.counted_units) if plan.unit_state(unit) is State.SUCCEEDED]


def unready(plan: PlanState) -> Reason | None:
    if plan.design.review is None:
        return Reason.NO_REVIEW
    return None if plan.is_finished() else Reason.RUN_UNFINISHED


def pack(state: LedgerState, at_ms: int, plan: PlanState, packed: entries.Packed) -> Decision:
    """There is never a second packet, which would be a second try at the labels."""
    if refusal := unready(plan):
        return refusal
    if plan.review or packed.packet in state.packets:
        return Reason.UNDER_REVIEW
    whole = packed.outputs + packed.flagged * packed.omitted == len(reviewable_units(plan))
    return [packed] if whole else Reason.INVALID_TRANSITION


def accept_labels(state: LedgerState, order: LabelsOrder, envelope: Envelope, signer: Holder, blob: str) -> Decision:
    plan = state.packets.get(order.packet)
    if plan is None or plan.review is None:
        return Reason.UNKNOWN_PACKET
    refusal = unfit_labels(state, plan.review, order.rater, order.method, signer)
    return refusal or [entries.Labelled(plan.digest, envelope, blob)]


def _same_in(state: LedgerState, review: ReviewState) -> Callable[[str, str], bool]:
    """The first rules took any order of the same words for one rater."""
    return same_name if state.packets[review.packed.packet].design.rules == 1 else same_rater


def signed_as_rater(state: LedgerState, review: ReviewState, holder: Holder | None) -> bool:
    """An organizer may hand in others' labels. Someone who is only a rater speaks for one."""
    if holder is None or holder.roles & READING_ROLES:
        return False
    return any(_same_in(state, review)(holder.name, state.holders[each.signer].name) for each in review.raters)


def has_rated(state: LedgerState, review: ReviewState, rater: str, signer: Holder | None) -> bool:
    same = _same_in(state, review)
    return signed_as_rater(state, review, signer) or any(same(rater, each.order.rater) for each in review.raters)


def unfit_labels(
    state: LedgerState, review: ReviewState, rater: str, method: Method | None, signer: Holder | None
) -> Reason | None:
    if review.ratings:
        return Reason.REVIEW_FINAL
    is_rater = has_rated(state, review, rater, signer)
    if method is None:
        if is_rater:
            return Reason.RATER_REPEATED
        return None if review.stage is ReviewStage.LABELLING else Reason.LABELS_COMPLETE
    if review.stage is not ReviewStage.LABELLED:
        return Reason.ALREADY_ADJUDICATED if review.adjudication else Reason.LABELS_AWAITED
    return Reason.ADJUDICATOR_RATED if is_rater and method is Method.THIRD_PARTY else None


def unblind(state: LedgerState, at_ms: int, plan: PlanState, events: Sequence[entries.Unblinded]) -> Decision:
    """Every output at once, or none."""
    review, design = plan.review, plan.design.review
    if review is None or design is None or review.stage is ReviewStage.LABELLING:
        return Reason.LABELS_AWAITED
    if review.ratings:
        return Reason.REVIEW_FINAL
    units = [each.unit for each in events]
    if len(units) != review.packed.outputs or units != sorted(set(units) & set(reviewable_units(plan))):
        return Reason.INVALID_TRANSITION
    questions = {each.name: each for each in design.questions}
    for event in events:
        if event.plan != plan.digest or not event.ratings.keys() <= questions.keys():
            return Reason.INVALID_TRANSITION
        for name, question in questions.items():
            if refusal := _unfit_ratings(review, question, event.ratings.get(name, ())):
                return refusal
    return events


def _unfit_ratings(review: ReviewState, question: QuestionDesign, ratings: Sequence[entries.Rating]) -> Reason | None:
    allowed = {*range(len(question.values)), *[None] * question.allow_unresolved}
    if len(ratings) != 1 and not question.per_item:
        return Reason.INVALID_TRANSITION
    for rating in ratings:
        given = set(rating.labels)
        if len(given) > 1 and review.adjudication is None:
            return Reason.ADJUDICATION_AWAITED
        overturned = len(given) == 1 and rating.final not in given
        if overturned or len(rating.labels) != len(review.raters):
            return Reason.INVALID_TRANSITION
        if not {*given, rating.final, rating.predicted or 0} <= allowed:
            return Reason.INVALID_TRANSITION
    return None


def after_labels(state: LedgerState, review: ReviewState, event: entries.Labelled, order: LabelsOrder) -> None:
    signer = state.holders[signer_of(event.envelope, state.keys) or ""]
    holders = state.holders.values()  # Revoked keys count too, and so does any key under the rater's own name.
    same = _same_in(state, review)
    theirs = (each for each in holders if same(each.name, signer.name) or same(each.name, order.rater))
    wider = any(each.roles & READING_ROLES for each in theirs)
    handed_in = SubmittedLabels(order, event.labels_blob, signer.key, state.size, wider)
    if order.method:
        review.adjudication = handed_in
    else:
        review.raters.append(handed_in)
