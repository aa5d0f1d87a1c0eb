"""The hunks of a unified diff, the same on every machine. Line ends count, also the last one."""

import difflib
import re
from collections.abc import Iterator, Sequence

CONTEXT_LINES = 3
# difflib can take minutes over lines that repeat. A longer stretch between two changes is shown as replaced.
COMPARED_LINES = 5000

_Step = tuple[str, int, int, int, int]  # As difflib gives it.


class _Matcher(difflib.SequenceMatcher[str]):
    """Compares only what lies between the common start and end."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        self._ends = len(old), len(new)
        self._head = head = _common_start(old, new)
        self._tail = tail = _common_start(old[head:][::-1], new[head:][::-1])
        old, new = (each[head : len(each) - tail] for each in (old, new))
        super().__init__(None, *((old, new) if max(len(old), len(new)) <= COMPARED_LINES else ((), ())))

    def get_matching_blocks(self) -> list[difflib.Match]:
        head, tail, (old, new) = self._head, self._tail, self._ends
        inner = [(a + head, b + head, size) for a, b, size in super().get_matching_blocks()]
        found = [each for each in ((0, 0, head), *inner, (old - tail, new - tail, tail)) if each[2]]
        return [difflib.Match(*each) for each in (*found, (old, new, 0))]


def _common_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, (ours, theirs) in enumerate(zip(old, new, strict=False)) if ours != theirs)
    return next(differing, min(len(old), len(new)))


def hunks_of(before: str, after: str, context: int = CONTEXT_LINES) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", each) for each in (before, after))
    return "".join(line for steps in _Matcher(old, new).get_grouped_opcodes(context) for line in _hunk(steps, old, new))


def _hunk(steps: Sequence[_Step], old: list[str], new: list[str]) -> Iterator[str]:
    yield f"@@ -{_range(steps[0][1], steps[-1][2])} +{_range(steps[0][3], steps[-1][4])} @@\n"
    for kind, start, stop, new_start, new_stop in steps:
        sides = {" ": old[start:stop]} if kind == "equal" else {"-": old[start:stop], "+": new[new_start:new_stop]}
        for sign, lines in sides.items():
            yield from (sign + line + "\n\\ No newline at end of file\n" * (line[-1] != "\n") for line in lines)


def _range(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"
