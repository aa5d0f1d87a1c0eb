"""Any file that holds a trace, as the spans that a contract reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ledgerd.errors import BadInput
from ledgerd.terminal import tell
from ledgerd_contracts import Evidence, Span
from ledgerd_contracts.files import WorkspaceChanges
from ledgerd_plugins.streams.transcript import Transcript
from ledgerd_plugins.trace_contracts import spans_from_otlp
from trialctl.traces import cli_that_wrote, read_file, transcript_of

FORMATS = ("claude", "codex", "otlp", "spans", "jsonl")


@dataclass(frozen=True)
class Trace:
    spans: list[dict[str, Any]]
    complete: bool = True
    run: dict[str, Any] | None = None
    changes: WorkspaceChanges | None = None


def read_trace(file: Path, form: str | None) -> Trace:
    if form not in (None, *FORMATS):
        raise BadInput(f"--format must be one of {', '.join(FORMATS)}.")
    if not (data := read_file(file)).strip():
        raise BadInput("this file is empty.", file=str(file))
    form = form or cli_that_wrote(data)
    if form in ("claude", "codex"):
        if form == "codex":
            tell("Note: Codex's stream omits blocked calls and subagents, and its model calls count as one.")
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
