"""What a rater or adjudicator may be given, and the drafts that their pages save."""

import re
from hashlib import sha256
from pathlib import Path

import msgspec

from ledgerd.core.people import Holder, plain_name
from ledgerd.core.review_rules import signed_as_rater
from ledgerd.core.state import LedgerState, ReviewState
from ledgerd.errors import BadInput, Forbidden, Refusal
from ledgerd.files import replacing
from ledgerd.home import Home, private_folder
from ledgerd.log.store import Reader
from ledgerd.review.labels import disputed, stored_answers
from ledgerd.review.packets import stored_packet
from ledgerd.server.app import App
from ledgerd.text.refusals import refusal
from ledgerd_contracts.codes import Reason, ReviewStage
from ledgerd_contracts.reviews import LabelsFile, Packet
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


class LabelsDraft:
    """Unsigned labels. Only the key that asked for the page's link can read them."""

    def __init__(self, home: Home, packet: str, holder: Holder | None, order: LabellingOrder) -> None:
        whose = [packet, holder.key if holder else "", plain_name(order.rater), order.adjudication]
        self._file: Path = home.drafts / sha256(msgspec.json.encode(whose)).hexdigest()
        self._empty = LabelsFile([], packet, order.rater, adjudication=order.adjudication)

    def read(self) -> LabelsFile:
        return msgspec.json.decode(self._file.read_bytes(), type=LabelsFile) if self._file.exists() else self._empty

    def write(self, data: bytes) -> None:
        try:
            saved = msgspec.json.decode(data, type=LabelsFile)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"The draft is not valid: {error}.") from None
        private_folder(self._file.parent)
        with replacing(self._file) as file:
            kept = msgspec.structs.replace(self._empty, labels=saved.labels, kind=saved.kind, blind=saved.blind)
            file.write_bytes(msgspec.json.encode(kept))

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)
