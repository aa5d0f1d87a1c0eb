"""What a plan has produced."""

import tempfile
from contextlib import suppress

from aiohttp import web

from ledgerd.analysis.report import build_report
from ledgerd.audit.export import write_export
from ledgerd.core.state import PlanState
from ledgerd.log.ledger import Ledger
from ledgerd.server import units
from ledgerd.server.routing import READERS, Call, Routes
from ledgerd.server.transcripts import transcripts_of
from ledgerd.study.freezing import stored_ids
from ledgerd_contracts import views
from ledgerd_contracts.reports import Report

CHUNK_BYTES = 2**20

route = Routes()


@route("GET", "/plans/{plan}/units", READERS)
async def list_units(call: Call, plan: PlanState) -> list[views.UnitView]:
    """In the frozen order."""
    await call.ledger.durable()
    return units.list_units(call.ledger.reader, plan)


@route("GET", "/plans/{plan}/unit", READERS)
async def unit(call: Call, plan: PlanState, name: str = "") -> views.UnitDetail:
    """One unit's prompt, attempts and grades. `name` is case/arm/repetition."""
    await call.ledger.durable()
    return units.unit_detail(call.ledger.reader, plan, name)


@route("GET", "/plans/{plan}/transcripts", READERS)
async def transcripts(call: Call, plan: PlanState) -> views.Transcripts:
    """The private text for a report's page."""
    await call.ledger.durable()
    return await transcripts_of(call.ledger.reader, plan)


@route("GET", "/plans/{plan}/report", READERS)
async def report(call: Call, plan: PlanState, in_full: bool = False) -> Report:
    """With `in_full`, it lists cases and units too."""
    return await report_of(call.ledger, plan, in_full)


async def report_of(ledger: Ledger, plan: PlanState, in_full: bool) -> Report:
    await ledger.durable()
    ids = stored_ids(ledger.reader, plan.frozen) if in_full else None
    return build_report(ledger.state, plan, ledger.sign_head(), ids)


@route("GET", "/plans/{plan}/export", READERS, media_type="application/zip")
async def export(call: Call, plan: PlanState, no_evidence: bool = False) -> web.StreamResponse:
    """All that an auditor needs."""
    await call.ledger.durable()
    note = await call.parts.cosigning.cosigned_head()
    with tempfile.TemporaryFile(dir=call.parts.services.home.path) as file:
        await call.parts.reading(lambda reader: write_export(reader, plan.digest, note, not no_evidence, file))
        response = web.StreamResponse(headers={"Content-Type": "application/zip", "Content-Length": str(file.tell())})
        file.seek(0)
        with suppress(ConnectionError):
            await response.prepare(call.request)
            while chunk := file.read(CHUNK_BYTES):
                await response.write(chunk)
    return response
