"""Verdicts on cost, tokens, time and turns."""

import csv
import io
import itertools
import json
import random

import pytest

from ledgerd.analysis.findings import ratio_interval
from ledgerd.analysis.sign_flips import UNBOUNDED, lower_limit, upper_limit
from ledgerd_contracts.codes import Cause, Measure, Scope
from ledgerd_contracts.prices import Usage
from tests.support.forging import members_of, write_zip
from tests.support.simulated import Simulated, costing
from tests.support.site import CHAT, GRADERS

BY_COST = f'{GRADERS}\n[analysis]\nmeasure = "cost"\nmargin = 0.15'
ROOMY = CHAT.replace("50", "20000")


def answer(case, arm, tokens, text="yes"):
    usage = {"input_uncached": 5, "output": tokens - 1}
    return {"if_prompt": f" {case}?", "if_instructions": ("plain", "brief")[arm], "text": text, "usage": usage}


def usual(case):
    return 400 + 37 * (case * 7 % 13)


CANDIDATES = {
    "cheaper in most cases, and dearer in total": lambda case: (
        usual(case) * 10 if case % 10 == 0 else usual(case) // 4,
    ),
    "cheap because it gives up": lambda case: (usual(case) // 10, "no" if case % 2 else "yes"),
    "a true saving": lambda case: (round(usual(case) * (0.65, 0.75, 0.85)[case % 3]),),
}


@pytest.mark.parametrize(
    ("name", "verdict", "said"),
    [
        ("cheaper in most cases, and dearer in total", "INCONCLUSIVE", "% more (96% interval"),
        ("cheap because it gives up", "WORSE", "and passes less often (-50 points"),
        (
            "a true saving",
            "BETTER",
            "costs 25% less (96% interval 22% to 28% less) and passes as often, within 15 points",
        ),
    ],
)
def test_the_verdict_is_about_the_bill_and_verify_works_it_out_again(site, unmarked, name, verdict, said):
    candidate = CANDIDATES[name]
    unmarked.replies(
        *(each for case in range(30) for each in (answer(case, 0, usual(case)), answer(case, 1, *candidate(case))))
    )
    site.run("submit", site.study(cases=30, top="edition = 2", host=ROOMY, graders=BY_COST), "--max-usd", 5)
    report = site.json("report", "study", "--gate", code=int(verdict != "BETTER"))
    (found,), bills = report["comparisons"], [arm["charged_microusd"] for arm in report["arms"].values()]
    assert bills == [15 * sum(map(usual, range(30))), 15 * sum(candidate(case)[0] for case in range(30))]
    assert (found["verdict"], found["estimate"]) == (verdict, pytest.approx(bills[1] / bills[0]))
    assert found["lower"] < found["estimate"] == found["ratios"]["cost"]["ratio"] < found["upper"]
    assert said in report["headline"]
    own = report["arms"]["candidate"]
    assert (own["per_attempt_microusd"], own["per_solved_microusd"]) == (
        round(bills[1] / 30),
        round(bills[1] / own["passed"]),
    )

    site.run("export", "study", "--no-evidence", "-o", "study.zip")
    assert site.json("verify", "study.zip")["headline"] == report["headline"]
    members = members_of(site.root / "study.zip")
    edited = json.loads(members["report.json"])
    edited["comparisons"][0]["upper"] -= 0.001
    write_zip(site.root / "edited.zip", members | {"report.json": json.dumps(edited)})
    assert site.json("verify", "edited.zip", code=1)["failed_check"] == "verdict"
    if verdict == "BETTER":
        shown = {
            form: site.run("report", "study", "--format", form).stdout for form in ("markdown", "junit", "html", "csv")
        }
        assert all("per solved case" in shown[form] for form in ("markdown", "junit", "html"))
        assert "Change in total cost from control" in shown["html"]
        assert (
            float(list(csv.DictReader(io.StringIO(shown["csv"])))[1]["arm_usd_per_solved"])
            == own["per_solved_microusd"] / 1e6
        )


@pytest.mark.parametrize(
    ("analysis", "said"),
    [
        ('measure = "price"', "measure"),
        ('measure = "cost"\nstopping = "anytime"', 'this `measure` needs stopping = "fixed"'),
        ('extensions = 1\nstopping = "anytime"', 'this `extensions` needs stopping = "fixed"'),
        ("extensions = 2", "must be 0 or 1"),
    ],
)
def test_an_analysis_that_cannot_be_is_refused_before_anything_is_frozen(site, analysis, said):
    assert said in site.run("plan", site.study(graders=f"{GRADERS}\n[analysis]\n{analysis}"), code=2).stderr


def test_the_limits_are_where_a_sign_flip_test_begins_to_reject():
    draw = random.Random(1)
    control, candidate = (tuple(draw.randrange(1, 1000) for _ in range(9)) for _ in range(2))

    def is_rejected(ratio):
        gaps = [theirs / ratio - ours for ours, theirs in zip(control, candidate, strict=True)]
        sums = [sum(map(float.__mul__, gaps, signs)) for signs in itertools.product((1.0, -1.0), repeat=9)]
        return min(sum(each <= sums[0] for each in sums), sum(each >= sums[0] for each in sums)) / 512 < 0.025

    lower, upper = (limit(control, candidate, 0.05, "seed").ratio for limit in (lower_limit, upper_limit))
    near = (lower * 0.9999, lower * 1.0001, upper * 0.9999, upper * 1.0001)
    assert [is_rejected(each) for each in near] == [True, False, False, True]


def test_the_flips_never_change_since_stored_verdicts_rest_on_them():
    amounts = [tuple(1 + (block * step) % 997 for block in range(300)) for step in (31, 57)]
    limits = [limit(*amounts, 0.05, "flips:0:1").ratio for limit in (lower_limit, upper_limit)]
    assert limits == pytest.approx([0.9040529684625153, 1.1009865089994446], abs=1e-12)


def saving(case, repetition, arm):
    return True, costing((1000 + case) * (0.75 if arm else 1))


def verdict_of(agent, cases=30, **analysis):
    return Simulated(agent, cases, **{"measure": Measure.COST} | analysis).run().report()


def test_too_few_pairs_or_no_cost_at_all_rule_nothing_out():
    assert [verdict_of(saving, cases).comparisons[0].upper for cases in (5, 6)] == [
        UNBOUNDED,
        pytest.approx(0.75, 0.01),
    ]
    free = verdict_of(lambda *_: (True, costing(0)))
    assert (free.comparisons[0].verdict, "has no known cost to compare" in free.headline) == ("INCONCLUSIVE", True)


def test_each_measure_counts_its_own_amount():
    def agent(case, repetition, arm):
        return True, *[Usage(0, 10, cache_write=30 + case)] * (2 if arm else 4), *[costing(100)] * arm

    ratios = verdict_of(agent, 10, measure=Measure.TURNS).comparisons[0].ratios
    assert {name: (each.control, each.candidate) for name, each in ratios.items() if name != "cost"} == {
        "tokens": (1780, 1890),
        "turns": (40, 30),
    }


def test_an_attempt_that_was_cut_short_never_counts_as_a_cheap_one():
    def crashing(every):
        return lambda case, _, arm: (
            (Cause.NONZERO_EXIT, costing(10)) if arm and case % every == 0 else (True, costing(1000))
        )

    (found,) = verdict_of(crashing(2)).comparisons
    assert (found.estimate_range, found.verdict) == (pytest.approx((0.505, 1)), "INCONCLUSIVE")
    one_lost = verdict_of(lambda case, _, arm: crashing(99)(case, 0, arm) if case == 0 else saving(case, 0, arm))
    assert one_lost.comparisons[0].verdict == "BETTER"


def test_a_retried_units_earlier_attempts_are_not_the_agents_cost():
    faults = iter([(Cause.PROVIDER_ERROR, costing(50_000))])
    report = verdict_of(lambda case, _, arm: next(faults, None) or saving(case, 0, arm) if arm else saving(case, 0, 0))
    assert (report.comparisons[0].verdict, report.comparisons[0].estimate) == ("BETTER", pytest.approx(0.75, 0.001))


@pytest.mark.parametrize(
    ("ratio", "control_passes", "candidate_passes", "margin", "verdict"),
    [
        (0.5, 30, 10, None, "INCONCLUSIVE"),
        (0.5, 30, 25, None, "INCONCLUSIVE"),
        (0.5, 30, 27, None, "BETTER"),
        (0.5, 1, 0, "0.3", "INCONCLUSIVE"),
        (0.5, 30, 27, "0.15", "INCONCLUSIVE"),
        (0.5, 30, 27, "0.3", "BETTER"),
        (2, 30, 30, "0.15", "WORSE"),
        (2, 0, 30, "0.15", "INCONCLUSIVE"),
    ],
)
def test_passing_guards_the_verdict_both_ways(ratio, control_passes, candidate_passes, margin, verdict):
    def agent(case, repetition, arm):
        return case < (control_passes, candidate_passes)[arm], costing(1000 * ratio**arm)

    assert verdict_of(agent, margin=margin).comparisons[0].verdict == verdict


def test_a_gain_in_passing_leads_the_headline_although_the_study_asks_about_cost():
    report = verdict_of(lambda case, _, arm: (arm == 1 or case < 10, costing(1000 + 200 * arm)), margin="0.2")
    assert report.headline.startswith(
        "On these 30 cases, arm1 passes more often (+67 points, interval +40 to +85) and costs 20% more"
    )
    assert "no extension is needed" in report.extension.doubt


@pytest.mark.parametrize(("version", "code", "ratio"), [(1, "not_cheaper", 0.36), (2, "not_cheaper", 1.225)])
def test_a_plan_keeps_the_ratio_of_its_version(version, code, ratio):
    def agent(case, repetition, arm):
        return True, costing(1000 if not arm else 10_000 if case % 10 == 0 else 250)

    report = verdict_of(agent, version=version, measure=None, extensions=0, least_blocks=None, gates=("cheaper",))
    assert (report.gate.reasons, report.comparisons[0].ratios["cost"].ratio) == ([code], pytest.approx(ratio, 0.01))


def test_the_gate_cheaper_needs_the_totals_interval_below_one():
    def agent(case, repetition, arm):  # The geometric mean's interval is well below 1, and the bill a little.
        return True, costing(1000 if not arm else 7000 if case % 10 == 0 else 250)

    old = {"version": 1, "extensions": 0, "least_blocks": None}
    gates = [verdict_of(agent, measure=None, gates=("cheaper",), **more).gate.decision for more in (old, {})]
    assert gates == ["keep", "reject"]


def test_a_saving_that_other_attempts_cache_made_is_named_and_is_no_verdict():
    def agent(case, repetition, arm):
        return (
            True,
            Usage(0, 100 + case, cache_read=5000 * arm, cache_write=5000 * (1 - arm)),
            Usage(0, 9, cache_read=5000),
        )

    report = verdict_of(agent, scope=Scope.GENERAL)
    assert report.comparisons[0].estimate < 0.2
    assert (report.comparisons[0].verdict, "cache decided" in report.headline) == ("INCONCLUSIVE", True)
    reads = [(arm.cache_read_tokens, arm.shared_cache_tokens) for arm in report.arms.values()]
    assert reads == [(150_000, 0), (300_000, 150_000)]


@pytest.mark.parametrize(
    ("lower", "upper", "words"),
    [
        (0.69, 0.86, "14% to 31% less"),
        (0.9, 1.004, "10% less to 0.4% more"),
        (1.1, 2.5, "10% to 150% more"),
        (0.5, UNBOUNDED, "50% less to any amount more"),
        (0, UNBOUNDED, "unbounded"),
    ],
)
def test_an_interval_in_words(lower, upper, words):
    assert ratio_interval(Measure.COST, lower, upper) == words
