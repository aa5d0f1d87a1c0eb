import pytest

from ledgerd.analysis.holm import holm
from ledgerd.analysis.paired import Paired, verdict_of, wilson_interval
from ledgerd_contracts.codes import Scope
from tests.support.shared import shared_json

KNOWN = shared_json("statistics.json")


def cases(*sections):
    return pytest.mark.parametrize("case", [case for section in sections for case in KNOWN[section]])


def assert_known(case, **found):
    for name, value in case["output"].items():
        assert found[name] == pytest.approx(value, abs=case.get("tolerance", 1e-6)), name


def paired_of(given):
    if "wins" in given:
        pairs = [(0, 1)] * given["wins"] + [(1, 0)] * given["losses"] + [(1, 1)] * given["ties"]
        return Paired.of([[pair[0]] for pair in pairs], [[pair[1]] for pair in pairs], Scope.FROZEN)
    grids = (
        [[None if mark == "?" else int(mark) for mark in case] for case in given[arm]]
        for arm in ("control", "candidate")
    )
    return Paired.of(*grids, Scope(given["scope"]))


@cases("wilson")
def test_wilson(case):
    lower, upper = wilson_interval(case["input"]["passes"], case["input"]["n"], case["input"].get("alpha", 0.05))
    assert_known(case, lower=lower, upper=upper)


@cases("paired_interval", "non_inferiority", "scopes", "missing")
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
