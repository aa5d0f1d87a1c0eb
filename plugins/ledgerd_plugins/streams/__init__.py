"""The built-in readers for what agent CLIs print, a module each, and for what their calls did."""

from ledgerd_contracts import hookimpl
from ledgerd_contracts.activity import ActivityReader
from ledgerd_contracts.streams import StreamReader
from ledgerd_plugins.activity import UsualActivity
from ledgerd_plugins.streams.claude import ClaudeStream
from ledgerd_plugins.streams.codex import CodexStream
from ledgerd_plugins.streams.gemini import GeminiStream
from ledgerd_plugins.streams.spans import SpanStream


@hookimpl
def ledgerd_stream_readers() -> list[type[StreamReader]]:
    return [ClaudeStream, CodexStream, GeminiStream, SpanStream]


@hookimpl
def ledgerd_activity_readers() -> list[type[ActivityReader]]:
    return [UsualActivity]
