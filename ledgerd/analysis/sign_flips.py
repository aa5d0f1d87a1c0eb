"""An interval for a ratio of totals, by inverting a sign-flip test. It holds for heavy-tailed amounts.

Flipping a subset of the blocks lowers the sum of `candidate/r - control` exactly when that subset's own ratio is above
r. So the interval's limits are order statistics of the subsets' ratios, and no search is needed.
"""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

UNBOUNDED = 1e9  # Stands for infinity, which JSON lacks.
USUAL_FLIPS = 2000
MOST_FLIPS = 100_000
MOST_GROUPS = 256  # Further blocks are flipped together with earlier ones. That is as valid, and bounds the work.
Amounts = tuple[int, ...]  # By block.


class Limit(NamedTuple):
    ratio: float
    p: float  # One-sided, against a ratio of 1.


def flips_for(alpha: float) -> int:
    """With the flip that changes nothing. About ten of them or more lie beyond each limit."""
    return min(MOST_FLIPS, USUAL_FLIPS * math.ceil(round(0.01 / alpha, 9)))


def _rank(alpha: float, flips: int) -> int:
    """The most subsets that may reach a ratio which is ruled out, so that p < alpha exactly when 1 is."""
    return math.ceil(round(alpha / 2 * flips, 9)) - 1


def fewest_blocks_for_a_ratio(alpha: float) -> int:
    return math.floor(math.log2(2 / alpha)) + 1


@lru_cache(maxsize=32)
def _subsets(seed: str, groups: int, flips: int) -> list[bytes]:
    """Byte `f` of column `c` says which of the groups 8c to 8c+7 subset `f` holds. With few groups, it is them all."""
    columns = range(-(-groups // 8))
    if 2**groups <= flips:
        return [bytes(subset >> 8 * column & 255 for subset in range(1, 2**groups)) for column in columns]
    return [hashlib.shake_256(f"{seed}:{column}".encode()).digest(flips - 1) for column in columns]


def _totals(amounts: Amounts, subsets: Sequence[bytes]) -> list[int]:
    groups = [sum(amounts[start::MOST_GROUPS]) for start in range(8 * len(subsets))]
    columns = []
    for column, members in enumerate(subsets):
        by_byte = [0]
        for amount in groups[8 * column : 8 * column + 8]:
            by_byte += [each + amount for each in by_byte]
        columns.append(map(by_byte.__getitem__, members))
    return list(map(sum, zip(*columns, strict=True)))


@lru_cache(maxsize=64)
def _ratios(control: Amounts, candidate: Amounts, seed: str, flips: int) -> tuple[list[float], int]:
    """In ascending order, and how many more are nothing over nothing, which counts against either limit."""
    subsets = _subsets(seed, min(len(control), MOST_GROUPS), flips)
    totals = list(zip(_totals(control, subsets), _totals(candidate, subsets), strict=True))
    ratios = sorted([theirs / ours if ours else UNBOUNDED for ours, theirs in totals if ours or theirs])
    return ratios, len(totals) - len(ratios)


def lower_limit(control: Amounts, candidate: Amounts, alpha: float, seed: str) -> Limit:
    ratios, undefined = _ratios(control, candidate, seed, flips_for(alpha))
    flips = len(ratios) + undefined + 1
    rank = _rank(alpha, flips) - undefined
    return Limit(ratios[rank - 1] if rank > 0 else 0.0, (1 + undefined + bisect_right(ratios, 1)) / flips)


def upper_limit(control: Amounts, candidate: Amounts, alpha: float, seed: str) -> Limit:
    ratios, undefined = _ratios(control, candidate, seed, flips_for(alpha))
    flips = len(ratios) + undefined + 1
    rank = _rank(alpha, flips) - undefined
    return Limit(ratios[-rank] if rank > 0 else UNBOUNDED, (flips - bisect_left(ratios, 1)) / flips)


def ratio_of(control: int, candidate: int) -> float:
    return candidate / control if control else UNBOUNDED if candidate else 1.0
