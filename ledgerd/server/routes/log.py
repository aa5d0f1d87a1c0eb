"""The log and its proofs."""

from typing import Annotated

from msgspec import Meta

from ledgerd.errors import BadInput
from ledgerd.log.merkle import prove_consistency, prove_inclusion
from ledgerd.log.notes import claimed_size
from ledgerd.server.routing import ANY_KEY, READERS, Call, Routes
from ledgerd_contracts import views
from ledgerd_contracts.records import Count

LOG_PAGE_ENTRIES = 5000

route = Routes()


@route("GET", "/checkpoint", ANY_KEY)
async def checkpoint(call: Call, since: Annotated[int, Meta(ge=0)] = 0, cosigned: bool = False) -> views.CheckpointView:
    """The signed head. `since` asks for a proof that it extends that size, and `cosigned` waits for the witnesses."""
    ledger, cosigning = call.ledger, call.parts.cosigning
    await ledger.durable()
    note = await cosigning.cosigned_head() if cosigned else ledger.reader.checkpoint() or ""
    size = claimed_size(note)
    proof = prove_consistency(ledger.subtree_root, since, size) if since <= size else []
    return views.CheckpointView(note, call.state.verifier_key, size, proof, call.state.earlier_keys, cosigning.problems)


@route("GET", "/receipt", READERS)
async def receipt(call: Call, index: Count = 0) -> views.Receipt:
    """One entry, with the proof that it is in the log."""
    note = await call.parts.cosigning.cosigned_head()
    if index >= (size := claimed_size(note)):
        raise BadInput(f"The log has no entry {index}: its last is {size - 1}.")
    entry = next(call.ledger.reader.entries(index, 1)).decode()
    return views.Receipt(index, entry, prove_inclusion(call.ledger.subtree_root, index, size), note)


@route("GET", "/log", READERS, media_type="application/jsonl")
async def log(call: Call, start: Count = 0) -> bytes:
    """One page of entries, a line each. An empty page is the end."""
    return b"".join(entry + b"\n" for entry in call.ledger.reader.entries(start, LOG_PAGE_ENTRIES))
