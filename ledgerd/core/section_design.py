"""Which sections each unit of an ablation gets. It uses only SHA-256, so any language reproduces it.

A block's arms are the rows of a Hadamard matrix, and each section takes a column. So within a block every section is
in half the rows, and every two sections meet equally often in each of the four ways.
"""

from functools import cache, lru_cache
from hashlib import sha256

from ledgerd.core.state import PlanState

ROWS = (4, 8, 12, 16, 20, 24, 32)
MOST_SECTIONS = ROWS[-1] - 1

Row = tuple[bool, ...]


def rows_for(sections: int) -> int:
    return next(rows for rows in ROWS if rows > sections)


@cache
def matrix(rows: int) -> tuple[Row, ...]:
    """Without its constant column. Sylvester's for a power of two, and otherwise Paley's."""
    if rows.bit_count() == 1:
        return tuple(tuple((row & column).bit_count() % 2 == 0 for column in range(1, rows)) for row in range(rows))
    prime = rows - 1
    squares = {each * each % prime for each in range(1, prime)}
    shifted = (tuple((column - row) % prime in squares for column in range(prime)) for row in range(prime))
    return ((True,) * prime, *shifted)


@lru_cache(maxsize=4096)
def block_rows(seed: int, round: int, case: int, repetition: int, sections: int) -> tuple[Row, ...]:
    """Each block draws its own order of the columns, and turns each over or not.

    Two sections that work only together mimic a third column. The order varies which one that is, and turning makes
    it as likely to count against that section as for it.
    """
    rows = matrix(rows_for(sections))
    prefix = f"sections:{seed}:{round}:{case}:{repetition}"
    draws = sorted((sha256(f"{prefix}:{column}".encode()).digest(), column) for column in range(len(rows) - 1))
    return tuple(tuple(row[column] != draw[-1] % 2 for draw, column in draws[:sections]) for row in rows)


def sections_of_unit(plan: PlanState, unit: int) -> Row:
    """Whether it has each section. Empty unless the plan is an ablation."""
    design = plan.design
    if not design.analysis.sections:
        return ()
    position, row = divmod(unit, len(design.arms))
    block = plan.order[position]
    return block_rows(design.seed, design.round, block.case, block.repetition, len(design.analysis.sections))[row]
