"""How far raters agree: the raw share, Cohen's kappa and Krippendorff's alpha."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from ledgerd_contracts.reports import Agreement

Row = Sequence[int | None]  # One item's label from each side. None is missing.


def agreement_of(rows: Sequence[Row], is_interval: bool = False) -> Agreement:
    items = [known for row in rows if len(known := [each for each in row if each is not None]) > 1]
    if not items:
        return Agreement(0, None, None, None)
    raw = sum(1 - Fraction(_distance(each, False), len(each) * (len(each) - 1)) for each in items) / len(items)
    kappa = _kappa(items, Fraction(raw)) if len(rows[0]) == 2 else None
    return Agreement(len(items), float(raw), kappa, _alpha(items, is_interval))


def _kappa(pairs: list[list[int]], raw: Fraction) -> float | None:
    first, second = (Counter(side) for side in zip(*pairs, strict=True))
    chance = Fraction(sum(count * second[value] for value, count in first.items()), len(pairs) ** 2)
    return None if chance == 1 else float((raw - chance) / (1 - chance))


def _alpha(items: list[list[int]], is_interval: bool) -> float | None:
    pooled = [label for each in items for label in each]
    observed = sum(Fraction(_distance(each, is_interval), len(each) - 1) for each in items)
    expected = _distance(pooled, is_interval)
    return float(1 - (len(pooled) - 1) * observed / expected) if expected else None


def _distance(labels: list[int], is_interval: bool) -> int:
    """Summed over ordered pairs."""
    counts = Counter(labels)
    return sum(
        counts[one] * counts[other] * ((one - other) ** 2 if is_interval else one != other)
        for one in counts
        for other in counts
    )
