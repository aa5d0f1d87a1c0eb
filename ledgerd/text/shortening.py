"""Shortens texts for a page. Both ends stay, since a command's point comes first and a test run's last."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

LEAST_CHARACTERS = 120
WHOLE_LINE_CHARACTERS = 200  # A patch is cut between lines, unless that would cost more than this.

ItemT = TypeVar("ItemT")


def fair_limit(texts: Iterable[str], room: int) -> int:
    """The most characters of each with which they fit together. Short ones leave their room to the long ones."""
    lengths = sorted(map(len, texts))
    for index, length in enumerate(lengths):
        if length * (len(lengths) - index) > room:
            return max(LEAST_CHARACTERS, room // (len(lengths) - index))
        room -= length
    return max([LEAST_CHARACTERS, *lengths])


def _gap(characters: int) -> str:
    return f"\n[... {characters:,} more characters: `trialctl show --full` has them ...]\n"


def shortened(text: str, limit: int) -> str:
    half = limit // 2
    return text if len(text) <= limit + LEAST_CHARACTERS else text[:half] + _gap(len(text) - 2 * half) + text[-half:]


def shortened_patch(patch: str, limit: int) -> str:
    """Its header stays, and each line that stays keeps its sign."""
    body = patch.find("\n@@ ") + 1 if patch.startswith("diff --git ") else 0
    stop, start = body + limit // 2, len(patch) - limit // 2
    if start - stop <= LEAST_CHARACTERS or (patch.startswith("diff --git ") and not body):
        return patch
    line_end, line_start = patch.rfind("\n", body, stop), patch.rfind("\n", 0, start) + 1
    stop = line_end if line_end >= 0 and stop - line_end <= WHOLE_LINE_CHARACTERS else stop
    if line_start > stop and start - line_start <= WHOLE_LINE_CHARACTERS:
        return patch[:stop] + _gap(line_start - stop) + patch[line_start:]
    return patch[:stop] + _gap(start - stop) + patch[line_start] + patch[start:]


def both_ends(items: Sequence[ItemT], most: int) -> tuple[Sequence[ItemT], int, Sequence[ItemT]]:
    """The first ones, how many are left out, and the last ones."""
    half = most // 2
    return (items, 0, ()) if len(items) <= most else (items[:half], len(items) - 2 * half, items[-half:])
