"""Student's t, imported late because scipy is slow to load."""


def t_quantile_above(tail: float, degrees: int) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(degrees, tail))


def t_tail(value: float, degrees: int) -> float:
    from scipy.special import stdtr

    return float(stdtr(degrees, -value))
