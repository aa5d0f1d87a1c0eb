"""Exact costs. A rate in USD per million tokens is also a rate in micro-dollars per token."""

import math
from fractions import Fraction
from functools import lru_cache

from ledgerd_contracts.prices import Bound, Price, Rates, Usage

FREE_TIERS = (Rates(input="0", output="0", cache_read="0", cache_write="0", cache_write_1h="0"),)


def cost_microusd(price: Price, usage: Usage) -> int:
    rates = _tiers_within(price, usage.input_total)[-1]
    return _rounded_up(
        (usage.input_uncached, rates.input),
        (usage.cache_read, rates.cache_read),
        (usage.cache_write, rates.cache_write),
        (usage.cache_write_1h, rates.cache_write_1h),
        (usage.output, rates.output),
    )


def worst_case_microusd(price: Price, bound: Bound) -> int:
    """No usage within the bound costs more."""
    return max(
        _rounded_up((bound.input_tokens, _dearest_input(rates, bound.long_cache)), (bound.output_tokens, rates.output))
        for rates in _tiers_within(price, bound.input_tokens)
    )


def _tiers_within(price: Price, input_tokens: int) -> list[Rates]:
    return [rates for rates in price.tiers if rates.from_input_tokens <= input_tokens]


@lru_cache(maxsize=1024)
def _dearest_input(rates: Rates, long_cache: bool) -> str:
    reachable = [rates.input, rates.cache_read, rates.cache_write]
    return max([*reachable, rates.cache_write_1h] if long_cache else reachable, key=_exact)


def _rounded_up(*tokens_at_rate: tuple[int, str]) -> int:
    return math.ceil(sum(tokens * _exact(rate) for tokens, rate in tokens_at_rate if tokens))


@lru_cache(maxsize=1024)
def _exact(rate: str) -> Fraction:
    return Fraction(rate)
