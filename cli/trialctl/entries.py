"""Log entries, a line each."""

from datetime import UTC, datetime

import msgspec

from trialctl.output import short


def describe_entry(data: bytes) -> str:
    entry = msgspec.json.decode(data)
    body = entry["body"]
    plan = short(body.pop("plan", ""))
    facts = [
        f"{name}={value}"
        for name, value in body.items()
        if not isinstance(value, dict | list) and not name.endswith("_blob")
    ]
    at = datetime.fromtimestamp(entry["at_ms"] / 1000, UTC)
    return f"{entry['seq']:>6}  {at:%Y-%m-%dT%H:%M:%SZ}  {entry['type']:<13}  {plan:<12}  {' '.join(facts)}".rstrip()
