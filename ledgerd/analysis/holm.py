"""Holm's correction, for several candidates against one control."""

from collections.abc import Sequence
from typing import NamedTuple


class Corrected(NamedTuple):
    adjusted_p: float
    rejected: bool
    interval_alpha: float  # At this level the interval agrees with the decision.


def holm(p_values: Sequence[float], alpha: float) -> list[Corrected]:
    corrected = {}
    adjusted, remaining = 0.0, len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted = min(1.0, max(adjusted, (len(p_values) - rank) * p_values[index]))
        corrected[index] = Corrected(adjusted, adjusted < alpha, alpha / remaining)
        remaining -= adjusted < alpha
    return [corrected[index] for index in range(len(p_values))]
