"""Codex's `exec --json`. It leaves out blocked calls and all that subagents do."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

import msgspec

from ledgerd_contracts import Cause, Failure, Line, Span
from ledgerd_contracts.spans import MCP_SERVER, PARTIAL_ARGS
from ledgerd_contracts.streams import StreamReader, Tokens, Transcript, events, has_type, unfinished

# Codex has no error codes, only these words.
_CAUSES = {
    r"context window": Cause.CONTEXT_LIMIT,
    r"max_output_tokens": Cause.OUTPUT_LIMIT,
    r"content_filter": Cause.DECLINED,
    r"status:? 40[13]|missing environment variable": Cause.KEY_REJECTED,
    r"status:? (429|5\d\d)|rate limit|usage limit|high demand|at capacity|overloaded": Cause.PROVIDER_CAPACITY,
    r"connection failed": Cause.PROVIDER_UNREACHABLE,
    r"stream disconnected": Cause.ANSWER_LOST,
}
_NOT_TOOLS = ("agent_message", "reasoning", "error")
_TOOL_NAMES = {"wait": "wait_agent", "todo_list": "update_plan"}  # As the model knows them.
LONGEST_UNWRAPPED_COMMAND = 100_000  # shlex takes quadratic time.


class _Item(msgspec.Struct):
    type: str
    id: str = ""
    text: str = ""
    message: str = ""
    command: str = ""
    aggregated_output: str | None = None
    exit_code: int | None = None
    status: str | None = None
    changes: list[dict[str, Any]] = []
    tool: str = ""
    server: str = ""
    arguments: Any = msgspec.UNSET


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0


class _Error(msgspec.Struct):
    message: str = ""


class _Event(msgspec.Struct):
    type: str
    item: _Item | None = None
    usage: _Usage | None = None
    error: _Error | None = None


class CodexStream(StreamReader):
    name = "codex"
    opening = b'"type":"thread.started"'
    omissions = "Codex's stream omits blocked calls and subagents, and its model calls count as one."

    def is_result(self, line: bytes) -> bool:
        return has_type(line, "turn.completed", "turn.failed")

    def read(self, lines: Iterable[Line]) -> Transcript:
        transcript = Transcript(failure=unfinished())
        spans: dict[str, Span] = {}
        rerouted = None
        for position, (event, arrived_ms) in enumerate(events(lines, _Event, transcript)):
            # A saved stream has no times. Positions keep its order, and the fraction does so within a millisecond.
            at_ms = position if arrived_ms is None else arrived_ms + position / 1e6 % 1
            item, is_done = event.item, event.type == "item.completed"
            if item and item.type not in _NOT_TOOLS:
                if item.id not in spans:
                    spans[item.id], transcript.final_text = _span(item, at_ms), None
                if is_done:
                    _finish(spans[item.id], item, at_ms)
            elif item and item.type == "agent_message" and is_done:
                transcript.add_text(item.text, len(spans))
                transcript.final_text = item.text
            elif item and item.message.startswith("model rerouted"):
                rerouted = Failure(Cause.WRONG_MODEL, item.message[:500])
            elif event.type == "turn.completed":
                transcript.completed, transcript.failure, transcript.usage = True, rerouted, _tokens(event.usage)
            elif event.type == "turn.failed":
                transcript.completed, transcript.failure = False, _failure(event.error.message if event.error else "")
        transcript.spans = list(spans.values())
        return transcript


def _span(item: _Item, at_ms: float) -> Span:
    args: Any
    if item.type == "command_execution":
        name, args = "exec_command", {"cmd": _unwrapped(item.command)}
    elif item.type == "file_change":
        name, args = "apply_patch", {"changes": item.changes}
    else:
        name, args = _TOOL_NAMES.get(item.tool or item.type, item.tool or item.type), item.arguments
    attributes: dict[str, Any] = {PARTIAL_ARGS: True, **({MCP_SERVER: item.server} if item.server else {})}
    return Span(item.id, None, name, "TOOL", None, at_ms, None, name, args, attributes=attributes)


def _finish(span: Span, item: _Item, at_ms: float) -> None:
    span.ended_at = at_ms
    span.status = "error" if item.exit_code or item.status in ("failed", "declined") else "ok"
    if item.aggregated_output is not None:
        span.keep_result(item.aggregated_output)


def _unwrapped(command: str) -> str:
    try:
        words = shlex.split(command) if len(command) <= LONGEST_UNWRAPPED_COMMAND else []
    except ValueError:
        return command
    return words[2] if len(words) == 3 and words[0].endswith("sh") and words[1] in ("-lc", "-c") else command


def _tokens(usage: _Usage | None) -> Tokens | None:
    if usage is None:
        return None
    cached, written = usage.cached_input_tokens, usage.cache_write_input_tokens
    return Tokens(max(0, usage.input_tokens - cached - written), cached, written, usage.output_tokens)


def _failure(message: str) -> Failure:
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, message[:5000], re.IGNORECASE))
    return Failure(next(causes, Cause.PROVIDER_ERROR), message[:500])
