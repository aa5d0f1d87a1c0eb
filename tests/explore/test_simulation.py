"""Picking the best of ten rounds and confirming it, in seeded studies. `-s` prints the figures.

`--torture` draws as many as the manual's figures rest on.
"""

from statistics import fmean

import numpy as np
import pytest

from ledgerd_contracts.codes import Scope, Verdict
from tests.analysis.test_cost_simulation import draws, slack  # noqa: F401
from tests.support.exploring import Exploration

CANDIDATES = [f"edit {number}" for number in range(10)]


def best_of_ten(seed, cases, repetitions, scope=Scope.FROZEN, redrawn=0.0, gain=0.0):
    """Each candidate has another difficulty in a share of the cases, and the first also has the gain."""
    random = np.random.default_rng(seed)
    rates = {"control": random.uniform(size=cases)}
    for text in CANDIDATES:
        rates[text] = np.where(random.random(cases) < redrawn, random.uniform(size=cases), rates["control"])
    rates[CANDIDATES[0]] += (1 - rates[CANDIDATES[0]]) * 2 * gain

    def passes(text, case):
        return bool(random.random() < rates[text][case])

    study = Exploration(passes, cases, repetitions, f"study-{seed[-1]}", holdout=0.4, scope=scope)
    rounds = {text: study.explore(text) for text in CANDIDATES}
    assert study.attempts_run == 11 * study.plan.design.blocks
    best = max(rounds, key=lambda text: rounds[text].estimate)
    confirmed = study.submit(best)
    assert not any(study.plan.earlier_use.times)
    if confirmed.verdict is Verdict.INCONCLUSIVE:
        study.extend()
        confirmed = study.run().comparisons()[0]
    return rounds[best], confirmed


def figures(title, outcomes):
    tempting = fmean(best.lower > 0 for best, _ in outcomes)
    better = fmean(confirmed.verdict is Verdict.BETTER for _, confirmed in outcomes)
    explored, held_out = (fmean(each.estimate for each in side) for side in zip(*outcomes, strict=True))
    print(
        f"{title}: best round {explored:+.1%}, above zero {tempting:.1%}; held out {held_out:+.1%}, BETTER {better:.1%}"
    )
    return explored, held_out, better


@pytest.mark.parametrize(("scope", "redrawn"), [(Scope.FROZEN, 0), (Scope.FROZEN, 0.25), (Scope.GENERAL, 0.25)])
def test_the_best_of_ten_useless_candidates_is_seldom_confirmed(draws, scope, redrawn):  # noqa: F811
    studies, size = draws((12, (20, 1)), (1000, (40, 2)))
    outcomes = [best_of_ten([1, study], *size, scope, redrawn) for study in range(studies)]
    explored, held_out, better = figures(f"{scope}, {redrawn} redrawn", outcomes)
    assert better <= 0.05 + (slack(0.05, studies) if studies < 1000 else 0)
    assert explored - held_out > 0.05


def test_a_real_gain_is_picked_and_confirmed(draws):  # noqa: F811
    outcomes = [best_of_ten([2, study], 40, 2, gain=0.3) for study in range(draws(4, 500))]
    assert figures("one gains 30 points", outcomes)[2] >= 0.7
