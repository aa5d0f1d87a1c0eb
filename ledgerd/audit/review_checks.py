"""Checks that a plan's review follows from its signed labels."""

from contextlib import suppress

from ledgerd.audit.log_checks import Verification
from ledgerd.core.state import PlanState, ReviewState
from ledgerd.log.blobs import BlobSource, WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.review.packets import Mismatch
from ledgerd.review.unblinding import Ratings, ratings_from_labels, unblinded


def check_review(blobs: BlobSource, plan: PlanState, with_evidence: bool, found: Verification) -> None:
    """The order of its steps is among the log's rules. Raises Damage."""
    review, name = plan.review, f"The review of plan {plan.digest[:12]}"
    if review is None:
        return
    if not review.is_final:
        found.notes.append(f"{name} is not final, so its packet, arm map and labels are still sealed.")
        return
    try:
        if not (with_evidence and _follows_from_evidence(blobs, plan, review)):
            if _labels_only(ratings_from_labels(blobs, plan, review)) != _labels_only(review.ratings):
                raise Mismatch("the unblinded labels are not those that were handed in")
            found.notes.append(f"{name} was checked against its labels, and not against the outputs.")
    except WithheldBlob:
        found.notes.append(f"{name} cannot be checked: its labels or arm map were redacted.")
        return
    except (Mismatch, ValueError, RecursionError) as error:
        raise Damage("review", review.unblinded_seq, f"ends a review in which {error}") from None
    found.passed += ["review"] * ("review" not in found.passed)


def _follows_from_evidence(blobs: BlobSource, plan: PlanState, review: ReviewState) -> bool:
    with suppress(WithheldBlob):
        if {each.unit: each.ratings for each in unblinded(blobs, plan, review)} != review.ratings:
            raise Mismatch("the unblinded labels are not those that were handed in")
        return True
    return False


def _labels_only(ratings: Ratings) -> object:
    return {
        unit: {name: [(each.labels, each.final) for each in given] for name, given in questions.items() if given}
        for unit, questions in ratings.items()
    }
