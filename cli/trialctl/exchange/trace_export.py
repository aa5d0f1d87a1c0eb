"""Fetches a plan's traces, and writes them whole or not at all."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ledgerd.errors import BadInput
from ledgerd.files import replacing, replacing_folder, require_same_kind
from ledgerd.home import require_replaceable
from ledgerd.text.terminal import inert_json
from ledgerd_contracts.views import Status
from trialctl.daemon.client import Client
from trialctl.display import output
from trialctl.exchange import atif, otlp
from trialctl.exchange.traces import Trace, trace_of


class Traces:
    """Counts as it goes, since a plan is never held in memory."""

    def __init__(self, client: Client, status: Status, unit: str | None) -> None:
        self._client, self._status, self._unit = client, status, unit
        self.given = self.lacking = 0

    def __iter__(self) -> Iterator[Trace]:
        plan, numbers = self._status.plan, range(self._status.design.units)
        if self._unit is not None:
            number = self._client.unit(plan, self._unit).summary.number
            numbers = range(number, number + 1)
        for record in self._client.records(plan, numbers):
            if trace := trace_of(self._status, record):
                self.given += 1
                yield trace
            else:
                self.lacking += 1
        if not self.given:
            subject = "This plan has no trace" if self._unit is None else f"`{self._unit}` has no trace"
            raise BadInput(f"{subject}: it has not run, was lost, or is redacted. See which with: trialctl show")


def write_document(traces: Traces, file: Path | None, as_atif: bool) -> None:
    rest = iter(traces)
    first = next(rest)  # Any refusal comes before the first byte.
    pieces: Iterable[str] = [_trajectory(first)] if as_atif else map(inert_json, otlp.document(chain([first], rest)))
    if file is None:
        for piece in pieces:
            output.write(piece, None)
        return
    require_replaceable(file)
    require_same_kind(file, "trace", _is_trace)
    with replacing(file) as draft, draft.open("w", encoding="utf-8") as opened:
        opened.writelines(pieces)


def _is_trace(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return re.match(rb'\s*\{\s*"(resourceSpans|schema_version)"', opened.read(100)) is not None
    return False


def write_trajectories(traces: Traces, folder: Path) -> None:
    with replacing_folder(folder) as draft:
        for trace in traces:
            unit = trace.unit
            # A case's id is any text. The number keeps names apart where that has been cut or cleaned.
            label = re.sub(r"[^A-Za-z0-9_+-]+", "_", f"{unit.case[:80]}-{unit.arm}-{unit.repetition}")
            (draft / f"{unit.detail.summary.number:06}-{label}.json").write_bytes(_trajectory(trace).encode())


def _trajectory(trace: Trace) -> str:
    return output.as_json(atif.trajectory(trace)) + "\n"
