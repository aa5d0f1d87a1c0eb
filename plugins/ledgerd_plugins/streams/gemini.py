"""Gemini CLI's `--output-format stream-json`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from ledgerd_contracts import Cause, Failure, Line, Span
from ledgerd_contracts.streams import StreamReader, Tokens, Transcript, events, has_type, unfinished

_FRAGMENTS = {
    "max session turns": Cause.TURN_LIMIT,
    "maximum session turns": Cause.TURN_LIMIT,
    "loop detected": Cause.TURN_LIMIT,
    "context window": Cause.CONTEXT_LIMIT,
    "token limit": Cause.OUTPUT_LIMIT,
    "max_tokens": Cause.OUTPUT_LIMIT,
    "safety": Cause.DECLINED,
    "recitation": Cause.DECLINED,
    "api_key_invalid": Cause.KEY_REJECTED,
    "quota": Cause.PROVIDER_CAPACITY,
    "api error: terminated": Cause.ANSWER_LOST,
    "fetch failed": Cause.PROVIDER_UNREACHABLE,
    "api error": Cause.PROVIDER_ERROR,
}


class _Error(msgspec.Struct):
    message: str = ""


class _Stats(msgspec.Struct):
    input_tokens: int = 0  # With the cached ones.
    cached: int = 0
    total_tokens: int = 0


class _Event(msgspec.Struct):
    type: str
    timestamp: datetime | None = None
    role: str = ""
    content: str = ""
    tool_name: str = ""
    tool_id: str = ""
    parameters: Any = msgspec.UNSET
    status: str = ""
    output: str | None = None
    message: str = ""
    error: _Error | None = None
    stats: _Stats | None = None


class GeminiStream(StreamReader):
    name = "gemini"
    opening = b'{"type":"init","timestamp"'
    omissions = "Gemini CLI's stream leaves out a subagent's calls, and the exit code of a command."

    def is_result(self, line: bytes) -> bool:
        return has_type(line, "result")

    def read(self, lines: Iterable[Line]) -> Transcript:
        transcript, calls = Transcript(failure=unfinished()), dict[str, Span]()
        texts, complaint = [list[str]()], ""  # Each text comes in pieces, and a call ends it.
        for event, arrived_ms in events(lines, _Event, transcript):
            at_ms = event.timestamp.timestamp() * 1000 if event.timestamp else arrived_ms
            if event.type == "message" and event.role == "assistant":
                texts[-1].append(event.content)
            elif event.type == "tool_use":
                name, own_id = event.tool_name, event.tool_id.removeprefix(f"{event.tool_name}__")
                calls[event.tool_id] = span = Span(
                    own_id, None, name, "TOOL", None, at_ms, None, name, event.parameters
                )
                transcript.spans.append(span)
                texts.append([])
            elif event.type == "tool_result" and (call := calls.get(event.tool_id)):
                call.ended_at, call.status = at_ms, "ok" if event.status == "success" else "error"
                call.keep_result(event.output or (event.error.message if event.error else ""))
            elif event.type == "error":
                complaint = event.message
            elif event.type == "result":
                _finish(transcript, event, complaint)
        for calls_before, pieces in enumerate(texts):
            if pieces:
                transcript.add_text("".join(pieces), calls_before)
        transcript.final_text = "".join(texts[-1]) if transcript.completed else None
        return transcript


def _finish(transcript: Transcript, result: _Event, complaint: str) -> None:
    detail = result.error.message if result.error else complaint
    cause = next((cause for fragment, cause in _FRAGMENTS.items() if fragment in detail.lower()), None)
    # It calls a session a success even when it has ended it for a loop or a limit.
    transcript.completed = result.status == "success" and cause not in (Cause.TURN_LIMIT, Cause.CONTEXT_LIMIT)
    transcript.failure = None if transcript.completed else Failure(cause or Cause.NONZERO_EXIT, detail[:500])
    if stats := result.stats:
        # Its own figure for the output leaves the thoughts out.
        output = stats.total_tokens - stats.input_tokens
        transcript.usage = Tokens(stats.input_tokens - stats.cached, stats.cached, 0, output)
