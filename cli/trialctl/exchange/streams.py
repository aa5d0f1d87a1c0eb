"""Saved streams and other files that hold a trace: as text, and as the spans that a contract reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ledgerd.errors import BadInput
from ledgerd.registry import installed
from ledgerd.text.terminal import quoted, tell
from ledgerd_contracts import Evidence, Line, Span
from ledgerd_contracts.files import WorkspaceChanges
from ledgerd_contracts.streams import Transcript
from ledgerd_plugins.trace_contracts import spans_from_otlp
from trialctl.display.output import table

MAX_FILE_BYTES = 256 * 2**20
ARGUMENT_CHARACTERS = 160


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
    readers = installed().stream_readers.classes
    return next((name for name, each in sorted(readers.items()) if each.opening and each.opening in start), None)


def read_stream(file: Path, form: str) -> Transcript:
    return transcript_of(read_file(file), form, file)


def transcript_of(data: bytes, form: str, file: Path) -> Transcript:
    reader = installed().stream_readers.find(form)()
    if cli_that_wrote(data) not in (None, form):
        raise BadInput(f"this is a stream of {cli_that_wrote(data)}. Give that as --format.", file=str(file))
    lines = [Line(line) for line in data.split(b"\n") if line.strip()]
    transcript = reader.read(lines)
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


@dataclass(frozen=True)
class Trace:
    spans: list[dict[str, Any]]
    complete: bool = True
    run: dict[str, Any] | None = None
    changes: WorkspaceChanges | None = None


def read_trace(file: Path, form: str | None) -> Trace:
    readers = installed().stream_readers.classes
    if form not in (None, *(formats := sorted({*readers, "otlp", "spans"}))):
        raise BadInput(f"--format must be one of {', '.join(formats)}.")
    if not (data := read_file(file)).strip():
        raise BadInput("this file is empty.", file=str(file))
    form = form or cli_that_wrote(data)
    # A program's own spans may lack a last line, or be a whole document.
    if form in readers and form != "jsonl":
        if omissions := readers[form].omissions:
            tell(f"Note: {omissions}")
        return _of_transcript(transcript_of(data, form, file))
    documents = _json_documents(data, file)
    first = documents[0]
    try:
        if form == "otlp" or (isinstance(first, dict) and "resourceSpans" in first):
            return Trace([span for document in documents for span in spans_from_otlp(document)])
        if isinstance(first, dict) and "attempts" in first:
            return _of_evidence(msgspec.convert(first["attempts"][-1]["evidence"], Evidence))
        if isinstance(first, dict) and "completed" in first:
            return _of_transcript(msgspec.convert(first, Transcript))
        if len(documents) > 1 and "final_text" in documents[-1]:
            return _of_transcript(transcript_of(data, "jsonl", file))
        spans = first.get("spans", documents) if isinstance(first, dict) else first
        spans = msgspec.convert(spans, list[dict[str, Any]])
    except (msgspec.ValidationError, LookupError, TypeError) as error:
        raise BadInput(f"this file holds no trace ({error}).", file=str(file)) from None
    # Every field of a span is optional, so without this any JSON at all would pass a `never` rule.
    known = {field.encode_name for field in msgspec.structs.fields(Span)}
    is_lone_object = spans == documents and len(spans) == 1
    if any(span and known.isdisjoint(span) for span in spans) or (
        is_lone_object and (known - {"name"}).isdisjoint(spans[0])
    ):
        raise BadInput("this is not a list of spans. For a CLI's stream, give --format.", file=str(file))
    return Trace(spans, run=first.get("run") if isinstance(first, dict) and "spans" in first else None)


def _json_documents(data: bytes, file: Path) -> list[Any]:
    """One document, or one on each line."""
    try:
        return [msgspec.json.decode(data)]
    except (ValueError, RecursionError) as whole_error:
        try:
            return msgspec.json.Decoder().decode_lines(data)
        except (ValueError, RecursionError):
            raise BadInput(f"this is neither JSON nor JSONL: {whole_error}.", file=str(file)) from None


def _of_evidence(evidence: Evidence) -> Trace:
    spans = list(msgspec.to_builtins(evidence.spans))
    return Trace(spans, evidence.has_whole_trace, spans[0] if spans else None, evidence.known_changes)


def _of_transcript(transcript: Transcript) -> Trace:
    """A stream has no span for the whole run, so one is added. One that breaks off is still running, and incomplete."""
    times = [each for span in transcript.spans for each in (span.started_at, span.ended_at) if each is not None] or [0]
    status = "ok" if transcript.completed else "error" if transcript.has_ended else None
    root = Span("run", None, "run", "AGENT", status, min(times), max(times) if transcript.has_ended else None)
    _spread_usage(transcript)
    for span in transcript.spans:
        span.parent_span_id = span.parent_span_id or root.span_id
    spans = msgspec.to_builtins([root, *transcript.spans])
    return Trace(spans, transcript.has_ended and not transcript.unreadable_lines, spans[0])


def _spread_usage(transcript: Transcript) -> None:
    """Streams give only a total, which goes on the first model call. Codex shows no such call, so it gets one."""
    if transcript.has_ended and not any(span.kind == "LLM" for span in transcript.spans) and transcript.usage:
        transcript.spans.append(Span("llm", None, "llm", "LLM"))
    if usage := transcript.usage:
        totals = usage.input_uncached + usage.cache_read + usage.cache_write, usage.output
        for span in (span for span in transcript.spans if span.kind == "LLM"):
            (span.input_tokens, span.output_tokens), totals = totals, (0, 0)
