"""What a rater or adjudicator may be given, and how their labels are handed in."""

import re
import shlex

from ledgerd.core.people import Holder, same_rater
from ledgerd.core.review_rules import has_rated, signed_as_rater, unfit_labels
from ledgerd.core.state import LedgerState, ReviewState
from ledgerd.errors import BadInput, Forbidden, Refusal
from ledgerd.log.store import Reader
from ledgerd.review.labelling_page import Advice
from ledgerd.review.labels import disputed, stored_answers
from ledgerd.review.packets import stored_packet
from ledgerd.server.app import App
from ledgerd.server.views.drafts import is_organizer
from ledgerd.text.figures import short
from ledgerd.text.refusals import refusal
from ledgerd_contracts.codes import Method, Reason, ReviewStage
from ledgerd_contracts.reviews import Packet
from ledgerd_contracts.views import LabellingOrder


def review_with(state: LedgerState, code: str) -> ReviewState:
    """No route lists packets to a rater, so a packet's code is what lets them read it."""
    is_code = re.fullmatch(r"[0-9a-f]{12,64}", code)
    for digest, plan in state.packets.items():
        if is_code and digest.startswith(code) and plan.review:
            return plan.review
    raise BadInput("There is no packet with that code. The organizer has it.", code=Reason.UNKNOWN_PACKET)


def disputes_in(reader: Reader, review: ReviewState) -> Packet:
    return disputed(stored_packet(reader, review), stored_answers(reader, review.raters))


async def packet_for(app: App, review: ReviewState, holder: Holder | None, adjudication: bool) -> Packet:
    if not adjudication:
        return await app.reading(lambda reader: stored_packet(reader, review))
    if signed_as_rater(app.services.ledger.state, review, holder):
        raise Forbidden("A rater may not see the others' labels. The organizer can hand in a discussion's result.")
    if review.stage is ReviewStage.LABELLING:
        raise refusal(Reason.LABELS_AWAITED, "")
    packet = await app.reading(lambda reader: disputes_in(reader, review))
    if not packet.disputes:
        message = (
            "The raters agree on everything, so there is nothing to adjudicate. Go on with: trialctl review finalize"
        )
        raise Refusal(message, code="no_disagreements")
    return packet


def require_open(state: LedgerState, review: ReviewState, holder: Holder | None, order: LabellingOrder) -> None:
    """Nobody should spend an evening on labels that the log will refuse."""
    if any(
        same_rater(each.order.rater, order.rater) and bool(each.order.method) == order.adjudication
        for each in review.handed_in
    ):
        raise Refusal(
            f"{order.rater} has handed in labels already, and they cannot be changed. Thank you.",
            code=Reason.ALREADY_ADJUDICATED if order.adjudication else Reason.RATER_REPEATED,
        )
    if reason := unfit_labels(state, review, order.rater, Method.DISCUSSION if order.adjudication else None, holder):
        raise refusal(reason, "")


def hand_in_advice(state: LedgerState, review: ReviewState, holder: Holder | None, order: LabellingOrder) -> Advice:
    """`--relayed` is the signer's word that the rater is somebody else, so it depends on who asked for the link."""
    step = "adjudicate" if order.adjudication else "submit"
    method = ["--method", Method.DISCUSSION] * (order.adjudication and has_rated(state, review, order.rater, holder))
    own = shlex.join(["trialctl", "review", step, short(review.packed.packet), "--rater", order.rater, *method])
    if not is_organizer(holder) or (holder and same_rater(holder.name, order.rater)):
        return [("To hand them in for good, run:", own)]
    return [
        ("To hand them in for good, the organizer runs:", f"{own} --relayed"),
        ("If you run it yourself, leave out --relayed, which says that the rater is somebody else.", ""),
    ]
