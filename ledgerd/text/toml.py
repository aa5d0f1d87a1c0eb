"""Strict TOML: every key must be known, and every error names its line."""

import difflib
import math
import re
import tomllib
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec

from ledgerd.errors import BadInput, KeyPath
from ledgerd_contracts.syntax_hints import toml_slip

MAX_DEPTH = 64

StructT = TypeVar("StructT", bound=msgspec.Struct)
Seconds = Annotated[float, msgspec.Meta(gt=0, le=7 * 86_400)]


class _UnknownKey(BadInput):
    pass


def decode_text(data: bytes, file: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = 'this is not UTF-8 text. Save the file as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        raise BadInput(message, file=file, line=line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known word, or else lists them."""
    choices = sorted(known)
    if matches := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean `{matches[0]}`?"
    return f"Known: {', '.join(choices[:30]) or 'none'}."


@cache
def _fields(kind: type[msgspec.Struct]) -> Mapping[str, msgspec.structs.FieldInfo]:
    """Kept, since msgspec evaluates every annotation again each time, and a study has a table for each case."""
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def field_names(kind: type[msgspec.Struct]) -> list[str]:
    return list(_fields(kind))


def belongs_at_top(key: KeyPath) -> BadInput:
    """For a line added at the end of a file, which TOML counts as part of the last table."""
    return BadInput(f"`{key[-1]}` belongs at the top of the file, above the first [table].", key=key)


def convert_file(table: Mapping[str, object], kind: type[StructT]) -> StructT:
    try:
        return convert(table, kind)
    except _UnknownKey as error:
        if error.key[-1] in field_names(kind) and error.key[-1] not in table:
            raise belongs_at_top(error.key) from None
        raise


def convert(table: object, kind: type[StructT], path: KeyPath = (), also_known: Iterable[str] = ()) -> StructT:
    """Raises BadInput with the path of the first key at fault. `also_known` only widens the suggestions."""
    if not isinstance(table, Mapping):
        raise BadInput(f"`{'.'.join(path)}` must be a table.", key=path)
    fields = _fields(kind)
    for key in table:
        if key not in fields:
            hint = nearest(key, [*fields, *also_known])
            raise _UnknownKey(f"unknown key `{'.'.join((*path, key))}`. {hint}", key=(*path, key))
    values = {}
    for key, field in fields.items():
        if key in table:
            values[field.name] = _convert_value(table[key], field.type, (*path, key))
        elif field.required:
            raise BadInput(f"`{'.'.join((*path, key))}` is missing.", key=path)
    try:
        return kind(**values)
    except ValueError as error:  # Its keys are each valid, and do not go together.
        raise BadInput(f"`{'.'.join(path)}` is not valid: {error}.", key=(*path, *list(table)[:1])) from None


def _convert_value(value: Any, kind: Any, path: KeyPath) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType and len(arguments) == 2 and arguments[1] is type(None):
        return _convert_value(value, arguments[0], path) if value is not None else None
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return convert(value, kind, path)
    if origin is dict and isinstance(value, Mapping):
        return {key: _convert_value(item, arguments[1], (*path, key)) for key, item in value.items()}
    if origin is list and isinstance(value, list):
        return [_convert_value(item, arguments[0], path) for item in value]
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        hint = " Put quotes around a key that has a dot in it." * (kind is str and isinstance(value, Mapping))
        if isinstance(value, str) and re.match(r"Expected `(int|float|bool)", str(error)):
            hint = " Write it without quotes."
            if path[-1].endswith("_mb") and not value.isdigit():
                hint = " Write a number of megabytes, such as 2048."
        if isinstance(value, int | float) and value > 1 and re.match(r"Expected `float` <=? (1\.0|0\.)", str(error)):
            hint = " It is a fraction: 0.1 means ten points, or ten percent."
        raise BadInput(f"`{'.'.join(path)}` is not valid: {_expectation(kind, error)}.{hint}", key=path) from None


def _expectation(kind: Any, error: msgspec.ValidationError) -> str:
    match msgspec.inspect.type_info(kind):
        case msgspec.inspect.EnumType(cls=choices):
            return "it must be one of " + ", ".join(f'"{each.value}"' for each in choices)
        case msgspec.inspect.UnionType(types=(msgspec.inspect.Metadata(extra={"expected": expected}), _)):
            return f"it must be {expected}"
        case msgspec.inspect.LiteralType(values=values):
            return "it must be one of " + ", ".join(f'"{each}"' for each in values)
    return str(error).replace("Expected", "expected").replace(" | null", "").replace("`object`", "a table")


class TomlFile:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._text = text
        try:
            self.table = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            at = re.search(r" \(at line (\d+), column \d+\)", str(error))
            cause = str(error).removesuffix(at[0]) if at else str(error)
            line = int(at[1]) if at else text.count("\n") or 1
            raise BadInput(f"this is not valid TOML: {cause}.{toml_slip(text, error)}", file=name, line=line) from None
        with self.locating_errors():
            _require_plain(self.table, ())

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Gives a file and line to errors that know only their key."""
        try:
            yield
        except BadInput as error:
            if error.file is None and error.case is None:
                error.file, error.line = self.name, self._line_of(error.key)
            raise

    def _line_of(self, wanted: KeyPath) -> int | None:
        """The line that sets the key, or else the one that comes closest. tomllib keeps no positions."""
        best_line, best_depth = None, 0
        table: KeyPath = ()
        for number, line in enumerate(self._text.split("\n"), 1):
            if header := re.match(r"\s*\[+([^\[\]=]+)\]+\s*(#|$)", line):
                path = table = _key_path(header[1])
            elif assignment := re.match(r"""\s*((?:[\w.\- ]|"[^"]*"|'[^']*')+)=""", line):
                path = table + _key_path(assignment[1])
            else:
                continue
            depth = min(len(path), len(wanted))
            if path[:depth] == wanted[:depth] and depth > best_depth:
                best_line, best_depth = number, depth
        return best_line


def _require_plain(value: object, path: KeyPath, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise BadInput(f"`{'.'.join(path[:3])}` nests deeper than {MAX_DEPTH} levels.", key=path)
    if isinstance(value, dict):
        for key, item in value.items():
            _require_plain(item, (*path, key), depth + 1)
    elif isinstance(value, list):
        for item in value:
            _require_plain(item, path, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"`{'.'.join(path)}` must be a finite number.", key=path)


def _key_path(dotted: str) -> KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(r""""[^"]*"|'[^']*'|[\w-]+""", dotted))
