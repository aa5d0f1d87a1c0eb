from collections import Counter
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from ledgerd.core.order import frozen_order
from ledgerd.core.pricing import month_of
from ledgerd_contracts.codes import Scope
from tests.support.designs import design_of


@given(st.integers(1, 12), st.integers(1, 5), st.integers(2, 4), st.sampled_from(Scope), st.integers(0, 99))
def test_the_order_holds_every_unit_once_with_arms_taking_turns(cases, repetitions, arms, scope, seed):
    order = frozen_order(design_of(cases=cases, repetitions=repetitions, arms=arms, scope=scope, seed=seed))
    assert sorted(block[:2] for block in order) == [
        (case, each) for case in range(cases) for each in range(repetitions)
    ]
    assert all(sorted(block.arms) == list(range(arms)) for block in order)
    if arms == 2:
        for group in (order, [block for block in order if block.case == 0]):
            first = Counter(block.arms[0] for block in group)
            assert abs(first[0] - first[1]) <= 1


def test_the_order_depends_on_the_seed_alone():
    def cases(seed):
        return [block.case for block in frozen_order(design_of(cases=8, seed=seed))]

    assert cases(0) == [6, 4, 3, 2, 0, 7, 1, 5] != cases(1)


def test_months_change_at_midnight_utc():
    for year in range(1971, 2200):
        for month in range(12):
            start_ms = int(datetime(year, month + 1, 1, tzinfo=UTC).timestamp()) * 1000
            assert (month_of(start_ms - 1), month_of(start_ms)) == (12 * year + month - 1, 12 * year + month)
