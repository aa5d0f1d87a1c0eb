"""Calendar months in UTC, by arithmetic, because the core may not import a clock."""

from functools import lru_cache

MS_PER_DAY = 86_400_000
DAYS_FROM_MARCH_OF_YEAR_0_TO_1970 = 719_468
DAYS_PER_400_YEARS = 146_097


def month_of(at_ms: int) -> int:
    """Months since January of year 0."""
    return _month_of_day(at_ms // MS_PER_DAY)


@lru_cache(maxsize=64)
def _month_of_day(days_since_1970: int) -> int:
    # Counting years from March puts the leap day last, where it shifts no month.
    era, day = divmod(days_since_1970 + DAYS_FROM_MARCH_OF_YEAR_0_TO_1970, DAYS_PER_400_YEARS)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day_of_year = day - (365 * year + year // 4 - year // 100)
    months_since_march = (5 * day_of_year + 2) // 153
    return (era * 400 + year) * 12 + months_since_march + 2
