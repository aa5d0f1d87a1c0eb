"""A plan's units by the names that people know them by, and their private text, cut to fit one page."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import msgspec

from ledgerd.core.outcomes import has_passed
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.errors import BadInput
from ledgerd.log.attempt_events import events_of, kept_grades
from ledgerd.log.blobs import WithheldBlob
from ledgerd.log.store import Reader
from ledgerd.plans.stored import stored_contents, stored_draft, stored_ids
from ledgerd.study.ablation import given_to, sections_left_out
from ledgerd.study.draft import Draft, Treatment
from ledgerd.study.texts import as_text, follow_ups_of, prompt_for, text_of, whole_task
from ledgerd.text.terminal import without_colour
from ledgerd.text.toml import nearest
from ledgerd_contracts import Case, Evidence, Span, entries
from ledgerd_contracts.codes import Outcome
from ledgerd_contracts.views import (
    AttemptView,
    CallText,
    CaseText,
    GradeView,
    RequestView,
    Transcripts,
    UnitDetail,
    UnitText,
    UnitView,
)

WITHHELD = "[withheld by a redaction]"

PAGE_CHARACTERS = 30_000_000
MOST_PER_TEXT = 20_000
LEAST_PER_TEXT = 200
MOST_CALLS = 200
MOST_REASONS = 1000
_OUTCOMES: dict[bool | None, Literal["pass", "fail", "missing"]] = {True: "pass", False: "fail", None: "missing"}


def list_units(reader: Reader, plan: PlanState) -> list[UnitView]:
    units = named_units(reader, plan, range(plan.design.units))
    failed = ((unit, attempt) for unit, attempt in sorted(plan.latest.items()) if _errors(plan, attempt))
    for position, (unit, attempt) in enumerate(failed):
        name = _errors(plan, attempt)[0]
        grade = attempt_view(reader, plan, attempt).grades.get(name) if position < MOST_REASONS else None
        said = f"{name}: {_in_brief(grade.reason)}" if grade and grade.reason else name
        units[unit] = msgspec.structs.replace(units[unit], grader_error=said)
    return units


def _errors(plan: PlanState, attempt: AttemptState) -> list[str]:
    """Of the frozen graders and the last amendment's."""
    if Outcome.ERROR not in attempt.grades.values():
        return []
    graders = (*(plan.amendments[-1].graders if plan.amendments else ()), *plan.design.graders)
    return [each.name for each in graders if attempt.grades.get(each.name) is Outcome.ERROR]


def _in_brief(reason: str) -> str:
    """A grader puts its point first, and a program its complaint last."""
    text = " ".join(without_colour(reason).split())
    return text if len(text) <= 160 else f"{text[:80]} ... {text[-80:]}"


def named_units(reader: Reader, plan: PlanState, units: Iterable[int]) -> list[UnitView]:
    ids = stored_ids(reader, plan.frozen)
    return [_unit_view(plan, unit, plan.name_of(unit, ids)) for unit in units]


def _unit_view(plan: PlanState, unit: int, name: str) -> UnitView:
    latest = attempt = plan.latest.get(unit)
    charged = committed = 0
    while attempt:
        charged, committed = charged + attempt.charged_microusd, committed + attempt.committed_microusd
        attempt = attempt.retry_of
    passed = has_passed(plan, unit)
    amended = has_passed(plan, unit, plan.amendments[-1].graders) if plan.amendments else passed
    return UnitView(
        unit=name,
        number=unit,
        state=plan.unit_state(unit),
        passed=passed,
        attempt=latest.number if latest else None,
        cause=latest.cause if latest else plan.refused.get(unit),
        recoverable=latest is not None and latest.is_recoverable and not plan.is_past_the_cap(unit),
        recovery=latest.recovery if latest else None,
        charged_microusd=charged,
        held_microusd=committed - charged,
        latest_outcome=None if amended == passed else _OUTCOMES[amended],
        counted=not plan.concluded or unit < plan.counted_units,
        reused=latest is not None and latest.reused is not None,
    )


def unit_detail(reader: Reader, plan: PlanState, name: str) -> UnitDetail:
    units = {each.unit: each for each in named_units(reader, plan, range(plan.design.units))}
    if name not in units:
        raise BadInput(f"The plan has no unit `{name}`. Units are named case/arm/repetition. {nearest(name, units)}")
    detail = detail_of(reader, plan, draft_unless_withheld(reader, plan), units[name])[1]
    for amendment in plan.amendments[-1:]:
        with suppress(WithheldBlob):
            cases = msgspec.json.decode(reader.blob(amendment.draft_blob), type=Draft).cases
            if (expected := cases[plan.case_of(units[name].number)].columns.get("expected")) != detail.expected:
                return msgspec.structs.replace(detail, amended_expected=expected)
    return detail


def draft_unless_withheld(reader: Reader, plan: PlanState) -> Draft | None:
    try:
        return stored_draft(reader, plan.frozen)
    except WithheldBlob:
        return None


def detail_of(reader: Reader, plan: PlanState, draft: Draft | None, summary: UnitView) -> tuple[Case, UnitDetail]:
    case = draft.cases[plan.case_of(summary.number)] if draft else Case("", {"prompt": WITHHELD})
    treatment = given_to(draft, plan, summary.number)[0] if draft else Treatment(WITHHELD)
    return case, UnitDetail(
        summary=summary,
        rehearsal=plan.is_rehearsal,
        instructions=treatment.instructions,
        prompt=prompt_for(treatment.prompt_template, treatment.inlined, case),
        expected=case.columns.get("expected"),
        attempts=[attempt_view(reader, plan, each) for each in plan.attempts_of(summary.number)],
        follow_ups=follow_ups_of(treatment.prompt_template, case) if plan.design.turns > 1 else [],
        sections_left_out=sections_left_out(draft, plan, summary.number) if draft else None,
    )


def attempt_view(reader: Reader, plan: PlanState, attempt: AttemptState) -> AttemptView:
    """Read from the disk alone, which may be a commit behind the state in memory."""
    events, reused = events_of(reader, entries.Source(plan.digest, attempt.number)), attempt.reused
    endings = (each for each in events[::-1] if isinstance(each, entries.Resulted | entries.Reused))
    evidence_blob = next((each.evidence_blob for each in endings), None)
    grades = [*kept_grades(reader, attempt), *(each for each in events if isinstance(each, entries.Graded))]
    return AttemptView(
        attempt=attempt.number,
        state=attempt.state,
        cause=attempt.cause,
        blame=attempt.cause.blame if attempt.cause else None,
        requests=_request_views(events),
        evidence=_evidence(reader, evidence_blob) if evidence_blob else None,
        grades={each.grader: _grade_view(reader, plan, each) for each in grades},
        source=reused.source if reused else None,
        source_requests=_request_views(events_of(reader, reused.source), with_judges=False) if reused else [],
    )


def _request_views(events: list[entries.Event], with_judges: bool = True) -> list[RequestView]:
    settlements = {each.request: each for each in events if isinstance(each, entries.Settled)}
    requests = (each for each in events if isinstance(each, entries.Requested) and (with_judges or not each.grader))
    return [_request_view(each, settlements.get(each.request)) for each in requests]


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
        resend_of=request.resend_of,
    )


async def transcripts_of(reader: Reader, plan: PlanState) -> Transcripts:
    draft = stored_draft(reader, plan.frozen)
    contents = stored_contents(reader, plan.frozen.file_blobs)
    room = max(LEAST_PER_TEXT, min(MOST_PER_TEXT, PAGE_CHARACTERS // (3 * plan.design.units)))
    units = {}
    for unit, attempt in list(plan.latest.items()):
        view = attempt_view(reader, plan, attempt)
        evidence = view.evidence or Evidence()
        grades = {
            name: msgspec.structs.replace(each, reason=_cut(without_colour(each.reason), room // 4))
            for name, each in view.grades.items()
        }
        failure = _cut(evidence.failure.detail, room) if evidence.failure else ""
        changes = [f"{each.change} {each.path}" for each in evidence.workspace.files[:50]] if evidence.workspace else []
        units[unit] = UnitText(_cut(evidence.final_text, room), failure, _calls(evidence, room), changes, grades)
        await asyncio.sleep(0)  # Runs go on meanwhile.
    cases = {
        case.id: CaseText(
            _cut(whole_task(draft.treatments[0].prompt_template, case), room),
            None if case.columns.get("expected") is None else _cut(as_text(case.columns["expected"]), room),
        )
        for case in draft.cases
    }
    return Transcripts(arm_texts(draft, contents), cases, units)


def arm_texts(draft: Draft, contents: dict[str, bytes]) -> dict[str, dict[str, str]]:
    shared, arms = draft.settings.host, draft.settings.arms
    return {
        name: _texts_of(treatment, {key: (shared | own).get(key) for _, each in arms for key in each}, contents)
        for (name, own), treatment in zip(arms, draft.treatments, strict=True)
        if not draft.settings.ablation or name == arms[0][0]  # Its arms all have the whole file.
    }


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]} [cut: trialctl show has the rest]"


def _calls(evidence: Evidence, room: int) -> list[CallText]:
    spans = [span for span in evidence.spans if span.tool_name]
    each = max(80, min(1000, room // max(1, len(spans))))
    calls = [
        CallText(
            span.tool_name or "",
            _cut(_arguments(span), each),
            span.status,
            _cut(without_colour(span.output or ""), each),
        )
        for span in spans
    ]
    more = [CallText(f"and {len(calls) - MOST_CALLS} more", "", None, "")] * (len(calls) > MOST_CALLS)
    return calls[:MOST_CALLS] + more


def _arguments(span: Span) -> str:
    command = span.args.get("command", span.args.get("cmd")) if isinstance(span.args, dict) else None
    return "" if span.args is msgspec.UNSET else as_text(command or span.args)


def _texts_of(treatment: Treatment, settings: dict[str, object], contents: dict[str, bytes]) -> dict[str, str]:
    files = {
        path: f"(a link to {file.link})"
        if file.link
        else text_of(contents[file.sha256]) or f"(content {file.sha256[:12]})"
        for path, file in treatment.files.items()
    }
    texts = {
        "settings": "\n".join(
            f"{key} = {as_text(value)}" for key, value in sorted(settings.items()) if value is not None
        ),
        "instructions": treatment.instructions,
        "prompt template": treatment.prompt_template or "",
        "inlined skill": treatment.inlined,
    }
    return {name: _cut(text, 10 * MOST_PER_TEXT) for name, text in (texts | files).items() if text}
