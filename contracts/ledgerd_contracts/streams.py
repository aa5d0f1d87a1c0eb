"""The interface of a stream reader: from what an agent CLI prints to one run, as far as the stream shows it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import msgspec

from ledgerd_contracts.codes import Cause
from ledgerd_contracts.evidence import Evidence, Failure, Truncation
from ledgerd_contracts.programs import Line, Output
from ledgerd_contracts.spans import RESULT_CHARACTERS as RESULT_CHARACTERS
from ledgerd_contracts.spans import Span

EventT = TypeVar("EventT")


class Tokens(msgspec.Struct):
    input_uncached: int
    cache_read: int
    cache_write: int
    output: int


class Transcript(msgspec.Struct):
    completed: bool = False  # The agent finished its turn.
    final_text: str | None = None
    structured_output: Any = None
    assistant_texts: list[str] = []
    usage: Tokens | None = None
    failure: Failure | None = None
    spans: list[Span] = []
    unreadable_lines: int = 0
    calls_before_texts: list[int] = []

    def add_text(self, text: str, calls_before: int) -> None:
        self.assistant_texts.append(text)
        self.calls_before_texts.append(calls_before)

    @property
    def has_ended(self) -> bool:
        return self.failure != unfinished()

    def evidence(self, output: Output) -> Evidence:
        failure = self.failure
        if output.exit_code and (failure is None or failure.cause is Cause.MALFORMED_OUTPUT):
            failure = exit_failure(output)
        answer = (
            self.final_text if self.structured_output is None else msgspec.json.encode(self.structured_output).decode()
        )
        lost = [Truncation("trace", f"{self.unreadable_lines} line(s) could not be read")] * bool(self.unreadable_lines)
        said, places = tuple(self.assistant_texts), tuple(self.calls_before_texts)
        return Evidence(answer or "", said, failure, tuple(self.spans), tuple(lost), calls_before_texts=places)


class StreamReader(ABC):
    name: ClassVar[str]  # What `trace show` and `contract check` take as --format.
    opening: ClassVar[bytes | None] = None  # Early in its streams as compact JSON, so that --format can be left out.
    omissions: ClassVar[str] = ""  # What its streams do not show, as a sentence for whoever checks a contract.

    @abstractmethod
    def read(self, lines: Iterable[Line]) -> Transcript:
        """Gives a Transcript whatever the lines hold."""

    def is_result(self, line: bytes) -> bool:
        """For a program's `is_last_line`."""
        return False


def exit_failure(output: Output) -> Failure:
    cause = Cause.NONZERO_EXIT if output.lines or output.exit_code not in (126, 127) else Cause.LAUNCH_FAILED
    return Failure(cause, f"exit code {output.exit_code}: {output.stderr.strip()[-500:]}")


def events(lines: Iterable[Line], kind: type[EventT], transcript: Transcript) -> Iterator[tuple[EventT, int | None]]:
    """Lines that are not such events are counted, and skipped."""
    decoder = msgspec.json.Decoder(kind)
    for line in lines:
        if line.data.strip():
            try:
                yield decoder.decode(line.data), line.at_ms
            except (ValueError, RecursionError):
                transcript.unreadable_lines += 1


def has_type(line: bytes, *types: str) -> bool:
    if not any(f'"{each}"'.encode() in line for each in types):
        return False
    try:
        return msgspec.json.decode(line, type=dict[str, Any]).get("type") in types
    except (ValueError, RecursionError):
        return False


def unfinished() -> Failure:
    return Failure(Cause.MALFORMED_OUTPUT, "the stream has no last line with a result or `final_text`")
