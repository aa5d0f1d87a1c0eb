"""Claude Code's `--output-format stream-json`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from ledgerd_contracts import Cause, Failure, Line, Span
from ledgerd_contracts.scripted import text_in
from ledgerd_contracts.streams import StreamReader, Tokens, Transcript, events, has_type, unfinished

SYNTHETIC_MODEL = "<synthetic>"  # The CLI's own error messages, dressed as the assistant's.
_LIMITS = {"error_max_turns": Cause.TURN_LIMIT, "error_max_budget_usd": Cause.ATTEMPT_LIMIT}
_FRAGMENTS = {
    "output token maximum": Cause.OUTPUT_LIMIT,
    "prompt is too long": Cause.CONTEXT_LIMIT,
    "econnrefused": Cause.PROVIDER_UNREACHABLE,
    "connection lost": Cause.ANSWER_LOST,
    "connection dropped": Cause.ANSWER_LOST,
    "econnreset": Cause.ANSWER_LOST,
    "was lost": Cause.ANSWER_LOST,
    "not logged in": Cause.KEY_REJECTED,
    "overloaded": Cause.PROVIDER_CAPACITY,
}


class _Block(msgspec.Struct):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = msgspec.UNSET
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Message(msgspec.Struct):
    id: str = ""
    model: str = ""
    content: list[_Block] | str = []


class _ModelUsage(msgspec.Struct, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class _Event(msgspec.Struct):
    type: str
    subtype: str | None = None
    model: str | None = None
    message: _Message | str | None = None
    timestamp: datetime | None = None
    parent_tool_use_id: str | None = None
    aborted: bool = False
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []
    stop_reason: str | None = None
    api_error_status: int | None = None
    structured_output: Any = None
    model_usage: dict[str, _ModelUsage] | None = msgspec.field(default=None, name="modelUsage")


class ClaudeStream(StreamReader):
    name = "claude"
    opening = b'"subtype":"init"'

    def is_result(self, line: bytes) -> bool:
        return has_type(line, "result")

    def read(self, lines: Iterable[Line]) -> Transcript:
        reader = _Reader()
        for event, arrived_ms in events(lines, _Event, reader.transcript):
            reader.take(event, event.timestamp.timestamp() * 1000 if event.timestamp else arrived_ms)
        return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self.transcript = Transcript()
        self._spans: dict[str, Span] = {}
        self._calls = 0
        self._last_id, self._last_blocks, self._last_was_cut = "", list[_Block](), False
        self._asked_model, self._served_model = "", ""
        self._result: _Event | None = None

    def take(self, event: _Event, at_ms: float | None) -> None:
        message = event.message if isinstance(event.message, _Message) else _Message()
        blocks = message.content if isinstance(message.content, list) else []
        if event.type == "assistant" and message.model != SYNTHETIC_MODEL:
            self._assistant(event, message, blocks, at_ms)
        elif event.type == "user":
            for block in blocks:
                if block.type == "tool_result" and (span := self._spans.get(block.tool_use_id)):
                    span.ended_at, span.status = at_ms, "error" if block.is_error else "ok"
                    span.keep_result(text_in(block.content))
        elif event.type == "result":
            self._result = event
        elif event.subtype == "init":
            self._asked_model, self._result = event.model or "", None

    def _assistant(self, event: _Event, message: _Message, blocks: list[_Block], at_ms: float | None) -> None:
        parent = event.parent_tool_use_id
        if message.id not in self._spans:
            self._spans[message.id] = Span(message.id, parent, "llm", "LLM", None, at_ms, at_ms, model=message.model)
        for block in blocks:
            if block.type == "tool_use":
                self._calls += block.id not in self._spans
                self._spans[block.id] = Span(
                    block.id, parent, block.name, "TOOL", None, at_ms, None, block.name, block.input
                )
            elif block.type == "text" and parent is None:
                self.transcript.add_text(block.text, self._calls)
        if parent is None:
            # Each block of a response comes as an event of its own.
            self._last_blocks = [*(self._last_blocks if message.id == self._last_id else []), *blocks]
            self._last_id, self._last_was_cut, self._served_model = message.id, event.aborted, message.model

    def finish(self) -> Transcript:
        transcript, result = self.transcript, self._result
        transcript.spans = list(self._spans.values())
        transcript.completed = result is not None and not result.is_error
        transcript.failure = self._failure()
        lost = self._last_was_cut or (transcript.failure and transcript.failure.cause is Cause.ANSWER_LOST)
        kinds = {block.type for block in self._last_blocks}
        if "text" in kinds and "tool_use" not in kinds and not lost:
            transcript.final_text = "".join(block.text for block in self._last_blocks)
        elif result and transcript.completed and not kinds:
            transcript.final_text = result.result
        if result:
            transcript.structured_output = result.structured_output
        # Unlike `usage`, this includes subagents and the response that broke a limit.
        if result and result.model_usage is not None:
            models = result.model_usage.values()
            transcript.usage = Tokens(
                input_uncached=sum(each.input_tokens for each in models),
                cache_read=sum(each.cache_read_input_tokens for each in models),
                cache_write=sum(each.cache_creation_input_tokens for each in models),
                output=sum(each.output_tokens for each in models),
            )
        return transcript

    def _failure(self) -> Failure | None:
        result = self._result
        if result is None:
            return unfinished()
        if not result.is_error:
            asked, served = self._asked_model.partition("[")[0].removesuffix("-latest"), self._served_model
            differs = asked and served and not served.startswith(asked)
            return Failure(Cause.WRONG_MODEL, f"asked for {asked}, and {served} answered") if differs else None
        detail = result.result or "; ".join(result.errors)
        return Failure(_cause(result, detail.lower()), detail[:500])


def _cause(result: _Event, detail: str) -> Cause:
    status = result.api_error_status or 0
    if result.subtype in _LIMITS:
        return _LIMITS[result.subtype]
    if result.stop_reason == "refusal":
        return Cause.DECLINED
    if result.subtype == "error_max_structured_output_retries":
        return Cause.INVALID_ANSWER
    if status in (401, 403):
        return Cause.KEY_REJECTED
    if status == 429 or status >= 500:
        return Cause.PROVIDER_CAPACITY
    return next((cause for fragment, cause in _FRAGMENTS.items() if fragment in detail), Cause.PROVIDER_ERROR)
