"""Units and their attempts, as text for a terminal."""

import msgspec

from ledgerd.money import dollars, spending
from ledgerd_contracts.codes import Ending
from ledgerd_contracts.views import AttemptView, RequestView, UnitDetail, UnitView
from trialctl.output import quoted, table
from trialctl.summaries import REHEARSAL

_OUTCOMES = {True: "pass", False: "fail", None: "missing"}


def describe_units(units: list[UnitView]) -> str:
    rows = [
        (
            unit.unit,
            unit.state,
            _OUTCOMES[unit.passed],
            spending(unit.charged_microusd, unit.held_microusd, None),
            f"{unit.cause or ''} {f'(signed: {unit.recovery})' if unit.recovery else ''}",
        )
        for unit in units
    ]
    return table(("unit", "state", "outcome", "cost", "cause"), rows)


def describe_unit(detail: UnitDetail) -> str:
    unit, expected = detail.summary, detail.expected
    title = f"{unit.unit}: {unit.state}, {_OUTCOMES[unit.passed]}" + f" ({REHEARSAL})" * detail.rehearsal
    if expected is not None and not isinstance(expected, str):
        expected = msgspec.json.encode(expected).decode()
    texts = {"Instructions": detail.instructions, "Prompt": detail.prompt, "Expected": expected}
    parts = [f"{heading}\n{quoted(text)}" for heading, text in texts.items() if text]
    return "\n\n".join([title, *parts, *map(_describe_attempt, detail.attempts)])


def _describe_attempt(attempt: AttemptView) -> str:
    cause = f", {attempt.cause}" if attempt.cause else ""
    blame = f" (blame: {attempt.blame})" if attempt.blame else ""
    lines = [f"Attempt {attempt.attempt}: {attempt.state}{cause}{blame}", *map(_describe_request, attempt.requests)]
    if evidence := attempt.evidence:
        if evidence.failure and evidence.failure.detail:
            lines += ["Failure", quoted(evidence.failure.detail)]
        if evidence.final_text:
            lines += ["Answer", quoted(evidence.final_text)]
    for name, grade in attempt.grades.items():
        lines += [f"Grade {name}: {grade.outcome}", *([quoted(grade.reason)] if grade.reason else [])]
    return "\n".join(lines)


def _describe_request(request: RequestView) -> str:
    facts = [request.served_model or request.model, request.ending or "in flight"]
    if request.status:
        facts.append(f"HTTP {request.status}")
    if request.usage:
        facts.append(f"{request.usage.input_total:,} tokens in, {request.usage.output:,} out")
    settled = request.ending in (Ending.METERED, Ending.FREE)
    facts.append(dollars(request.charged_microusd) if settled else f"{dollars(request.reserved_microusd)} held")
    return f"  request {request.request}: {', '.join(facts)}"
