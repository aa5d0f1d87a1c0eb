"""The objects of a JSON array, or of a JSONL file."""

import json
import math
import re
from collections.abc import Iterator
from itertools import count

from ledgerd.study.texts import without_repeats
from ledgerd_contracts.syntax_hints import json_slip
from trialctl.study.cases.tables import Columns, Place

MAX_JSON_DEPTH = 64

_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)
_SPACE = re.compile(r"[ \t\n]*")


def json_rows(text: str, file: str, one_a_line: bool) -> Iterator[tuple[Place, Columns]]:
    """Tools write either form under either name, so a leading `[` decides."""
    start = _after_space(text, 0)
    if text.startswith("[", start):
        return _items(text, file, start + 1)
    return _lines(text, file) if one_a_line else _documents(text, file, start)


def _lines(text: str, file: str) -> Iterator[tuple[Place, Columns]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield Place(file, number), _checked(_DECODER.decode(line))
        except (ValueError, RecursionError) as error:
            message = _explained(error, "this line", "Each line must hold one whole JSON object.")
            raise Place(file, number).refusal(message) from None


def _items(text: str, file: str, at: int) -> Iterator[tuple[Place, Columns]]:
    """One at a time, since the decoder keeps no positions."""
    line, counted = 1, 0
    for number in count(1):
        at = _after_space(text, at)
        if number == 1 and text.startswith("]", at):
            break
        line, counted = line + text.count("\n", counted, at), at
        place = Place(file, line, f"item {number}")
        if text.startswith("]", at):
            raise Place(file, line).refusal("JSON allows no comma after the last item. Remove it.")
        row, at = _object_at(text, at, place)
        yield place, row
        if not text.startswith(",", at):
            break
        at += 1
    if text[at:].strip() != "]":
        message = "this is not valid JSON: a `,` belongs after each item, and one `]` at the very end."
        raise Place(file, text.count("\n", 0, at) + 1).refusal(message + json_slip(text, at))


def _documents(text: str, file: str, at: int) -> Iterator[tuple[Place, Columns]]:
    line, counted = 1, 0
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        row, at = _object_at(text, at, Place(file, line))
        yield Place(file, line), row


def _object_at(text: str, at: int, place: Place) -> tuple[Columns, int]:
    try:
        value, end = _DECODER.raw_decode(text, at)
        return _checked(value), _after_space(text, end)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError):
            place = place._replace(line=error.lineno)
        message = _explained(error, "this", "The file must be a JSON array with an object for each case.")
        raise place.refusal(message) from None


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _explained(error: Exception, subject: str, rule: str) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"{subject} is not valid ({error}). {rule}"
    return f"{subject} is not valid ({error.msg}, column {error.colno}).{json_slip(error.doc, error.pos) or f' {rule}'}"


def _checked(value: object) -> Columns:
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    _require_storable(value, MAX_JSON_DEPTH)
    return value


def object_in(text: str) -> Columns:
    """Raises ValueError."""
    try:
        return _checked(_DECODER.decode(text))
    except RecursionError as error:
        raise ValueError(str(error)) from None


def _require_storable(value: object, depth_left: int) -> None:
    if depth_left < 0:
        raise ValueError(f"it nests deeper than {MAX_JSON_DEPTH} levels")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _require_storable(item, depth_left - 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("NaN and infinity are not JSON numbers: write null")
    elif isinstance(value, str):
        value.encode()  # Refuses half of a surrogate pair.
