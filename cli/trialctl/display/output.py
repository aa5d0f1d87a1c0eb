"""Results, on stdout. Nothing printed here is ever read as markup or as a terminal code."""

import os
import sys
import webbrowser
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

import msgspec

from ledgerd.errors import BadInput
from ledgerd.home import require_replaceable
from ledgerd.text.figures import count
from ledgerd.text.terminal import inert, inert_json, tell
from ledgerd_contracts.views import Link

ResultT = TypeVar("ResultT")


def as_json(value: object) -> str:
    return inert_json(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_json(value: object) -> None:
    write(as_json(value) + "\n", None)


def write(text: str, file: Path | None) -> None:
    """As UTF-8 whatever the locale, since other programs read it."""
    if file is None:
        write_bytes([text.encode()])
        return
    write_file(text, file)
    say(str(file.absolute()))


def write_bytes(parts: Iterable[bytes]) -> None:
    with _reader_may_leave():
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()


@contextmanager
def _reader_may_leave() -> Iterator[None]:
    """As `head` does. That must not change the exit code, which says whether a check passed."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_file(text: str | bytes, file: Path) -> None:
    require_replaceable(file)
    try:
        file.write_bytes(text.encode() if isinstance(text, str) else text)
    except OSError as error:
        raise BadInput(f"cannot write this file: {error.strerror}.", file=str(file)) from None


def result(as_json: bool, value: ResultT, describe: Callable[[ResultT], str]) -> None:
    if as_json:
        print_json(value)
    else:
        say(describe(value))


def say(*lines: str) -> None:
    with _reader_may_leave():
        print(inert("\n".join(lines)), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """One line a row however wide, so that it can be searched and cut in a pipe."""
    from rich.cells import cell_len  # Its Table takes a millisecond a row.

    cells = [[inert(" ".join(str(cell).split())) for cell in row] for row in (*[header] * any(header), *rows)]
    widths = [max(map(cell_len, column)) for column in zip_longest(*cells, fillvalue="")]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)) for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def offer(link: Link, browser: bool, json: bool) -> None:
    result(json, link, lambda _: link.url)
    lasts = count(link.valid_s // 3600, "hour") if link.valid_s >= 3600 else f"{link.valid_s // 60} minutes"
    tell(f"The link works once, within {lasts}.")
    if link.certificate_sha256:
        tell(f"A browser will warn of the daemon's own certificate. Its SHA-256 must be {link.certificate_sha256}.")
    if browser and not json and sys.stdout.isatty():
        webbrowser.open(link.url)
