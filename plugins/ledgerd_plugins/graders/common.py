"""What the built-in graders share: reading a case's columns and an answer's JSON, and wording a grade."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from ledgerd_contracts import Case, Evidence, Grade, Outcome, SetupError
from ledgerd_plugins.answer_schemas import strict_json

PROBLEMS_SHOWN = 10
DID_NOTHING = Grade(Outcome.FAIL, "The agent said and did nothing.")
_FENCED = re.compile(r"```[a-zA-Z]*[ \t]*\n(.*)\n\s*```", re.S)


def verdict(problems: Iterable[str], passed: str, scores: dict[str, float] | None = None) -> Grade:
    found = list(problems)
    more = [f"And {len(found) - PROBLEMS_SHOWN} more."] * (len(found) > PROBLEMS_SHOWN)
    return Grade(
        Outcome.FAIL if found else Outcome.PASS, "\n".join(found[:PROBLEMS_SHOWN] + more) or passed, scores or {}
    )


def column_name(written: str) -> str:
    name = " ".join(written.split()).lower()
    return {"target": "expected", "input": "prompt"}.get(name, name)


def column(case: Case, written: str) -> Any:
    """Raises SetupError."""
    name = column_name(written)
    value = case.id if name == "id" else case.columns.get(name)
    if value is None:
        raise SetupError(f"this case has no `{name}` column.")
    return value


def structured(value: object, name: str) -> Any:
    """A CSV cell holds as JSON text what JSONL and TOML hold directly. Raises SetupError."""
    try:
        return strict_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise SetupError(f"this case's `{name}` is not valid JSON: {error}.") from None


def answer_json(text: str, allow_fence: bool) -> Any:
    """Raises ValueError."""
    fenced = _FENCED.fullmatch(text.strip()) if allow_fence else None
    return strict_json(fenced[1] if fenced else text)


def with_left_out(grade: Grade, evidence: Evidence) -> Grade:
    """A workspace past ledgerd's limits is graded on what was kept. Whoever reads the grade should know."""
    notes = [f"The workspace passed a limit: {each.detail}." for each in evidence.truncations if each.part == "files"]
    return msgspec.structs.replace(grade, reason="\n".join([grade.reason, *notes]))
