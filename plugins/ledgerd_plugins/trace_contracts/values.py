"""JSON values as the language sees them: booleans are not numbers, 1 is 1.0, and numbers are finite."""

import json
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import TypeGuard

JSON_TYPES = ("string", "number", "boolean", "object", "array", "null")


def is_number(value: object) -> TypeGuard[float]:
    # A comparison, because math.isfinite overflows on a huge integer.
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def type_name(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, str):
        return "string"
    if isinstance(value, int | float):
        return "number" if is_number(value) else "non-finite number"
    if isinstance(value, list | tuple):
        return "array"
    return "object" if isinstance(value, Mapping) else type(value).__name__


def equal(expected: object, actual: object) -> bool:
    """Recurses only as deep as `expected`, which the document's limits bound."""
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return len(expected) == len(actual) and all(
            key in actual and equal(item, actual[key]) for key, item in expected.items()
        )
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        return len(expected) == len(actual) and all(map(equal, expected, actual))
    return isinstance(expected, bool) == isinstance(actual, bool) and expected == actual


def read_integer(digits: str) -> float:
    """An integer literal of any length: int() refuses very long ones, which are infinite as numbers anyway."""
    return int(digits) if len(digits) <= sys.float_info.max_10_exp else float(digits)


def compact_json(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{compact_json(key)}:{compact_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(compact_json, value)) + "]"
    if isinstance(value, float):
        return _float_text(value)
    return json.dumps(value, ensure_ascii=False)


def _float_text(number: float) -> str:
    """The form of RFC 8785, so a label does not depend on how its number was spelt."""
    if number == 0:
        return "0"
    if 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number)), "f").removesuffix(".0")
    return repr(number).replace("e-0", "e-")
