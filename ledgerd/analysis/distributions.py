"""Student's t, which the standard library lacks."""

import math
from functools import lru_cache
from statistics import NormalDist


def t_tail(value: float, degrees: int) -> float:
    """The chance of a draw above `value`."""
    if value <= 0:
        return 1 - t_tail(-value, degrees) if value else 0.5
    # Half the incomplete beta function. Each side of it has a fraction that converges quickly.
    square, scale = value * value, value * _t_density(value, degrees)
    if square > 3:
        return scale / degrees * _beta_fraction(degrees / 2, 0.5, degrees / (degrees + square))
    return 0.5 - scale * _beta_fraction(0.5, degrees / 2, square / (degrees + square))


@lru_cache(maxsize=4096)
def t_quantile_above(tail: float, degrees: int) -> float:
    """The value that leaves `tail`, at most a half, above it."""
    if not 1e-100 < tail < 0.5:
        return 0.0 if tail >= 0.5 else math.inf
    # Newton's method on logarithms, in which the tail is concave and so cannot lead it astray.
    value = -NormalDist().inv_cdf(tail)
    for _ in range(50):
        above = t_tail(value, degrees)
        step = math.log(above / tail) * above / (value * _t_density(value, degrees))
        value *= math.exp(step)
        if abs(step) < 1e-8:  # The error after a step is about its square.
            break
    return value


def _t_density(value: float, degrees: int) -> float:
    half = degrees / 2
    if half < 100:
        peak = math.gamma(half + 0.5) / math.gamma(half) / math.sqrt(half)
    else:  # Stirling's series: gamma would overflow, and a difference of lgammas loses six digits.
        peak = math.exp(-1 / (8 * half) + 1 / (192 * half**3) - 1 / (640 * half**5))
    return peak / math.sqrt(2 * math.pi) * math.exp(-(half + 0.5) * math.log1p(value * value / degrees))


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta function's continued fraction, as a product of the ratios of its convergents."""
    value, numerators, denominators, m = 1.0, math.inf, 1.0, 0
    while True:
        before = value
        odd = -x * (a + m) * (a + b + m) / ((a + 2 * m) * (a + 2 * m + 1))
        m += 1
        even = x * m * (b - m) / ((a + 2 * m - 1) * (a + 2 * m))
        for part in (odd, even):
            numerators, denominators = 1 + part / numerators, 1 + part / denominators
            value *= numerators / denominators
        if not abs(value / before - 1) > 1e-14:
            return value
