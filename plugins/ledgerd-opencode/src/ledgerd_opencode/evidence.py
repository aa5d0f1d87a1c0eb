"""Turns what opencode printed into an answer, spans and a cause of failure."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import UNSET
from msgspec.structs import replace

from ledgerd_contracts import Cause, Evidence, Failure, Output, Span, Truncation
from ledgerd_opencode.events import Error, Event, Part, parse

KEPT_OUTPUT = 2000
FINISH_CAUSES = {"length": Cause.OUTPUT_LIMIT, "content-filter": Cause.DECLINED}
ERROR_CAUSES = {
    "ContextOverflowError": Cause.CONTEXT_LIMIT,
    "MessageOutputLengthError": Cause.OUTPUT_LIMIT,
    "ContentFilterError": Cause.DECLINED,
    "APIError": Cause.PROVIDER_ERROR,
}
STATUS_CAUSES: dict[int | None, Cause] = {
    **dict.fromkeys((401, 403), Cause.KEY_REJECTED),
    **dict.fromkeys((429, 503, 529), Cause.PROVIDER_CAPACITY),
}


def read(output: Output) -> Evidence:
    events: list[Event] = []
    unreadable = 0
    for line in output.lines:
        try:
            events.append(parse(line.data))
        except ValueError:
            unreadable += line.data.startswith(b"{")  # Anything else is a notice, and hides no call.
    gap = Truncation("trace", f"{unreadable} of opencode's events could not be read.")
    calls_so_far = accumulate(int(event.type == "tool_use") for event in events)
    return Evidence(
        final_text="\n".join(texts(last_step(events))),
        assistant_texts=texts(events),
        failure=failure(events, output),
        spans=tuple(span(event.part) for event in events if event.type == "tool_use"),
        truncations=(gap,) if unreadable else (),
        calls_before_texts=tuple(calls for event, calls in zip(events, calls_so_far, strict=True) if is_text(event)),
    )


def last_step(events: Sequence[Event]) -> Sequence[Event]:
    return events[max((at for at, event in enumerate(events) if event.type == "step_start"), default=0) :]


def texts(events: Sequence[Event]) -> tuple[str, ...]:
    return tuple(event.part.text for event in events if is_text(event))


def is_text(event: Event) -> bool:
    return event.type == "text" and bool(event.part.text.strip())


def span(part: Part) -> Span:
    state = part.state
    # A shell command that fails is still "completed".
    succeeded = state.status == "completed" and state.metadata.get("exit", 0) == 0
    shown = Span(
        span_id=part.call_id,
        name=part.tool,
        kind="TOOL",
        status="ok" if succeeded else "error",
        started_at=state.time.start,
        ended_at=state.time.end,
        tool_name=part.tool,
        args=state.input,
    )
    shown.keep_result(state.output or state.error, KEPT_OUTPUT)
    # A call to an unknown tool, or with unreadable arguments, is shown as a good call to `invalid`.
    if part.tool == "invalid" and isinstance(state.input, dict) and isinstance(asked := state.input.get("tool"), str):
        return replace(shown, name=asked, tool_name=asked, status="error", args=UNSET, args_captured=False)
    return shown


def failure(events: Sequence[Event], output: Output) -> Failure | None:
    if error := next((event.error for event in events if event.error), None):
        return Failure(error_cause(error), error.data.message or error.name)
    reason = next((event.part.reason for event in last_step(events) if event.type == "step_finish"), None)
    if reason in FINISH_CAUSES:
        return Failure(FINISH_CAUSES[reason], f"opencode's last step ended with `{reason}`.")
    if output.exit_code:
        return Failure(Cause.NONZERO_EXIT, f"opencode exited with {output.exit_code}. {output.stderr[-500:]}".strip())
    if reason != "stop":
        return Failure(Cause.MALFORMED_OUTPUT, "opencode ended without a final answer.")
    return None


def error_cause(error: Error) -> Cause:
    return STATUS_CAUSES.get(error.data.status_code) or ERROR_CAUSES.get(error.name, Cause.HOST_ERROR)
