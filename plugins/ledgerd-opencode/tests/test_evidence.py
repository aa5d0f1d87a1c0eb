import json

import pytest

from ledgerd_contracts import Cause, Line, Output, Span
from ledgerd_opencode.evidence import read


def output(*events, exit_code=0):
    lines = [Line(each if isinstance(each, bytes) else json.dumps(each).encode()) for each in events]
    return Output(lines, "", exit_code)


def step(*events, reason="stop"):
    return [{"type": "step_start"}, *events, {"type": "step_finish", "part": {"reason": reason}}]


def text(said):
    return {"type": "text", "part": {"text": said}}


def error(name, **data):
    return {"type": "error", "error": {"name": name, "data": data}}


def test_the_answer_is_the_text_of_the_last_step():
    evidence = read(output(*step(text("Looking."), reason="tool-calls"), *step(text("One."), text("Two."))))
    assert (evidence.final_text, evidence.failure) == ("One.\nTwo.", None)
    assert evidence.assistant_texts == ("Looking.", "One.", "Two.")


def test_a_failed_call_keeps_its_id_times_and_reason():
    state = {"status": "error", "input": {"filePath": "a"}, "error": "No such file", "time": {"start": 5, "end": 9}}
    call = {"type": "tool_use", "part": {"tool": "read", "callID": "call_1", "state": state}}
    assert read(output(*step(call))).spans == (
        Span("call_1", None, "read", "TOOL", "error", 5, 9, "read", {"filePath": "a"}, output="No such file"),
    )


@pytest.mark.parametrize(
    ("events", "exit_code", "cause"),
    [
        (step(reason="length"), 0, Cause.OUTPUT_LIMIT),
        (step(reason="content-filter"), 0, Cause.DECLINED),
        ([error("ContextOverflowError")], 1, Cause.CONTEXT_LIMIT),
        ([error("APIError", statusCode=400)], 1, Cause.PROVIDER_ERROR),
        ([error("APIError", statusCode=401)], 1, Cause.KEY_REJECTED),
        ([error("APIError", statusCode=429)], 1, Cause.PROVIDER_CAPACITY),
        ([error("UnknownError")], 1, Cause.HOST_ERROR),
        (step(text("Done.")), 137, Cause.NONZERO_EXIT),
        (step(reason="tool-calls"), 0, Cause.MALFORMED_OUTPUT),
        ([*step(), {"type": "step_start"}], 0, Cause.MALFORMED_OUTPUT),
        ([], 0, Cause.MALFORMED_OUTPUT),
    ],
)
def test_each_failure_has_its_cause(events, exit_code, cause):
    assert read(output(*events, exit_code=exit_code)).failure.cause is cause


@pytest.mark.parametrize(
    ("line", "is_whole"), [(b"a notice", True), (b'{"type": "tool_use", "pa', False), (b'{"type": "\xff"}', False)]
)
def test_a_broken_event_marks_the_trace_and_keeps_the_answer(line, is_whole):
    evidence = read(output(*step(line, text("Done."))))
    assert (evidence.final_text, evidence.has_whole_trace) == ("Done.", is_whole)
