"""A program's own JSONL trace: a span on each line, and a line with `final_text` at the end."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ledgerd_contracts import Line, Span
from ledgerd_contracts.streams import StreamReader, Transcript, events, unfinished


class SpanStream(StreamReader):
    name = "jsonl"

    def is_result(self, line: bytes) -> bool:
        return b'"final_text"' in line and self.read([Line(line)]).completed

    def read(self, lines: Iterable[Line]) -> Transcript:
        transcript, calls = Transcript(failure=unfinished()), 0
        for position, (event, arrived_ms) in enumerate(events(lines, dict[str, Any], transcript)):
            if isinstance(final := event.get("final_text"), str):
                transcript.completed, transcript.failure, transcript.final_text = True, None, final
                transcript.add_text(final, calls)
            elif event.keys() == {"text"} and isinstance(event["text"], str):
                transcript.add_text(event["text"], calls)
            else:
                at_ms = position if arrived_ms is None else arrived_ms + position / 1e6 % 1
                calls += _add_span(transcript, event, at_ms)
        return transcript


def _add_span(transcript: Transcript, event: dict[str, Any], at_ms: float) -> bool:
    """Whether it is a tool call."""
    try:
        span = msgspec.convert(event, Span)
    except msgspec.ValidationError:
        span = Span()
    if span == Span():
        transcript.unreadable_lines += 1
        return False
    if span.started_at is None and span.ended_at is None:
        span.started_at = span.ended_at = at_ms
    span.kind = span.kind.upper() if span.kind else "TOOL" if span.tool_name else None
    transcript.spans.append(span)
    return bool(span.tool_name)
