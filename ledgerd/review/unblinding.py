"""Joins the labels to their units. The daemon does it once, and an auditor again."""

from collections import defaultdict

from msgspec.structs import replace

from ledgerd.core.state import PlanState, ReviewState
from ledgerd.errors import BadInput
from ledgerd.log.blobs import BlobSource
from ledgerd.review.labels import disputed, require_exact, stored_answers, value_of
from ledgerd.review.outputs import PACKET_FORMAT, Outputs
from ledgerd.review.packets import (
    Mismatch,
    require_only_flagged_omitted,
    require_true_to_evidence,
    stored_map,
    stored_packet,
)
from ledgerd_contracts.entries import Rating, Unblinded
from ledgerd_contracts.reviews import UNRESOLVED, Question

Ratings = dict[int, dict[str, tuple[Rating, ...]]]


def ratings_from_labels(blobs: BlobSource, plan: PlanState, review: ReviewState) -> Ratings:
    """Needs no evidence, and so knows nothing of predictions or of empty lists."""
    raters, units = stored_answers(blobs, review.raters), stored_map(blobs, review).units
    (decided,) = stored_answers(blobs, [review.adjudication]) if review.adjudication else [{}]
    values = {each.name: each.values for each in plan.design.review.questions} if plan.design.review else {}
    ratings: Ratings = {unit: defaultdict(tuple) for unit in sorted(units.values())}

    def position(name: str, value: str) -> int | None:
        return None if value == UNRESOLVED else values[name].index(value)

    try:
        for subject in sorted(raters[0], key=lambda each: (len(each), each)):
            for name in raters[0][subject]:
                labels = tuple(position(name, each[subject][name]) for each in raters)
                final = position(name, decided[subject][name]) if len(set(labels)) > 1 and decided else labels[0]
                ratings[units[subject.partition(".")[0]]][name] += (Rating(labels, final),)
    except (KeyError, ValueError):
        raise Mismatch("the labels do not fit the arm map and the frozen questions") from None
    return {unit: dict(each) for unit, each in ratings.items()}


def unblinded(blobs: BlobSource, plan: PlanState, review: ReviewState) -> list[Unblinded]:
    """Checks the packet against the evidence, and the labels against the packet. Raises Mismatch or DamagedBlob."""
    packet, arm_map = stored_packet(blobs, review), stored_map(blobs, review)
    if packet.format > PACKET_FORMAT:
        raise Mismatch(f"the packet has format {packet.format}, which takes a newer ledgerd")
    outputs = Outputs(blobs, plan, packet.format)
    require_true_to_evidence(outputs, review, packet, arm_map)
    require_only_flagged_omitted(outputs, review, arm_map)
    try:
        raters = stored_answers(blobs, review.raters)
        for answers in raters:
            require_exact(packet, answers)
        for answers in stored_answers(blobs, filter(None, [review.adjudication])):
            require_exact(disputed(packet, raters), answers)
    except BadInput as error:
        raise Mismatch(f"stored labels do not fit the packet: {error.message}") from None
    return [
        Unblinded(plan.digest, unit, _with_predictions(outputs, unit, ratings))
        for unit, ratings in ratings_from_labels(blobs, plan, review).items()
    ]


def _with_predictions(
    outputs: Outputs, unit: int, ratings: dict[str, tuple[Rating, ...]]
) -> dict[str, tuple[Rating, ...]]:
    structure = outputs.structure(unit)
    for question in outputs.questions:
        if question.each in structure.lists:
            ratings.setdefault(question.name, ())
        if question.name in structure.predictions:
            pairs = zip(ratings[question.name], structure.predictions[question.name], strict=True)
            ratings[question.name] = tuple(replace(each, predicted=_predicted(question, said)) for each, said in pairs)
    return ratings


def _predicted(question: Question, said: object) -> int | None:
    value = value_of(question, said)
    return question.values.index(value) if value in question.values else None
