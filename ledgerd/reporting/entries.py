"""Log entries, a row each."""

from datetime import UTC, datetime

import msgspec

from ledgerd.reporting.phrases import short


def entry_row(data: bytes) -> tuple[int, str, str, str, str]:
    """Its number, time, type, plan and plain facts."""
    entry = msgspec.json.decode(data)
    body = entry["body"]
    plan = short(body.pop("plan", ""))
    facts = [
        f"{name}={value}"
        for name, value in body.items()
        if not isinstance(value, dict | list) and not name.endswith("_blob")
    ]
    at = datetime.fromtimestamp(entry["at_ms"] / 1000, UTC)
    return entry["seq"], f"{at:%Y-%m-%dT%H:%M:%SZ}", entry["type"], plan, " ".join(facts)
