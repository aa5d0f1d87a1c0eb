"""Tells the paired differences that stand out from those that chance gives.

Between identical arms, the two units of any pair could as well be swapped. So pairs are swapped at random, whole, and
a measure stands out only if it beats the most extreme of all the measures in nearly every such shuffle. That holds
however skewed the measures are, and however they move together.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from itertools import compress, product
from math import ceil, hypot, log2

LEVEL = 0.05  # For a whole study. Its candidates share it.
SHUFFLES = 1999
SMALLEST_CHANGE = 0.05  # Of the larger mean. One more word of instructions shows in every pair, and explains nothing.

Pairs = Sequence[tuple[float, float] | None]  # The control's value and the candidate's, where both are known.

_UNIT = 2**18
_ZERO = 2**31
_LAST_BIT = bytes(each & 1 for each in range(256))


def pairs_needed(candidates: int) -> int:
    """With fewer, nothing can stand out: they might all lean one way by chance."""
    return ceil(log2(2 * candidates / LEVEL))


def standing_out(measures: Sequence[Pairs], causes: int, candidates: int, seed: int) -> list[int]:
    """The positions of such measures. The first `causes` are what the agent did, and the rest what followed.

    Once anything stands out, a cause has only to beat the other causes, so that its effects are seldom told alone.
    """
    scores = [_scores(each) for each in measures]
    if not any(map(any, scores)):
        return []
    shuffled = list(_shuffled_totals(scores, seed))
    allowed = int(LEVEL / candidates * len(shuffled))

    def beating(first: int) -> set[int]:
        extremes = sorted(max(max(each[:first]) - _ZERO, _ZERO - min(each[:first])) for each in shuffled)
        bar = extremes[-1 - allowed] + len(scores[0])  # Rounding must not break a tie.
        return {at for at in range(first) if abs(total := sum(scores[at])) > bar and _matters(measures[at], total)}

    found = beating(len(scores))
    return sorted(found | beating(causes) if found and causes else found)


def _scores(pairs: Pairs) -> list[int]:
    """Relative differences, so that no huge case decides. Every measure's shuffled total gets the same spread."""
    relative = [(pair[1] - pair[0]) / (pair[1] + pair[0]) if pair and any(pair) else 0 for pair in pairs]
    length = hypot(*relative) or 1
    return [round(_UNIT * each / length) for each in relative]


def _matters(pairs: Pairs, direction: int) -> bool:
    """Also leaves out what is lower in most pairs and higher in total, since no one sentence is true of that."""
    control, candidate = map(sum, zip(*filter(None, pairs), strict=True))
    return bool((candidate - control) * (1 if direction > 0 else -1) >= SMALLEST_CHANGE * max(control, candidate))


def _shuffled_totals(scores: Sequence[Sequence[int]], seed: int) -> Iterator[Sequence[int]]:
    """Each measure's total, plus _ZERO. A pair's scores are packed into one integer, to be added all at once."""
    packed = [sum(score << 32 * at for at, score in enumerate(pair)) for pair in zip(*scores, strict=True) if any(pair)]
    unswapped = sum(packed) + sum(_ZERO << 32 * at for at in range(len(scores)))
    for swaps in _swaps(len(packed), seed):
        totals = unswapped - 2 * sum(compress(packed, swaps))
        lanes = memoryview(totals.to_bytes(4 * len(scores), sys.byteorder)).cast("I").tolist()
        yield lanes if sys.byteorder == "little" else lanes[::-1]


def _swaps(pairs: int, seed: int) -> Iterator[Sequence[int]]:
    """All the ways if they are few, or else the study as it is and a sample of the others."""
    if 2**pairs <= SHUFFLES + 1:
        yield from product((0, 1), repeat=pairs)
        return
    generator = random.Random(seed)
    yield bytes(pairs)
    for _ in range(SHUFFLES):
        yield generator.randbytes(pairs).translate(_LAST_BIT)
