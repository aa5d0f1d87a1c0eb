"""A plan's units, by the names that people know them by."""

from collections.abc import Iterable

import msgspec

from ledgerd.core.outcomes import has_passed
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.errors import BadInput
from ledgerd.log.blobs import WithheldBlob
from ledgerd.log.chain import decode_entry
from ledgerd.log.store import Reader
from ledgerd.study.draft import Treatment
from ledgerd.study.freezing import stored_draft, stored_ids
from ledgerd.study.template import prompt_for
from ledgerd.toml import nearest
from ledgerd_contracts import Case, Evidence, entries
from ledgerd_contracts.views import AttemptView, GradeView, RequestView, UnitDetail, UnitView

WITHHELD = "[withheld by a redaction]"


def list_units(reader: Reader, plan: PlanState) -> list[UnitView]:
    return named_units(reader, plan, range(plan.design.units))


def named_units(reader: Reader, plan: PlanState, units: Iterable[int]) -> list[UnitView]:
    ids = stored_ids(reader, plan.frozen)
    return [_unit_view(plan, unit, plan.name_of(unit, ids)) for unit in units]


def _unit_view(plan: PlanState, unit: int, name: str) -> UnitView:
    latest = attempt = plan.latest.get(unit)
    charged = committed = 0
    while attempt:
        charged, committed = charged + attempt.charged_microusd, committed + attempt.committed_microusd
        attempt = attempt.retry_of
    return UnitView(
        unit=name,
        number=unit,
        state=plan.unit_state(unit),
        passed=has_passed(plan, unit),
        attempt=latest.number if latest else None,
        cause=latest.cause if latest else plan.refused.get(unit),
        recoverable=latest is not None and latest.is_recoverable,
        recovery=latest.recovery if latest else None,
        charged_microusd=charged,
        held_microusd=committed - charged,
    )


def unit_detail(reader: Reader, plan: PlanState, name: str) -> UnitDetail:
    units = {each.unit: each for each in list_units(reader, plan)}
    if name not in units:
        raise BadInput(f"The plan has no unit `{name}`. Units are named case/arm/repetition. {nearest(name, units)}")
    summary = units[name]
    position, arm = divmod(summary.number, len(plan.design.arms))
    try:
        draft = stored_draft(reader, plan.frozen)
        case, treatment = draft.cases[plan.order[position].case], draft.treatments[arm]
    except WithheldBlob:
        case, treatment = Case("", {"prompt": WITHHELD}), Treatment(WITHHELD)
    return UnitDetail(
        summary=summary,
        rehearsal=plan.is_rehearsal,
        instructions=treatment.instructions,
        prompt=prompt_for(treatment.prompt_template, treatment.inlined, case),
        expected=case.columns.get("expected"),
        attempts=[attempt_view(reader, plan, each) for each in plan.attempts if each.unit == summary.number],
    )


def attempt_view(reader: Reader, plan: PlanState, attempt: AttemptState) -> AttemptView:
    """Read from the disk alone, which may be a commit behind the state in memory."""
    events = [decode_entry(data).body for data in reader.entries_of_attempt(plan.digest, attempt.number)]
    settlements = {each.request: each for each in events if isinstance(each, entries.Settled)}
    evidence_blob = next((each.evidence_blob for each in events[::-1] if isinstance(each, entries.Resulted)), None)
    return AttemptView(
        attempt=attempt.number,
        state=attempt.state,
        cause=attempt.cause,
        blame=attempt.cause.blame if attempt.cause else None,
        requests=[
            _request_view(each, settlements.get(each.request)) for each in events if isinstance(each, entries.Requested)
        ],
        evidence=_evidence(reader, evidence_blob) if evidence_blob else None,
        grades={each.grader: _grade_view(reader, plan, each) for each in events if isinstance(each, entries.Graded)},
    )


def _evidence(reader: Reader, digest: str) -> Evidence:
    return Evidence(WITHHELD) if digest in reader.withheld else msgspec.json.decode(reader.blob(digest), type=Evidence)


def _grade_view(reader: Reader, plan: PlanState, graded: entries.Graded) -> GradeView:
    return GradeView(
        outcome=graded.outcome,
        reason=WITHHELD
        if graded.reason_blob in reader.withheld
        else reader.blob(graded.reason_blob).decode()
        if graded.reason_blob
        else "",
        scores={name: float(value) for name, value in graded.scores.items()},
        model_labelled=plan.graders[graded.grader].judge is not None,
    )


def _request_view(request: entries.Requested, settled: entries.Settled | None) -> RequestView:
    return RequestView(
        request=request.request,
        model=request.model,
        reserved_microusd=request.reserved_microusd,
        ending=settled.ending if settled else None,
        status=settled.status if settled else None,
        served_model=settled.served_model if settled else None,
        usage=settled.usage if settled else None,
        charged_microusd=settled.charged_microusd if settled else 0,
    )
