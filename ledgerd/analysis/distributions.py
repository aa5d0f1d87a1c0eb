"""Student's t, imported late because scipy is slow to load."""

from functools import lru_cache


@lru_cache(maxsize=4096)
def t_quantile_above(tail: float, degrees: int) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(degrees, tail))


def t_tail(value: float, degrees: int) -> float:
    from scipy.special import stdtr

    return float(stdtr(degrees, -value))
