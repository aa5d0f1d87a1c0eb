"""From an OTLP/JSON export to span dicts. Anything malformed is refused, since skipping it could hide a call."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ledgerd_plugins.trace_contracts.errors import DEPTH_MAX, TraceError
from ledgerd_plugins.trace_contracts.spans import is_error_status
from ledgerd_plugins.trace_contracts.values import is_number, type_name

_INTEGER = re.compile(r"-?[0-9]{1,20}")
_NANOSECONDS_PER_MS = 1_000_000
# Older exporters write the second.
_SCOPE_KEYS = ("scopeSpans", "instrumentationLibrarySpans")
_TIME_KEYS = {"startTimeUnixNano": "startedAt", "endTimeUnixNano": "endedAt"}

Object = Mapping[str, object]


def spans_from_otlp(document: Object) -> list[dict[str, Any]]:
    """Every span of the export, in order. Raises TraceError."""
    if not isinstance(document, Mapping) or document.get("resourceSpans") is None:
        raise TraceError("not an OTLP/JSON trace export: it has no resourceSpans")
    return [
        _span(span, span_path)
        for resource, resource_path in _objects(document, "resourceSpans", "")
        for scope_key in _SCOPE_KEYS
        for scope, scope_path in _objects(resource, scope_key, resource_path)
        for span, span_path in _objects(scope, "spans", scope_path)
    ]


def _span(source: Object, path: str) -> dict[str, Any]:
    # OTLP's own `kind` (client, server, ...) is left out: it says nothing about tools or models.
    span: dict[str, Any] = {
        key: _string(source[key], f"{path}.{key}")
        for key in ("traceId", "spanId", "parentSpanId", "name")
        if source.get(key) not in (None, "")
    }
    for key, field in _TIME_KEYS.items():
        # Zero is protobuf's "not set". Taken as a time, it would come before everything.
        if source.get(key) is not None and (nanoseconds := _integer(source[key], f"{path}.{key}")):
            whole_ms, rest = divmod(nanoseconds, _NANOSECONDS_PER_MS)
            span[field] = nanoseconds / _NANOSECONDS_PER_MS if rest else whole_ms
    if source.get("status") is not None:
        code = _object(source["status"], f"{path}.status").get("code")
        if is_error_status(source["status"]):
            span["status"] = "error"
        elif code in (1, "1", "STATUS_CODE_OK"):
            span["status"] = "ok"
    span["attributes"] = _pairs(source, "attributes", path, depth=0)
    return span


def _pairs(parent: Object, key: str, path: str, depth: int) -> dict[str, object]:
    return {
        _string(pair.get("key"), f"{pair_path}.key"): _value(pair.get("value"), f"{pair_path}.value", depth)
        for pair, pair_path in _objects(parent, key, path)
    }


def _value(typed: object, path: str, depth: int) -> object:
    if depth > DEPTH_MAX:
        raise TraceError(f"an attribute nests at most {DEPTH_MAX} levels deep", path)
    present = [] if typed is None else [item for item in _object(typed, path).items() if item[1] is not None]
    if not present:
        return None
    tag, value = present[0]
    path = f"{path}.{tag}"
    match tag:
        case "stringValue" | "bytesValue":
            return _string(value, path)
        case "boolValue" if isinstance(value, bool):
            return value
        case "intValue":
            return _integer(value, path)
        case "doubleValue":
            return _double(value, path)
        case "arrayValue":
            return [_value(item, place, depth + 1) for item, place in _objects(_object(value, path), "values", path)]
        case "kvlistValue":
            return _pairs(_object(value, path), "values", path, depth + 1)
    raise TraceError("not an OTLP attribute value", path)


def _objects(parent: Object, key: str, path: str) -> Iterator[tuple[Object, str]]:
    items, path = parent.get(key), f"{path}.{key}".removeprefix(".")
    if items is None:
        return
    if not isinstance(items, list | tuple):
        raise TraceError(f"expected a list, got {type_name(items)}", path)
    for index, item in enumerate(items):
        place = f"{path}[{index}]"
        yield _object(item, place), place


def _object(value: object, path: str) -> Object:
    if not isinstance(value, Mapping):
        raise TraceError(f"expected an object, got {type_name(value)}", path)
    return value


def _string(value: object, path: str) -> str:
    if not isinstance(value, str):
        raise TraceError(f"expected a string, got {type_name(value)}", path)
    return value


def _integer(value: object, path: str) -> int:
    if isinstance(value, str) and _INTEGER.fullmatch(value):
        return int(value)
    if is_number(value) and value == int(value):
        return int(value)
    raise TraceError("expected a whole number", path)


def _double(value: object, path: str) -> float:
    if isinstance(value, str | float) or is_number(value):
        with contextlib.suppress(ValueError):
            return float(value)
    raise TraceError("expected a number", path)
