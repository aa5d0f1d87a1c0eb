"""Against what release 0.1.0 worked out with scipy 1.17.1. Most of the boundaries lie very near a rounding edge."""

import json
import math
from pathlib import Path

import pytest

from ledgerd.analysis.distributions import t_quantile_above, t_tail
from ledgerd.analysis.measures import geometric_ratio
from ledgerd.analysis.sequential import Anytime, boundary_for

KNOWN = json.loads(Path(__file__).with_name("scipy_answers.json").read_text())


@pytest.mark.parametrize("function", [t_tail, t_quantile_above])
def test_students_t(function):
    for *given, known in KNOWN[function.__name__]:
        assert function(*given) == pytest.approx(known, rel=1e-10, abs=0), given


def test_one_degree_of_freedom_is_cauchys_distribution():
    for value in (1e-9, 1e-3, 1, 1e6):
        assert t_tail(value, 1) == pytest.approx(math.atan(1 / value) / math.pi, rel=1e-13, abs=0)


def test_a_level_that_only_a_forged_plan_can_have_still_gives_an_answer():
    assert [t_quantile_above(each, 5) for each in (0, 0.5 - 1e-15, 0.7)] == pytest.approx([math.inf, 0, 0], abs=1e-9)


def test_boundaries_are_identical():
    assert [[alpha, arms, boundary_for(alpha / arms)] for alpha, arms, _ in KNOWN["boundary_for"]] == KNOWN[
        "boundary_for"
    ]


def test_the_anytime_limit():
    for wins, ties, losses, alpha, known in KNOWN["anytime_lower"]:
        pairs = [1.0] * wins + [0.0] * ties + [-1.0] * losses
        assert Anytime(alpha, None).interval_for(pairs, pairs)[0] == pytest.approx(known, abs=1e-10)


def test_a_ratio_whose_interval_overflows_is_left_out():
    assert geometric_ratio([100, 100], [50, 900], 1e-6) is None
