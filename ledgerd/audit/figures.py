"""Compares an export's report with the one that the log gives: by figures and codes, since wording may change."""

from collections.abc import Iterator

import msgspec

from ledgerd.log.chain import Damage
from ledgerd_contracts.records import Record
from ledgerd_contracts.reports import Comparison, GateCheck, Report

TOLERANCE = 1e-9  # Relative, for figures above 1.
PROSE = {(Report, "headline"), (Report, "not_established"), (Report, "void_promises"), (GateCheck, "detail")}
# Every export has these, defaults or not. Any other field with a default came later, so this never grows.
_ALWAYS_GIVEN = {(Report, "review"), (GateCheck, "heuristic")} | {
    *((Comparison, name) for name in ("p", "adjusted_p", "look", "stopped_for_futility", "ratios")),
    *((Comparison, name) for name in ("verdict_without_retries", "verdict_with_later_retries")),
}
_REWORDED = (
    "WARNING: report.json words these otherwise than this ledgerd does: {}. Another release may have written them, "
    "or someone may have edited them. They are not verified, so rely only on its figures and on what is printed here."
)
_LACKING = "WARNING: report.json lacks these, as one from an earlier release would: {}."


def compare_reports(given: object, report: Report) -> list[str]:
    """Gives warnings, which never quote the stored wording. Raises Damage."""
    found = dict.fromkeys(_compare(given, report, ""))
    fields = {warning: [name for kind, name in found if kind == warning] for warning in (_REWORDED, _LACKING)}
    return [warning.format(", ".join(names)) for warning, names in fields.items() if names]


def _compare(given: object, ours: object, path: str) -> Iterator[tuple[str, str]]:
    kind = type(ours)
    if isinstance(ours, Record):  # Copied from the log, in the form that it has there.
        ours = msgspec.to_builtins(ours)
    elif isinstance(ours, msgspec.Struct):
        ours = msgspec.structs.asdict(ours)
    if isinstance(given, dict) and isinstance(ours, dict):
        for key in sorted(given.keys() - ours.keys()):
            raise _differs(f"it has {f'{path}/{key}'[:160]!r}. If a later release wrote it, upgrade ledgerd")
        for key, value in ours.items():
            if key not in given and key not in _added_later(kind):
                raise _differs(f"it lacks {path}/{key}")
            if key not in given:
                yield _LACKING, key
            elif (kind, key) in PROSE and _is_text(given[key], value):
                yield from [(_REWORDED, key)] * (given[key] != value)
            else:
                yield from _compare(given[key], value, f"{path}/{key}")
    elif isinstance(given, list) and isinstance(ours, list | tuple) and len(given) == len(ours):
        for index, pair in enumerate(zip(given, ours, strict=True)):
            yield from _compare(*pair, f"{path}/{index}")
    elif not _is_same(given, ours):
        raise _differs(f"{path or 'it'} is {given!r:.160}, and the log gives {msgspec.to_builtins(ours)!r:.160}")


def _added_later(kind: type) -> set[str]:
    fields = msgspec.structs.fields(kind) if issubclass(kind, msgspec.Struct) and not issubclass(kind, Record) else ()
    return {each.name for each in fields if not each.required and (kind, each.name) not in _ALWAYS_GIVEN}


def _is_text(given: object, ours: object) -> bool:
    return type(given) is type(ours) and all(type(each) is str for each in (given if isinstance(given, list) else ()))


def _is_same(given: object, ours: object) -> bool:
    if isinstance(ours, float) and isinstance(given, int | float) and not isinstance(given, bool):
        return ours - (slack := TOLERANCE * max(1, abs(ours))) <= given <= ours + slack
    return given == ours and (isinstance(ours, str) or type(given) is type(ours))


def _differs(difference: str) -> Damage:
    return Damage("verdict", None, f"report.json does not follow from the log: {difference}")
