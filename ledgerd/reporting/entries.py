"""Log entries, a row each."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from ledgerd.reporting.phrases import short

_LEFT_OUT = ("id", "ledger", "plan", "public_key")
_SHORT_LISTS = ("roles", "approver_caps", "calls", "failed_checks")


def entry_row(data: bytes) -> tuple[int, str, str, str, str]:
    """Its number, time, type, plan and plain facts."""
    entry = msgspec.json.decode(data)
    body = entry["body"]
    if envelope := body.get("envelope"):
        with suppress(ValueError):  # `verify` reports that.
            body |= msgspec.json.decode(base64.b64decode(envelope["payload"]), type=dict[str, Any])
        body["signer"] = ",".join(short(each["keyid"]) for each in envelope["signatures"])
    at = datetime.fromtimestamp(entry["at_ms"] / 1000, UTC)
    return entry["seq"], f"{at:%Y-%m-%dT%H:%M:%SZ}", entry["type"], short(body.get("plan", "")), " ".join(_facts(body))


def _facts(body: dict[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        is_plain = name in _SHORT_LISTS or not isinstance(value, dict | list)
        if is_plain and name not in _LEFT_OUT and not name.endswith("_blob"):
            yield f"{name}={value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
