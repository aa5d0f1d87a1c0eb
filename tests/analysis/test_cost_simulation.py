"""Seeded studies of costs, caps, extensions and caches, judged by the product's own code. `-s` prints the figures.

`--torture` draws as many as the manual's figures rest on. Otherwise a bound allows for the smaller draw's own error.
"""

import math
from collections import deque

import numpy as np
import pytest

from ledgerd.analysis.sign_flips import lower_limit, upper_limit
from ledgerd_contracts.codes import Measure, Scope, Verdict
from ledgerd_contracts.prices import Usage
from tests.support.simulated import AMPLE, Simulated, costing

TYPICAL = 100_000


@pytest.fixture
def draws(request):
    return lambda quick, full: full if request.config.getoption("--torture") else quick


def slack(rate, studies):
    return 0 if studies >= 3000 else 2.5 * math.sqrt(rate * (1 - rate) / studies)


def costs(random, cases, repetitions, between, within, ratio, spread=0):
    """By arm, case and repetition, with the ratio of the expected totals on these very cases."""
    base, effects = random.lognormal(0, between, cases), ratio * random.lognormal(-(spread**2) / 2, spread, cases)
    means = TYPICAL * np.stack([base, base * effects])
    drawn = means[..., None] * random.lognormal(0, within, (2, cases, repetitions))
    return np.ceil(drawn).astype(int), means[1].sum() / means[0].sum()


def interval(drawn, seed):
    control, candidate = (tuple(arm.ravel().tolist()) for arm in drawn)
    return [limit(control, candidate, 0.05, f"{seed % 16}").ratio for limit in (lower_limit, upper_limit)]


@pytest.mark.parametrize(("cases", "repetitions"), [(10, 1), (30, 1), (30, 3)])
def test_the_interval_covers_heavy_tailed_costs(draws, cases, repetitions):
    random, studies, coverage = np.random.default_rng([cases, repetitions]), draws(150, 6000), []
    for between, within, spread in ((0.5, 0.3, 0), (1, 0.8, 0), (1, 0.8, 0.3)):
        frozen = general = 0
        for study in range(studies):
            drawn, truth = costs(random, cases, repetitions, between, within, 0.8, spread)
            (lower, upper), (low, high) = interval(drawn, study), interval(drawn.sum(axis=2), study)
            frozen, general = frozen + (lower <= truth <= upper), general + (low <= 0.8 <= high)
        coverage += [frozen / studies, general / studies]
    print(f"{cases}x{repetitions}: coverage {min(coverage):.1%} to {max(coverage):.1%}")
    assert min(coverage) >= 0.94 - slack(0.94, studies)


@pytest.mark.parametrize(("between", "within", "known_power"), [(0.5, 0.3, 0.99), (1, 0.5, 0.52)])
def test_a_saving_of_a_fifth_is_found_as_often_as_the_method_is_known_to(draws, between, within, known_power):
    random, studies = np.random.default_rng(20), draws(400, 6000)
    power = np.mean([interval(costs(random, 30, 3, between, within, 0.8)[0], each)[1] < 1 for each in range(studies)])
    print(f"sigma {between} and {within}: power {power:.1%}")
    assert power == pytest.approx(known_power, abs=0.05)


def played(random, seed, effect=0, share=None, evenness=1, cases=30, repetitions=3, **design):
    """The verdict of someone who extends whenever they may. With a `share`, each cap is that part of the mean bill."""
    drawn, _ = costs(random, cases, 2 * repetitions, 1, 0.8, 1)
    rates = random.beta(evenness, evenness, cases)
    passes = random.random(drawn.shape) < np.stack([rates, rates + (1 - rates) * effect / 0.5])[..., None]
    drawn = np.where(passes, drawn, 2 * drawn).tolist()  # Failing costs more, so a cap is not blind to outcomes.
    passes = passes.tolist()

    def agent(case, repetition, arm):
        return passes[arm][case][repetition], costing(drawn[arm][case][repetition])

    study = Simulated(agent, cases, repetitions, seed=seed % 16, **design)
    cap = share * 2 * cases * repetitions * 1.5 * TYPICAL * math.exp(0.82) if share else AMPLE / 4
    (found,) = study.run(cap).comparisons()
    if found.verdict is Verdict.INCONCLUSIVE and study.plan.design.analysis.extensions:
        study.extend()
        (found,) = study.run(study.plan.committed_microusd + cap * (3 if share == 0.2 else 1)).comparisons()
    return found.verdict


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"measure": Measure.COST},
        {"share": 0.5},
        {"share": 0.5, "measure": Measure.COST},
        {"share": 0.2, "measure": Measure.COST},
        {"share": 0.5, "measure": Measure.COST, "scope": Scope.GENERAL},
        {"share": 0.5, "measure": Measure.COST, "extensions": 0},
    ],
    ids=lambda design: " ".join(f"{key}={value}" for key, value in design.items()) or "passing",
)
def test_false_verdicts_stay_rare_with_an_extension_and_with_a_cap(draws, design):
    random, studies = np.random.default_rng(5), draws(60, 10_000)
    verdicts = [played(random, each, cases=20, repetitions=2, **design) for each in range(studies)]
    false_verdicts = np.mean([each is not Verdict.INCONCLUSIVE for each in verdicts])
    print(f"{design}: false verdicts {false_verdicts:.2%}")
    assert false_verdicts <= 0.05 + slack(0.05, studies)


def test_an_extension_wins_back_most_of_the_power_of_a_study_twice_the_size(draws):
    # Cases this uneven give the known power of the two designs that have no extension.
    studies = draws(40, 3000)
    for design, known_power in (({}, 0.70), ({"extensions": 0}, 0.46), ({"extensions": 0, "repetitions": 6}, 0.79)):
        random = np.random.default_rng(12)
        power = np.mean(
            [played(random, each, 0.12, evenness=0.6, **design) is Verdict.BETTER for each in range(studies)]
        )
        print(f"{design}: power {power:.1%}")
        assert power == pytest.approx(known_power, abs=max(0.05, slack(known_power, studies)))


class Cache:
    """A provider's, which keeps what the last few attempts sent. The arms' tokens are the same, but for noise."""

    def __init__(self, random, reads):
        self._random, self._reads, self._recent = random, reads, deque(maxlen=3)

    def __call__(self, case, repetition, arm):
        is_warm = any(other == case and self._reads(arm, writer) for other, writer in self._recent)
        self._recent.append((case, arm))
        first, second = (round(self._random.lognormal(7, 0.3)) for _ in range(2))
        opening = Usage(0, first, cache_read=20_000 * is_warm, cache_write=20_000 * (not is_warm))
        return True, opening, Usage(0, second, cache_read=20_000, cache_write=first + 500)


@pytest.mark.parametrize(
    ("reads", "arms", "bill"),
    [
        (lambda arm, writer: True, 2, 1),
        (lambda arm, writer: True, 3, 1),
        (lambda arm, writer: arm >= writer, 2, 0.62),
        (lambda arm, writer: (arm == 0) == (writer == 0), 3, 0.62),
    ],
    ids=["one prefix", "one prefix for three", "the candidate's extends the control's", "the candidates share one"],
)
def test_a_cache_favours_neither_the_second_arm_nor_a_shared_prefix(draws, reads, arms, bill):
    random, studies = np.random.default_rng(7), draws(40, 3000)
    drawn = (Simulated(Cache(random, reads), 15, 2, arms, seed=each, measure=Measure.COST) for each in range(studies))
    found = [study.run().comparisons() for study in drawn]
    false_verdicts = np.mean([any(each.verdict is not Verdict.INCONCLUSIVE for each in own) for own in found])
    ratios = np.mean([[each.estimate for each in own] for own in found], axis=0)
    print(f"{arms} arms: bills {ratios.round(3)}, false verdicts {false_verdicts:.1%}")
    assert ratios == pytest.approx(bill, abs=0.03)
    assert false_verdicts <= 0.05
