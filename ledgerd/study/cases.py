"""Cases from CSV, TSV or JSONL."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from ledgerd.errors import BadInput
from ledgerd.study import tables
from ledgerd.study.template import column_name
from ledgerd.toml import nearest
from ledgerd_contracts import Case

MAX_ID_CHARACTERS = 200
MAX_JSON_DEPTH = 64
_USUAL_COLUMNS = ("id", "prompt", "expected")

Columns = dict[str, Any]


@dataclass
class CaseFile:
    cases: list[Case] = field(default_factory=list)
    places: list[tuple[str, int | None]] = field(default_factory=list)  # Each case's file and line.
    notes: list[str] = field(default_factory=list)
    judge_only: list[Path] = field(default_factory=list)


def read_cases(text: str, file: str, shown: Collection[str]) -> CaseFile:
    """`shown` names the columns that prompts are made from."""
    found = CaseFile()
    rows: Iterable[tuple[int, Columns]]
    match PurePath(file).suffix.lower():
        case ".csv" | ".tsv":
            header = tables.find_header(text, file, shown, _USUAL_COLUMNS, column_name)
            rows = (row[:2] for row in tables.read_rows(text, file, header, column_name))
            if any(line.strip(header.separator + ' "') for line in text.split("\n", header.line)[: header.line - 1]):
                found.notes.append(f"{file}: the header is on line {header.line}; the lines above it are skipped.")
        case ".jsonl" | ".ndjson":
            rows = _json_rows(text, file)
        case _:
            raise BadInput(
                "`cases` must name a .csv, .tsv or .jsonl file, or a folder of case folders.", key=("cases",)
            )
    first_lines: dict[str, int] = {}
    for line, columns in rows:
        try:
            case = case_of(columns, len(found.cases) + 1, shown)
        except ValueError as error:
            raise BadInput(str(error), file=file, line=line) from None
        if first_lines.setdefault(case.id, line) != line:
            message = f"duplicate id `{case.id}`: line {first_lines[case.id]} has it too. Give each case its own."
            raise BadInput(message, file=file, line=line)
        found.cases.append(case)
        found.places.append((file, line))
    if not found.cases:
        raise BadInput("this file has no cases. Add one row for each.", file=file, line=1)
    return found


def case_of(columns: Columns, number: int, shown: Collection[str]) -> Case:
    for name in shown:
        if columns.get(name) is None:
            hint = "It is null." if name in columns else nearest(name, columns)
            raise ValueError(f"this case has no `{name}`. {hint}")
    if all(isinstance(columns[name], str) and not columns[name].strip() for name in shown):
        raise ValueError(f"this case's `{next(iter(shown))}` is empty. Fill it in or remove the row.")
    if not isinstance(columns.get("prompt", ""), str):
        raise ValueError("this case's `prompt` must be text.")
    written = columns.pop("id", number)
    case_id = str(written).strip()
    if type(written) not in (str, int) or not 0 < len(case_id) <= MAX_ID_CHARACTERS or not case_id.isprintable():
        raise ValueError(f"this case needs an `id` of 1 to {MAX_ID_CHARACTERS} printable characters.")
    # Spaces around a cell are invisible in a spreadsheet, and must not make another plan.
    trimmed = {name: value.strip(" \t\xa0") if isinstance(value, str) else value for name, value in columns.items()}
    return Case(case_id, trimmed | ({"id": case_id} if "id" in shown else {}))


def _json_rows(text: str, file: str) -> Iterator[tuple[int, Columns]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line, object_pairs_hook=without_repeats)
            if not isinstance(row, dict):
                raise ValueError("it is not an object")
            _require_storable(row, MAX_JSON_DEPTH)
            yield number, without_repeats([(column_name(name), value) for name, value in row.items()])
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            message = f"this line is not valid ({cause}). Each line must hold one whole JSON object."
            raise BadInput(message, file=file, line=number) from None


def without_repeats(pairs: list[tuple[str, Any]]) -> Columns:
    columns: Columns = {}
    for name, value in pairs:
        if name in columns:
            raise ValueError(f"it has a duplicate key: two are both read as `{name}`")
        columns[name] = value
    return columns


def _require_storable(value: object, depth_left: int) -> None:
    if depth_left < 0:
        raise ValueError(f"it nests deeper than {MAX_JSON_DEPTH} levels")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _require_storable(item, depth_left - 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("NaN and infinity are not JSON numbers")
    elif isinstance(value, str):
        value.encode()  # Refuses half of a surrogate pair.
