"""A plan's units in bulk. Asking for them one by one would read the whole study for each."""

import asyncio

import msgspec

from ledgerd.core.state import AttemptState, PlanState
from ledgerd.log.blobs import WithheldBlob
from ledgerd.log.chain import decode_entry
from ledgerd.log.store import Reader
from ledgerd.server.routing import READERS, Call, Routes
from ledgerd.server.units import WITHHELD, attempt_view, named_units
from ledgerd.study.draft import Draft, Treatment
from ledgerd.study.freezing import stored_draft
from ledgerd.study.template import prompt_for
from ledgerd_contracts import Case, entries
from ledgerd_contracts.records import Count
from ledgerd_contracts.views import UnitDetail, UnitRecord, UnitView

PAGE_UNITS = 5000
PAGE_BYTES = 16 * 2**20

route = Routes()


@route("GET", "/plans/{plan}/records", READERS)
async def records(call: Call, plan: PlanState, start: Count = 0, stop: Count = 0) -> list[UnitRecord]:
    """One page of units in full, from number `start` and before any `stop`. An empty page is the end."""
    await call.ledger.durable()
    reader, units = call.ledger.reader, plan.design.units
    try:
        draft = stored_draft(reader, plan.frozen)
    except WithheldBlob:
        draft = None
    page, size = [], 0
    for summary in named_units(reader, plan, range(start, min(stop or units, units, start + PAGE_UNITS))):
        page.append(_record(reader, plan, draft, summary))
        if (size := size + len(msgspec.json.encode(page[-1]))) > PAGE_BYTES:
            break
        await asyncio.sleep(0)  # Runs go on meanwhile.
    return page


def _record(reader: Reader, plan: PlanState, draft: Draft | None, summary: UnitView) -> UnitRecord:
    position, arm = divmod(summary.number, len(plan.design.arms))
    case = draft.cases[plan.order[position].case] if draft else Case("", {"prompt": WITHHELD})
    treatment = draft.treatments[arm] if draft else Treatment(WITHHELD)
    attempts = _with_earlier(None if summary.attempt is None else plan.attempts[summary.attempt])
    detail = UnitDetail(
        summary=summary,
        rehearsal=plan.is_rehearsal,
        instructions=treatment.instructions,
        prompt=prompt_for(treatment.prompt_template, treatment.inlined, case),
        expected=case.columns.get("expected"),
        attempts=[attempt_view(reader, plan, each) for each in attempts],
    )
    case_id, arm_name, repetition = summary.unit.rsplit("/", 2)
    judges = {each.number: _judges(reader, plan, each) for each in attempts}
    return UnitRecord(case_id, arm_name, int(repetition), case.columns, detail, judges)


def _with_earlier(attempt: AttemptState | None) -> list[AttemptState]:
    attempts = []
    while attempt:
        attempts.append(attempt)
        attempt = attempt.retry_of
    return attempts[::-1]


def _judges(reader: Reader, plan: PlanState, attempt: AttemptState) -> dict[int, str]:
    events = (decode_entry(data).body for data in reader.entries_of_attempt(plan.digest, attempt.number))
    return {each.request: each.grader for each in events if isinstance(each, entries.Requested) and each.grader}
