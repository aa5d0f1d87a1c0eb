import math
from collections import Counter

import pytest

from ledgerd.analysis.measures import geometric_ratio
from ledgerd.analysis.paired import Paired, Sums, differences, holm, verdict_of, wilson_interval
from ledgerd.analysis.power import Assumptions
from ledgerd.analysis.report import reliability_of
from ledgerd.analysis.review_report import agreement_of
from ledgerd.analysis.sequential import Anytime, FiveLooks, boundary_for, log_evidence
from ledgerd.core.state import Reading
from ledgerd.core.stopping import blocks_at
from ledgerd_contracts.codes import Call, Stopping
from tests.support.shared import shared_json

KNOWN = shared_json("statistics.json")


def cases(*sections):
    return pytest.mark.parametrize("case", [case for section in sections for case in KNOWN[section]])


def assert_known(case, **found):
    for name, value in case["output"].items():
        assert found[name] == pytest.approx(value, abs=case.get("tolerance", 1e-6)), name


def paired_of(given):
    if "wins" in given:
        pairs = [1] * given["wins"] + [-1] * given["losses"] + [0] * given["ties"]
        return Paired.of(pairs, pairs, 1)
    if "range" in given:
        low, high = given["range"]
        arms = [[[(score - low) / (high - low)] for score in given[arm]] for arm in ("control", "candidate")]
    else:
        blocks = (
            given[arm] if given["scope"] == "general" else "".join(given[arm]) for arm in ("control", "candidate")
        )
        arms = [[[None if mark == "?" else int(mark) for mark in block] for block in arm] for arm in blocks]
    return Paired.of(differences(*arms, 0), differences(*arms, 1), len(arms[0][0]))


def differences_in(sequence):
    return [{"+": 1.0, "-": -1.0, "0": 0.0}[mark] for mark in sequence]


def assumed(given):
    return Assumptions(given["p0"], given["g"], given["rho"], given["tau"], given.get("margin", 0))


@cases("wilson")
def test_wilson(case):
    lower, upper = wilson_interval(case["input"]["passes"], case["input"]["n"], case["input"].get("alpha", 0.05))
    assert_known(case, lower=lower, upper=upper)


@cases("paired_interval", "non_inferiority", "scopes", "missing", "bounded_score")
def test_paired_interval(case):
    paired = paired_of(case["input"])
    lower, upper = paired.interval(case["input"].get("alpha", 0.05))
    assert_known(
        case,
        n=paired.worst.blocks,
        estimate_range=[paired.worst.estimate, paired.best.estimate],
        lower=lower,
        upper=upper,
        p=paired.p_value(),
        verdict=verdict_of(lower, upper),
        non_inferior=lower > -case["input"].get("margin", 0),
    )


@cases("holm")
def test_holm(case):
    adjusted, reject, interval_alpha = map(list, zip(*holm(case["input"]["p"], 0.05), strict=True))
    assert_known(case, adjusted=adjusted, reject=reject, interval_alpha=interval_alpha)


@cases("bonett_price_core")
def test_the_centre_and_error_are_bonett_and_prices(case):
    sums = paired_of(case["input"]).worst
    assert_known(case, lower=sums.centre - 1.959964 * sums.error, upper=sums.centre + 1.959964 * sums.error)


@cases("exact_operating_characteristics")
def test_exact_coverage(case):
    pairs, win, loss = case["input"].values()
    coverage = better = 0
    for wins in range(pairs + 1):
        for losses in range(pairs - wins + 1):
            ways = math.comb(pairs, wins) * math.comb(pairs - wins, losses)
            chance = ways * win**wins * loss**losses * max(0, 1 - win - loss) ** (pairs - wins - losses)
            sums = Sums(pairs, 1, wins - losses, wins + losses)
            lower, upper = Paired(sums, sums).interval(0.05)
            coverage += chance * (lower <= win - loss <= upper)
            better += chance * (lower > 0)
    assert_known(case, coverage=coverage, p_better=better)


@cases("sequential_constant")
def test_the_boundary(case):
    assert_known(case, B=boundary_for(0.05 / case["input"]["candidates"]))


@cases("sequential_run")
def test_five_looks(case):
    pairs, test = differences_in(case["input"]["sequence"]), FiveLooks(case["input"]["B"], 1)
    for look, known in enumerate(case["output"]["looks"], 1):
        assert test.call is Call.CONTINUE
        new = pairs[len(test.worst) : blocks_at(look, len(pairs), Stopping.FIVE_LOOKS)]
        test.look(new, new)
        (lower, upper), sums = test.interval_for(test.worst, test.best), Sums.of(test.best, 1)
        found = {
            "n": sums.blocks,
            "alpha": test.alpha,
            "lower": lower,
            "upper": upper,
            "m_over_s": sums.centre / sums.error,
        }
        assert found == pytest.approx(known, abs=1e-6)
    assert (verdict_of(lower, upper), test.call is Call.FUTILE) == (
        case["output"]["verdict"],
        case["output"]["stopped_for_futility"],
    )
    assert test.call is not Call.CONTINUE or test.looks == 5


@cases("e_process")
def test_anytime(case):
    pairs = differences_in(case["input"]["sequence"])
    lower, upper = Anytime(0.05, None).interval_for(pairs, pairs)
    better, worse = (math.exp(log_evidence(Counter(sign * each for each in pairs), 0)) for sign in (1, -1))
    assert_known(case, e_better=better, e_worse=worse, lower=lower, upper=upper)


@cases("power")
def test_power(case):
    assert_known(case, power=assumed(case["input"]).power(case["input"]["n"], case["input"]["d"]))


@cases("minimum_detectable_effect")
def test_detectable_effect(case):
    assert_known(case, mde=assumed(case["input"]).detectable_effect(case["input"]["n"]))


@cases("required_blocks")
def test_blocks_needed(case):
    assert_known(case, n=assumed(case["input"]).blocks_needed(case["input"]["d"]))


@cases("pass_k")
def test_pass_k(case):
    repetitions, passes, k = case["input"].values()
    readings = [[Reading(each < count, 0) for each in range(repetitions)] for count in passes]
    [found] = [each for each in reliability_of(readings) if each.k == k]
    assert_known(case, pass_at_k=found.pass_at_k[0], pass_hat_k=found.pass_hat_k[1])


@cases("cost_ratio")
def test_cost_ratio(case):
    ratio, lower, upper = geometric_ratio(case["input"]["control"], case["input"]["candidate"], 0.05)
    assert_known(case, geometric_ratio=ratio, lower=lower, upper=upper)


@cases("cohen_kappa")
def test_kappa(case):
    table = case["input"]["table"]
    rows = [(one, other) for one, row in enumerate(table) for other, count in enumerate(row) for _ in range(count)]
    found = agreement_of(rows)
    assert_known(case, kappa=found.kappa, agreement=found.raw)


@cases("krippendorff_alpha")
def test_alpha(case):
    rows = list(zip(*case["input"]["raters"], strict=True))
    assert_known(case, alpha=agreement_of(rows, case["input"]["level"] == "interval").alpha)
