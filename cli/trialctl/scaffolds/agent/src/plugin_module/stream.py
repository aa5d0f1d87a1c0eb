"""From what the CLI prints to an answer and a trace. Change `Event` to match your CLI's lines."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ledgerd_contracts import Cause, Failure, Line, Span
from ledgerd_contracts.streams import StreamReader, Transcript, events, has_type, unfinished

CAUSES = {"length": Cause.OUTPUT_LIMIT, "content_filter": Cause.DECLINED, "max_turns": Cause.TURN_LIMIT}


class Event(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    args: Any = None
    failed: bool = False
    stop: str = ""


class PluginClassStream(StreamReader):
    name = "plugin-name"

    def is_result(self, line: bytes) -> bool:
        return has_type(line, "result")

    def read(self, lines: Iterable[Line]) -> Transcript:
        transcript = Transcript(failure=unfinished())
        for event, at_ms in events(lines, Event, transcript):
            if event.type == "tool":
                # Under the model's own id for the call, by which the daemon joins it with what the gateway saw.
                span = Span(event.id, name=event.name, kind="TOOL", started_at=at_ms, ended_at=at_ms)
                span.tool_name, span.args = event.name, event.args
                span.keep_result(event.text)
                span.status = "error" if event.failed else "ok"
                transcript.spans.append(span)
            elif event.type == "result":
                transcript.completed, transcript.final_text = event.stop not in CAUSES, event.text
                transcript.add_text(event.text, calls_before=len(transcript.spans))
                transcript.failure = None if transcript.completed else Failure(CAUSES[event.stop])
        return transcript
