"""Keeps a bounded part of a program's output, however much it prints."""

from collections import deque
from collections.abc import Callable

from ledgerd.log.ledger import now_ms
from ledgerd_contracts import Line, Truncation

MAX_LINE_BYTES = 4 * 2**20
KEPT_OF_A_LONG_LINE = 64 * 2**10
HEAD_BYTES = 8 * 2**20
TAIL_BYTES = MAX_LINE_BYTES + 2**20  # The last lines hold the result.
FLOOD_BYTES = 128 * 2**20
LINE_OVERHEAD_BYTES = 200  # What a line costs in memory beyond its text.
STDERR_BYTES = 64 * 2**10


class Stdout:
    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self._on_line = on_line
        self._head: list[Line] = []
        self._tail: deque[Line] = deque()
        self._partial = bytearray()
        self._partial_is_cut = False
        self._read = self._kept = self._tail_bytes = self._lines_cut = self._lines_dropped = 0

    @property
    def is_flooded(self) -> bool:
        return self._read > FLOOD_BYTES

    def feed(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        self._read += len(chunk) + LINE_OVERHEAD_BYTES * len(ended)
        at_ms = now_ms()
        for piece in ended:
            self._extend(piece)
            self._end_line(at_ms)
        self._extend(rest)

    def finish(self) -> tuple[list[Line], list[Truncation]]:
        if self._partial:
            self._end_line(now_ms())
        details = {
            f"{self._lines_cut} line(s) over {MAX_LINE_BYTES >> 20} MB were cut short": self._lines_cut,
            f"{self._lines_dropped} line(s) were dropped from the middle": self._lines_dropped,
            f"reading stopped at {FLOOD_BYTES >> 20} MB": self.is_flooded,
        }
        return [*self._head, *self._tail], [Truncation("stdout", text) for text, applies in details.items() if applies]

    def _extend(self, piece: bytes) -> None:
        if not self._partial_is_cut:
            self._partial += piece
            if len(self._partial) > MAX_LINE_BYTES:
                del self._partial[KEPT_OF_A_LONG_LINE:]
                self._partial_is_cut = True

    def _end_line(self, at_ms: int) -> None:
        line = Line(bytes(self._partial), at_ms)
        self._lines_cut += self._partial_is_cut
        self._partial, self._partial_is_cut = bytearray(), False
        self._on_line(line.data)
        self._kept += _cost(line)
        if self._kept <= HEAD_BYTES:
            self._head.append(line)
            return
        self._tail.append(line)
        self._tail_bytes += _cost(line)
        while self._tail_bytes > TAIL_BYTES:
            self._tail_bytes -= _cost(self._tail.popleft())
            self._lines_dropped += 1


class Stderr:
    """Keeps the end, where the reason for a failure is."""

    def __init__(self) -> None:
        self._kept = b""
        self._read = 0

    @property
    def is_flooded(self) -> bool:
        return self._read > FLOOD_BYTES

    def feed(self, chunk: bytes) -> None:
        self._read += len(chunk)
        self._kept = (self._kept + chunk)[-STDERR_BYTES:]

    def finish(self) -> tuple[str, list[Truncation]]:
        cut = Truncation("stderr", f"only the last {STDERR_BYTES >> 10} KB were kept")
        return self._kept.decode(errors="replace"), [cut] if self._read > STDERR_BYTES else []


def _cost(line: Line) -> int:
    return len(line.data) + LINE_OVERHEAD_BYTES
