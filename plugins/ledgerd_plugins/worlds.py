"""Tool worlds: what each tool call would show in one case, and which facts it is evidence for."""

import json
from typing import Any

import msgspec

from ledgerd_contracts import Case, SetupError
from ledgerd_plugins.grading import column, structured

COLUMN = "world"
NO_RESULT = "No result."


class Observation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tool: str
    result: Any
    args: dict[str, Any] = {}  # A call must agree with these, and may have more.
    shows: list[str] = []

    @property
    def text(self) -> str:
        return self.result if isinstance(self.result, str) else json.dumps(self.result, ensure_ascii=False)


def world_in(value: object) -> list[Observation]:
    """Raises SetupError."""
    if value is None:
        raise SetupError(f"this case has no `{COLUMN}`, which holds its tools' answers.")
    try:
        return msgspec.convert(structured(value, COLUMN), list[Observation])
    except msgspec.ValidationError as error:
        raise SetupError(f"this case's `{COLUMN}` is not a list of tool, args, result and shows: {error}.") from None


def facts_of(case: Case) -> dict[str, Any]:
    """Raises SetupError."""
    facts = structured(column(case, "expected"), "expected")
    if not isinstance(facts, dict) or not facts:
        raise SetupError('this case\'s `expected` must give each fact\'s true value, such as {"disk": "full"}.')
    return facts


def observe(world: list[Observation], tool: str | None, arguments: object) -> Observation | None:
    """The first that fits."""
    if not isinstance(arguments, dict):
        return None
    fitting = (each for each in world if each.tool == tool and each.args.keys() <= arguments.keys())
    return next(
        (each for each in fitting if all(same(arguments[name], value) for name, value in each.args.items())), None
    )


def same(given: object, wanted: object) -> bool:
    """Letter case, surrounding space and quoting a number make no difference."""
    return _plain(given) == _plain(wanted)


def _plain(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return (whole if isinstance(whole, str) else json.dumps(whole, sort_keys=True)).strip().casefold()
