"""The served labelling page, and the requests with which it saves."""

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web
from msgspec import Struct

from ledgerd.errors import BadInput, Refusal, TooLarge
from ledgerd.review.drafts import Change, Draft, answers_in
from ledgerd.review.labelling_page import Visit, labelling_page
from ledgerd.server.api import read_body
from ledgerd.server.app import App
from ledgerd.server.pages.sessions import BrowserSession
from ledgerd.server.routes.labels import MAX_LABELS_BYTES
from ledgerd.server.views.drafts import StoredDraft
from ledgerd.server.views.labelling import hand_in_advice, packet_for, require_open, review_with
from ledgerd_contracts.reviews import LabelsFile
from ledgerd_contracts.views import LabellingOrder

BodyT = TypeVar("BodyT")


class Changes(Struct, frozen=True, forbid_unknown_fields=True):
    changes: list[Change]
    revision: str = ""  # Of the draft that the page has.


class Receipt(Struct, frozen=True):
    revision: str
    refused: list[str]
    draft: Draft | None  # Only if it was changed from elsewhere.


async def labelling_response(
    app: App, request: web.Request, session: BrowserSession, order: LabellingOrder
) -> web.Response:
    """It refuses with 409 once the labels can no longer be accepted, and the page shows the reason."""
    state, holder = app.services.ledger.state, session.holder
    body = await read_body(request, MAX_LABELS_BYTES)
    review = review_with(state, session.packet or "")
    require_open(state, review, holder, order)
    stored = StoredDraft(app, review.packed.packet, holder, order)
    if request.method == "PATCH":
        receipt = await asyncio.to_thread(_change, stored, _decoded(body, Changes))
        return web.Response(body=msgspec.json.encode(receipt), content_type="application/json")
    if request.method == "PUT":
        await asyncio.to_thread(_add_file, stored, _decoded(body, LabelsFile))
        return web.Response(status=204)
    if request.match_info["page"]:
        return web.Response(status=404, text="There is no such page.")
    packet = await packet_for(app, review, holder, order.adjudication)
    visit = Visit(order.rater, await asyncio.to_thread(stored.read), hand_in_advice(state, review, holder, order))
    return web.Response(text=await asyncio.to_thread(labelling_page, packet, visit), content_type="text/html")


def _decoded(body: bytes, kind: type[BodyT]) -> BodyT:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The draft is not valid: {error}.") from None


def _change(stored: StoredDraft, sent: Changes) -> Receipt:
    with stored.editing() as draft:
        is_known = draft.revision == sent.revision
        refused = draft.apply(sent.changes)
        if len(msgspec.json.encode(draft)) > MAX_LABELS_BYTES:
            raise TooLarge(f"A draft can hold {MAX_LABELS_BYTES >> 20} MB.")
    return Receipt(draft.revision, refused, None if is_known else draft)


def _add_file(stored: StoredDraft, file: LabelsFile) -> None:
    """A whole file does not say what its writer had seen, so it may only add."""
    if _change(stored, Changes([Change(key, value, [None]) for key, value in answers_in(file).items()])).refused:
        raise Refusal("The draft has other answers to some of these questions, and keeps them. The rest were added.")
