"""Saved streams, and traces as text."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ledgerd.errors import BadInput
from ledgerd.terminal import quoted
from ledgerd_contracts import Line, Span
from ledgerd_plugins.streams import claude, codex, spans
from ledgerd_plugins.streams.transcript import Transcript
from trialctl.output import table

MAX_FILE_BYTES = 256 * 2**20
ARGUMENT_CHARACTERS = 160
READERS = {"claude": claude.read, "codex": codex.read, "jsonl": spans.read}
_OPENINGS = {"claude": b'"subtype":"init"', "codex": b'"type":"thread.started"'}


def read_file(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read this file: {error.strerror}.", file=str(file)) from None
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"this file is larger than the limit of {MAX_FILE_BYTES >> 20} MB.", file=str(file))
    return data.removeprefix(b"\xef\xbb\xbf")


def cli_that_wrote(data: bytes) -> str | None:
    start = data[:100_000].replace(b'": "', b'":"')
    return next((name for name, opening in _OPENINGS.items() if opening in start), None)


def read_stream(file: Path, form: str) -> Transcript:
    return transcript_of(read_file(file), form, file)


def transcript_of(data: bytes, form: str, file: Path) -> Transcript:
    if cli_that_wrote(data) not in (None, form):
        raise BadInput(f"this is a stream of {cli_that_wrote(data)}. Give that as --format.", file=str(file))
    lines = [Line(line) for line in data.split(b"\n") if line.strip()]
    transcript = READERS[form](lines)
    if transcript.unreadable_lines == len(lines) > 1:
        raise BadInput(
            f"no line here is a {form} event. Check --format, and that it is UTF-8 JSONL.", file=str(file), line=1
        )
    return transcript


def summary_of(transcript: Transcript) -> dict[str, object]:
    calls = [
        {
            "id": span.span_id,
            "tool": span.tool_name,
            "args": None if span.args is msgspec.UNSET else span.args,
            "status": span.status,
        }
        for span in transcript.spans
        if span.tool_name
    ]
    return {"tool_calls": calls, **msgspec.structs.asdict(transcript)}


def describe_transcript(transcript: Transcript) -> str:
    lines = ["The agent finished its turn." if transcript.completed else "The agent did not finish its turn."]
    if transcript.failure:
        lines += [f"Failure: {transcript.failure.cause}", quoted(transcript.failure.detail)]
    if transcript.unreadable_lines:
        lines.append(f"Lines that could not be read: {transcript.unreadable_lines}")
    lines += describe_calls(transcript.spans)
    if transcript.final_text is not None:
        lines += ["Answer", quoted(transcript.final_text)]
    counts = msgspec.structs.asdict(transcript.usage) if transcript.usage else {}
    lines.append(f"Tokens: {', '.join(f'{number:,} {name}' for name, number in counts.items()) or 'not reported'}")
    return "\n".join(lines)


def describe_calls(trace: Sequence[Span]) -> list[str]:
    rows = [
        (
            "",
            span.tool_name,
            span.status or "-",
            "" if span.args is msgspec.UNSET else msgspec.json.encode(span.args).decode()[:ARGUMENT_CHARACTERS],
        )
        for span in trace
        if span.tool_name
    ]
    return ["Tool calls", table(("", "", "", ""), rows)] if rows else []
