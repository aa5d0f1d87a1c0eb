"""A plan's private text, cut to a size that one page can hold."""

import asyncio

import msgspec

from ledgerd.core.state import PlanState
from ledgerd.log.store import Reader
from ledgerd.server.units import attempt_view
from ledgerd.study.draft import Draft, Treatment
from ledgerd.study.freezing import stored_contents, stored_draft
from ledgerd.study.template import as_text, render
from ledgerd.study.wording import text_of
from ledgerd_contracts import Evidence, Span
from ledgerd_contracts.views import CallText, CaseText, Transcripts, UnitText

PAGE_CHARACTERS = 30_000_000
MOST_PER_TEXT = 20_000
LEAST_PER_TEXT = 200
MOST_CALLS = 200


async def transcripts_of(reader: Reader, plan: PlanState) -> Transcripts:
    draft = stored_draft(reader, plan.frozen)
    contents = stored_contents(reader, plan.frozen.file_blobs)
    room = max(LEAST_PER_TEXT, min(MOST_PER_TEXT, PAGE_CHARACTERS // (3 * plan.design.units)))
    units = {}
    for unit, attempt in list(plan.latest.items()):
        view = attempt_view(reader, plan, attempt)
        evidence = view.evidence or Evidence()
        grades = {
            name: msgspec.structs.replace(each, reason=_cut(each.reason, room // 4))
            for name, each in view.grades.items()
        }
        failure = _cut(evidence.failure.detail, room) if evidence.failure else ""
        changes = [f"{each.change} {each.path}" for each in evidence.workspace.files[:50]] if evidence.workspace else []
        units[unit] = UnitText(_cut(evidence.final_text, room), failure, _calls(evidence, room), changes, grades)
        await asyncio.sleep(0)  # Runs go on meanwhile.
    cases = {
        case.id: CaseText(
            _cut(render(draft.treatments[0].prompt_template, case), room),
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
    }


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]} [cut: trialctl show has the rest]"


def _calls(evidence: Evidence, room: int) -> list[CallText]:
    spans = [span for span in evidence.spans if span.tool_name]
    each = max(80, min(1000, room // max(1, len(spans))))
    calls = [
        CallText(span.tool_name or "", _cut(_arguments(span), each), span.status, _cut(span.output or "", each))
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
