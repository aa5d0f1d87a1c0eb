"""The one form that every host's trace takes. In JSON its fields are those that trace contracts read."""

from typing import Any

import msgspec

RESULT_CHARACTERS = 4000
# Set on a tool span whose `args` are only what the host's stream showed of them.
PARTIAL_ARGS = "ledgerd.partial_args"
# Set on a tool span that the model asked for, and that the host's stream does not show.
SEEN_ONLY_BY_GATEWAY = "ledgerd.gateway_only"
# The server of an MCP tool whose own name does not say it.
MCP_SERVER = "ledgerd.mcp_server"


class Span(msgspec.Struct, rename="camel", omit_defaults=True):
    span_id: str | None = None
    parent_span_id: str | None = None
    name: str | None = None
    kind: str | None = None  # AGENT, LLM, TOOL, and others that a program may report.
    status: str | None = None  # "ok" or "error".
    started_at: float | None = None  # Milliseconds since 1970.
    ended_at: float | None = None
    tool_name: str | None = None
    args: Any = msgspec.UNSET
    args_captured: bool | None = None
    output: str | None = None  # The start of a tool's result.
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    attributes: dict[str, Any] = {}
    cache_read_tokens: int | None = None  # Both are part of `input_tokens`.
    cache_write_tokens: int | None = None
    output_end: str | None = None  # Where `output` is only the start: the result's end, for people to read,
    output_skipped: int | None = None  # and how many characters lie between the two.

    def keep_result(self, text: str, characters: int = RESULT_CHARACTERS) -> None:
        """Keeps so many of each end."""
        self.output, self.output_end = text[:characters], text[characters:][-characters:] or None
        self.output_skipped = max(0, len(text) - 2 * characters) or None
