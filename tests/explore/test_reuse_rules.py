"""What the rules and the fixed choice allow to be reused, and what an auditor finds if the daemon does otherwise."""

import json
import random

import pytest
from msgspec.structs import replace

from ledgerd.audit.log_checks import Trust
from ledgerd.audit.verify_export import verify_export
from ledgerd.audit.verify_ledger import verify_ledger
from ledgerd.core import governance, reuse, runs
from ledgerd.plans.reuse import Obstacle
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Cause, Isolation, Measure, Reason, Sharing
from ledgerd_contracts.entries import EarlierUse, Source
from tests.explore.test_rounds import arms
from tests.support.exploring import HOST, Exploration
from tests.support.forging import export_of, forged_ledger
from tests.support.simulated import AMPLE, PRICES


def second_round(passes=lambda text, case: True, exploring=True, change=lambda study: None, **options):
    """Started, with nothing reused yet."""
    study = Exploration(passes, 3, 2, **options)
    study.explore("first")
    study.first = study.plan
    change(study)
    study.freeze("second", exploring).authorize(AMPLE)
    study.start(reusing=False)
    return study


def attempt_of(plan, case, arm, repetition=0):
    return Source(plan.digest, plan.latest[plan.units_of_case(case, arm)[repetition]].number)


def reusing(study, source, repetition=0, kept=()):
    decision = study.do(reuse.reuse, study.plan, study.plan.units_of_case(0, 0)[repetition], source, kept)
    return decision if isinstance(decision, Reason) else None


def test_the_choice_is_the_same_whatever_passed():
    def chosen(seed):
        draw = random.Random(seed)
        study = second_round(lambda text, case: draw.choice([True, False, Cause.TIMEOUT]))
        return [(each.unit, each.earlier.attempt.unit) for each in study.choices().chosen]

    assert all(chosen(seed) == [(unit, unit) for unit in range(0, 12, 2)] for seed in range(5))


def test_only_an_exploratory_plan_reuses():
    study = second_round(exploring=False)
    assert reusing(study, attempt_of(study.first, 0, 0)) is Reason.INVALID_TRANSITION


def test_results_are_taken_in_order_once_each_and_from_the_same_arm():
    study = second_round()
    assert reusing(study, attempt_of(study.first, 0, 1)) is Reason.NOT_REUSABLE
    assert reusing(study, attempt_of(study.first, 0, 0, 1)) is Reason.OUT_OF_ORDER
    assert reusing(study, Source("0" * 64, 0)) is Reason.UNKNOWN_PLAN
    assert reusing(study, first := attempt_of(study.first, 0, 0)) is None
    assert reusing(study, first, repetition=1) is Reason.NOT_REUSABLE
    assert reusing(study, Source(study.plan.digest, 0), repetition=1) is Reason.NOT_REUSABLE
    assert reusing(study, second := attempt_of(study.first, 0, 0, 1)) is Reason.INVALID_TRANSITION
    assert reusing(study, second, 1, (entries.KeptGrade("g", first, "g"),)) is Reason.NOT_REUSABLE
    assert reusing(study, second, 1, (entries.KeptGrade("g", second, "g"),)) is None
    assert (study.plan.committed_microusd, study.plan.latest[study.plan.units_of_case(0, 0)[1]].own_microusd) == (0, 10)


def test_a_changed_graders_grade_is_not_kept():
    study = second_round(change=setting(graders={"g": {"plugin": "contains"}}))
    first = attempt_of(study.first, 0, 0)
    assert reusing(study, first, kept=(entries.KeptGrade("g", first, "g"),)) is Reason.NOT_REUSABLE
    assert {each.regraded for each in study.choices().chosen} == {("g",)}


def setting(**changes):
    return lambda study: setattr(study, "settings", replace(study.settings, **changes))


def _running(study):
    study.start()


def _upgraded(study):
    control, candidate = study.first.design.arms
    study.first.design = replace(study.first.design, arms=(replace(control, program_version="0.9"), candidate))


def _forbidding(study):
    study.do(governance.set_policy, entries.PolicySet(None, reuse=Sharing.NONE))


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        (setting(host=HOST | {"temperature": 0.5}), Obstacle.CONDITIONS),
        (setting(host=HOST | {"max_output_tokens": 77}), None),
        (setting(round=2), None),
        (_upgraded, None),
        (_running, Obstacle.RUNNING),
        (_forbidding, Obstacle.POLICY),
    ],
)
def test_nothing_is_reused_across_a_difference(change, obstacle):
    study = second_round(change=change)
    choices = study.choices()
    assert (choices.chosen, len(choices.to_pay), set(choices.obstacles.values())) == ([], 12, {obstacle} - {None})
    assert reusing(study, attempt_of(study.first, 0, 0)) in (Reason.NOT_REUSABLE, Reason.REUSE_FORBIDDEN)


@pytest.mark.parametrize("theirs", [{"setup": "old"}, {"another setup": "old"}])
def test_nothing_is_reused_from_another_image(theirs):
    study = second_round()
    study.plan.image_ids, study.first.image_ids = {"setup": "new"}, theirs
    assert set(study.choices().obstacles.values()) == {Obstacle.IMAGE}
    assert reusing(study, attempt_of(study.first, 0, 0)) is Reason.NOT_REUSABLE


def test_costs_at_other_prices_are_not_compared():
    study = second_round(measure=Measure.COST)
    assert len(study.choices().chosen) == 6
    for attempt in study.first.attempts:
        attempt.run = replace(
            attempt.run, prices=(replace(PRICES[0], tiers=(replace(PRICES[0].tiers[0], output="2"),)),)
        )
    assert set(study.choices().obstacles.values()) == {Obstacle.PRICES}


def test_a_fault_is_no_result():
    study = second_round(lambda text, case: True if case else Cause.PROVIDER_ERROR)
    assert {study.plan.case_of(each.unit) for each in study.choices().chosen} == {1, 2}
    assert reusing(study, attempt_of(study.first, 0, 0)) is Reason.NOT_REUSABLE


def test_a_run_of_held_out_cases_must_own_up_to_their_use():
    study = Exploration(lambda text, case: True, 20, holdout=0.4)
    study.submit("first")
    study.freeze("second", exploring=False).authorize(AMPLE)
    for use in (None, EarlierUse((0,) * 8, ())):
        assert (
            study.do(runs.start, study.plan, 1, Isolation.SANDBOX, PRICES, False, None, use)
            is Reason.INVALID_TRANSITION
        )
    assert study.run().plan.earlier_use.times == (1,) * 8


def test_verify_finds_a_result_that_was_taken_from_another_case(site):
    site.run("explore", site.study(cases=2), "--max-usd", 1)
    plan = site.json("explore", site.study(cases=2, arms=arms("Be terse.")), "--max-usd", 1)["plan"]
    site.kill_daemon()
    lines = [json.loads(line) for (line,) in site.sql("SELECT entry FROM entries ORDER BY seq")]
    one, other = (each["body"] for each in lines if each["type"] == "REUSE")
    one["unit"], other["unit"] = other["unit"], one["unit"]
    database, note = forged_ledger(site, [json.dumps(each) for each in lines])
    for found in (
        verify_ledger(database, Trust(), index_too=False),
        verify_export(export_of(database, note, plan), Trust(), None),
    ):
        assert (found.failed_check, found.problem.endswith("from another case")) == ("reuse", True)
