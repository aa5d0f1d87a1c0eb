"""The lines of `opencode run --format json`, with the fields that a trial needs."""

from typing import Any

import msgspec


class Times(msgspec.Struct):
    start: float | None = None
    end: float | None = None


class ToolState(msgspec.Struct):
    status: str = ""
    input: Any = msgspec.UNSET
    output: str = ""
    error: str = ""
    metadata: dict[str, Any] = {}
    time: Times = msgspec.field(default_factory=Times)


class Part(msgspec.Struct):
    text: str = ""
    reason: str = ""  # Why a step finished.
    tool: str = ""
    call_id: str | None = msgspec.field(name="callID", default=None)
    state: ToolState = msgspec.field(default_factory=ToolState)


class ErrorData(msgspec.Struct, rename="camel"):
    message: str = ""
    status_code: int | None = None


class Error(msgspec.Struct):
    name: str = ""
    data: ErrorData = msgspec.field(default_factory=ErrorData)


class Event(msgspec.Struct):
    type: str
    part: Part = msgspec.field(default_factory=Part)
    error: Error | None = None


def parse(line: bytes) -> Event:
    """Raises ValueError for a line that is no event."""
    return msgspec.json.decode(line, type=Event)
