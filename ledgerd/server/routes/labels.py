"""Blinded review. The organizer's routes go by plan, and the raters' by packet, of which they learn nothing else."""

import asyncio
from hashlib import sha256

import msgspec

from ledgerd.analysis.review_report import raters_report
from ledgerd.core import review_rules
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput, CheckFailed, Refusal
from ledgerd.review.labels import require_exact
from ledgerd.review.outputs import Outputs
from ledgerd.review.packets import Mismatch, blind
from ledgerd.review.unblinding import unblinded
from ledgerd.server.pages.sessions import BrowserSession
from ledgerd.server.routes.commands import command_of, obey
from ledgerd.server.routing import READERS, Call, Routes
from ledgerd.server.views.drafts import StoredDraft
from ledgerd.server.views.labelling import disputes_in, packet_for, require_open, review_with
from ledgerd.server.views.units import list_units
from ledgerd.study.draft import frozen_bytes
from ledgerd.text.refusals import refusal
from ledgerd_contracts import views
from ledgerd_contracts.codes import Reason, ReviewStage, Role
from ledgerd_contracts.commands import LabelsOrder
from ledgerd_contracts.entries import Packed
from ledgerd_contracts.records import PersonName
from ledgerd_contracts.reviews import Labels, LabelsFile, Packet

MAX_PACKET_BYTES = 128 * 2**20
MAX_LABELS_BYTES = 32 * 2**20
LABELLING = (Role.RATER, Role.SUBMITTER)

route = Routes()


@route("GET", "/plans/{plan}/review", READERS)
async def review_status(call: Call, plan: PlanState) -> views.ReviewView:
    """Where its review stands."""
    review, disagreements = plan.review, None
    if review and review.stage is ReviewStage.LABELLED:
        disputes = (await call.app.reading(lambda reader: disputes_in(reader, review))).disputes
        disagreements = sum(map(len, disputes.values()))
    if (report := raters_report(plan)) is None:
        raise refusal(Reason.NO_REVIEW, plan.digest)
    return views.ReviewView(plan.digest, review.packed.packet if review else None, report, disagreements)


@route("POST", "/plans/{plan}/review/packet", [Role.SUBMITTER])
async def make_packet(call: Call, plan: PlanState, body: views.PacketOrder) -> views.PacketView:
    """Blinds the outputs and commits to them, once. Afterwards it gives the same packet's digest."""
    if plan.review:
        return views.PacketView(plan.review.packed.packet, [])
    if reason := review_rules.unready(plan):
        raise refusal(reason, plan.digest)
    made = await call.app.reading(lambda reader: blind(Outputs(reader, plan), body.flagged == "omit"))
    units = list_units(call.ledger.reader, plan)
    flags = [views.Flag(units[unit].unit, why) for unit, why in sorted(made.flagged.items())]
    if flags and body.flagged is None:
        return views.PacketView(None, flags)
    packet, arm_map = (call.ledger.blob(frozen_bytes(each)) for each in (made.packet, made.arm_map))
    if not made.packet.outputs or len(packet.data) > MAX_PACKET_BYTES:
        cause = f"would pass the limit of {MAX_PACKET_BYTES >> 20} MB" if made.packet.outputs else "would be empty"
        raise Refusal(f"The packet {cause}, so none was made.", code="no_packet")
    omitted = bool(flags) and body.flagged == "omit"
    packed = Packed(
        plan.digest, made.packet.digest, packet.digest, arm_map.digest, len(made.packet.outputs), len(flags), omitted
    )
    if isinstance(decision := call.ledger.decide(review_rules.pack, plan, packed), Reason):
        raise refusal(decision, plan.digest)
    call.ledger.keep(packet)
    call.ledger.keep(arm_map)
    return views.PacketView(packed.packet, flags)


@route("POST", "/plans/{plan}/review/final", [Role.SUBMITTER])
async def finalize(call: Call, plan: PlanState) -> views.ReviewView:
    """Checks the packet against the evidence, and unblinds. Doing so again changes nothing."""
    review = plan.review
    if review is None or review.stage is ReviewStage.LABELLING:
        raise refusal(Reason.LABELS_AWAITED if plan.design.review else Reason.NO_REVIEW, plan.digest)
    while not review.is_final:
        adjudication = review.adjudication
        try:
            events = await call.app.reading(lambda reader: unblinded(reader, plan, review))
        except Mismatch as error:
            raise CheckFailed(f"Nothing was unblinded, because {error}. Run: trialctl verify") from None
        is_current = adjudication is review.adjudication and not review.is_final
        if is_current and isinstance(decision := call.ledger.decide(review_rules.unblind, plan, events), Reason):
            raise refusal(decision, plan.digest)
    return await review_status(call, plan)


@route("GET", "/packets/{packet}", LABELLING)
async def read_packet(call: Call, packet: str, adjudication: bool = False) -> Packet:
    """By 12 or more characters of its digest. With `adjudication`, only the disagreements."""
    return await packet_for(call.app, review_with(call.state, packet), call.holder, adjudication)


@route("POST", "/packets/{packet}/links", LABELLING)
async def labelling_link(call: Call, packet: str, body: views.LabellingOrder) -> views.Link:
    """A one-time link to a page that shows this packet and nothing else."""
    digest = (await read_packet(call, packet, body.adjudication)).digest
    require_open(call.state, review_with(call.state, packet), call.holder, body)
    return await call.app.sessions.link(BrowserSession(call.holder, digest, body), call.app.address)


@route("GET", "/packets/{packet}/draft", LABELLING)
async def read_draft(call: Call, packet: str, rater: PersonName, adjudication: bool = False) -> LabelsFile:
    """What the rater's pages have saved. A key that only rates gets its holder's own drafts."""
    digest = review_with(call.state, packet).packed.packet
    stored = StoredDraft(call.app, digest, call.holder, views.LabellingOrder(rater, adjudication))
    return await asyncio.to_thread(stored.as_file)


@route("POST", "/labels", LABELLING, MAX_LABELS_BYTES)
async def hand_in(call: Call, body: views.SignedLabels) -> views.LabelsReceipt:
    """Records a rater's labels or an adjudication, for good."""
    order = command_of(body.command.envelope, LabelsOrder)
    review, is_adjudication = review_with(call.state, order.packet), order.method is not None
    if order.id not in call.state.commands and (
        reason := review_rules.unfit_labels(call.state, review, order.rater, order.method, call.holder)
    ):
        raise refusal(reason, "")
    try:
        labels = msgspec.json.decode(body.labels, type=Labels)
        if frozen_bytes(labels) != body.labels or sha256(body.labels).hexdigest() != order.labels_sha256:
            raise ValueError("they must be compact, key-sorted JSON, and be what was signed")
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The labels are not valid: {error}. Nothing was recorded.") from None
    require_exact(await packet_for(call.app, review, call.holder, is_adjudication), labels.answers)
    blob = call.ledger.blob(body.labels)
    obey(call, body.command, labels_blob=blob.digest)
    call.ledger.keep(blob)
    await call.ledger.durable()
    stored = StoredDraft(call.app, order.packet, call.holder, views.LabellingOrder(order.rater, is_adjudication))
    await asyncio.to_thread(stored.discard, labels.answers)
    entry = next(each.seq for each in review.handed_in if each.order.id == order.id)
    return views.LabelsReceipt(order.packet, order.rater, entry, review.raters_wanted - len(review.raters))
