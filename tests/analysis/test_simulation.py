"""Seeded studies with a known truth, judged by the product's own code. `-s` prints the figures."""

from functools import cache

import numpy as np
import pytest

from ledgerd.analysis import sequential
from ledgerd.analysis.paired import Paired, Sums
from ledgerd.analysis.sequential import Anytime, FiveLooks, boundary_for
from ledgerd.core.stopping import blocks_at
from ledgerd_contracts.codes import Call, Stopping

STUDIES = 10_000
SCENARIOS = [(0.5, 0), (0.5, 0.15), (0.5, 0.3), (0.95, 0), (0.95, -0.15)]
# Cases and repetitions, with the power in percent that the method is known to have in frozen and general scope.
DESIGNS = {
    (2, 1): (0, 0),
    (2, 5): (12, 0),
    (5, 1): (0, 0),
    (5, 5): (55, 0),
    (20, 1): (42, 42),
    (20, 5): (100, 91),
    (100, 1): (100, 100),
    (100, 5): (100, 100),
}


def shifted(rates, mean, effect):
    return rates + (1 - rates) * effect / (1 - mean) if effect >= 0 else rates * (1 + effect / mean)


def draw(random, shape, mean, effect, interaction):
    """Gives each pair's difference, and each study's true effect on its own cases."""
    control, other = random.beta(2 * mean, 2 * (1 - mean), (2, *shape[:2]))
    chance, broken = random.random(shape[:2]), 0.1 if mean == 0.5 else 0.04
    if interaction == "broken":
        candidate = np.where(chance < broken, 0, shifted(control, mean, (effect + broken * mean) / (1 - broken)))
    else:
        candidate = shifted(np.where((chance < 0.5) & (interaction == "redrawn"), other, control), mean, effect)
    passes = [(random.random(shape, np.float32) < rates[..., None]).astype(np.int8) for rates in (control, candidate)]
    return passes[1] - passes[0], (candidate - control).mean(axis=1)


def intervals(blocks, pairs_per_block):
    moments = np.stack([blocks.sum(axis=1), (blocks**2).sum(axis=1)], axis=1).round(9)
    distinct, places = np.unique(moments, axis=0, return_inverse=True)
    sums = [Sums(blocks.shape[1], pairs_per_block, *each) for each in distinct.tolist()]
    return np.array([Paired(each, each).interval(0.05) for each in sums])[places.ravel()].T


@pytest.mark.parametrize(("cases", "repetitions"), DESIGNS)
def test_coverage_false_verdicts_and_power(cases, repetitions):
    random = np.random.default_rng([cases, repetitions])
    coverage, false_verdicts, power = [], [], []
    for mean, effect in SCENARIOS:
        for interaction in ("none", "redrawn", "broken"):
            pairs, own_effect = draw(random, (STUDIES, cases, repetitions), mean, effect, interaction)
            frozen, general = intervals(pairs.reshape(STUDIES, -1), 1), intervals(pairs.mean(axis=2), repetitions)
            for (lower, upper), truth in ((frozen, own_effect), (general, effect)):
                coverage.append(np.mean((lower <= truth) & (truth <= upper)))
                if np.all(np.abs(truth) < 1e-12):
                    false_verdicts.append(np.mean((lower > 0) | (upper < 0)))
                if (effect, interaction) == (0.3, "none"):
                    power.append(100 * np.mean(lower > 0))
    print(
        f"{cases}x{repetitions}: coverage {min(coverage):.1%}, false {max(false_verdicts):.1%}, power {np.round(power)}"
    )
    assert min(coverage) >= 0.93
    assert max(false_verdicts) <= 0.055
    assert power == pytest.approx(DESIGNS[cases, repetitions], abs=2)


def remembering(log_evidence):
    """Thousands of studies pass through the same few counts."""
    known = cache(lambda counts, effect: log_evidence(dict(counts), effect))
    return lambda counts, effect: known(frozenset(counts.items()), effect)


@pytest.mark.parametrize(("stopping", "known_power"), [(Stopping.FIVE_LOOKS, 77), (Stopping.ANYTIME, 57)])
def test_stopping_early_keeps_its_error_rate_and_its_power(stopping, known_power, monkeypatch):
    monkeypatch.setattr(sequential, "log_evidence", remembering(sequential.log_evidence))
    random, five_looks = np.random.default_rng(29), stopping is Stopping.FIVE_LOOKS
    calls, saved = {}, {}
    for effect, studies in ((0, 2000), (0.15, 4000), (0.3, 500)):
        tests = []
        for study in draw(random, (studies, 29, 5), 0.5, effect, "none")[0]:
            pairs = np.concatenate([random.permutation(each) for each in study.T]).astype(float).tolist()
            test = FiveLooks(boundary_for(0.05), 1) if five_looks else Anytime(0.05, None)
            while test.call is Call.CONTINUE and len(test.worst) < len(pairs):
                new = pairs[len(test.worst) : blocks_at(test.looks + 1, len(pairs), stopping)]
                test.look(new, new)
            tests.append(test)
        calls[effect], saved[effect] = (
            [each.call for each in tests],
            np.median([1 - len(each.worst) / 145 for each in tests]),
        )
    false_verdicts = np.mean([call in (Call.BETTER, Call.WORSE) for call in calls[0]])
    power = 100 * np.mean([call is Call.BETTER for call in calls[0.15]])
    print(f"{stopping}: false {false_verdicts:.1%}, power {power:.0f}, median saved {saved}")
    assert false_verdicts <= 0.055
    assert power == pytest.approx(known_power, abs=2)
    assert saved[0.3] >= 0.5
