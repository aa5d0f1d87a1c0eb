"""Digests, counts and times, as people read them."""

from datetime import UTC, datetime

SHORT_DIGEST = 12


def short(digest: str) -> str:
    return digest[:SHORT_DIGEST]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"
