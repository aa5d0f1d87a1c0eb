"""Removes provider keys from whatever comes back, before anything is stored or passed on."""

import json
from collections.abc import Iterable
from urllib.parse import quote

REMOVED = b"[key removed]"
# Local servers take placeholders such as "none", which must not be cut out of real answers.
SHORTEST_REAL_KEY = 8


class Scrubber:
    def __init__(self, keys: Iterable[str | None]) -> None:
        known = [key for key in keys if key and key.isascii()]
        self._all = _spellings(known)
        self._real = _spellings(key for key in known if len(key) >= SHORTEST_REAL_KEY)

    @property
    def has_keys(self) -> bool:
        return bool(self._real)

    def answer(self, data: bytes) -> bytes:
        return _without(data, self._real)

    def error(self, data: bytes) -> bytes:
        return _without(data, self._all)

    def error_text(self, text: str) -> str:
        return self.error(text.encode(errors="replace")).decode()

    def finds_key(self, data: bytes) -> bool:
        return any(spelling in data for spelling in self._real)


def _spellings(keys: Iterable[str]) -> list[bytes]:
    found = set()
    for key in keys:
        in_json = json.dumps(key)[1:-1]
        found |= {key, in_json, in_json.replace("/", r"\/"), quote(key, safe="")}
    return sorted((each.encode() for each in found), key=len, reverse=True)


def _without(data: bytes, spellings: list[bytes]) -> bytes:
    for spelling in spellings:
        data = data.replace(spelling, REMOVED)
    return data
