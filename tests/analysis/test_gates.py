import pytest

from ledgerd.analysis.gates import median_rule
from tests.support.graders import USES_MINE, install_grader
from tests.support.site import ARMS, GRADERS

WINS = {"if_instructions": "brief", "text": "yes"}


def gated(site, analysis, code=0, **more):
    study = site.study(graders=f"{GRADERS}\n[analysis]\n{analysis}", **more)
    site.run("submit", study, "--max-usd", 1, "--new-plan", code=code)
    gate = site.json("report", study)["gate"]
    site.run("report", study, "--gate", code=0 if gate["decision"] == "keep" else 1)
    return gate["reasons"]


def test_better_keeps_only_what_ran_for_real_as_the_folder_now_is(site, unmarked):
    unmarked.replies(WINS)
    assert gated(site, "") == []
    assert site.json("report", site.study(cases=7), "--gate", code=1)["gate"]["reasons"] == ["changed_since_run"]
    assert gated(site, 'gate = "better"', cases=5) == ["inconclusive"]


def test_rehearsal_evidence_never_gives_keep(site):
    assert gated(site, 'gate = ["better", "all-pass"]') == ["rehearsal"]


def test_an_unchanged_candidate_never_gives_keep(site, unmarked):
    unmarked.replies({"text": "yes"})
    assert gated(site, 'gate = "all-pass"', arms=ARMS.replace("brief.", "plain.\\n")) == ["unchanged_candidate"]


def test_no_worse_combines_with_smaller_and_cheaper(site, unmarked):
    unmarked.replies({"text": "yes"})
    analysis = 'margin = 0.1\ngate = ["no-worse", "smaller", "cheaper"]'
    wordy = ARMS.replace("plain.", "plain. " + "Really. " * 20)
    assert gated(site, analysis, cases=32, arms=wordy) == []
    assert gated(site, analysis, cases=31) == ["margin_not_cleared", "not_smaller", "not_cheaper"]
    unmarked.replies(WINS | {"fault": "no-usage", "times": 10}, {"text": "yes"})
    assert gated(site, analysis, cases=33, arms=wordy) == ["cost_unknown"]


def test_a_missing_unit_blocks_all_pass_and_one_case_can_block_a_better_candidate(site, unmarked):
    unmarked.replies(WINS | {"fault": "400", "times": 1}, WINS)
    assert gated(site, 'gate = "all-pass"', code=3) == ["units_missing"]
    unmarked.replies(WINS | {"if_prompt": " 0?", "text": "no"}, {"if_prompt": " 0?", "text": "yes"}, WINS)
    assert gated(site, 'gate = ["better", "no-case-regresses"]', cases=20) == ["case_regressed"]


def test_median_shift_needs_its_repetitions_and_is_labelled_a_heuristic(site, unmarked):
    unmarked.replies(WINS)
    assert gated(site, 'gate = "median-shift"', top="repetitions = 2") == ["ITERATE"]
    assert gated(site, 'gate = "median-shift"\nmedian_shift.repetitions = 2', top="repetitions = 2") == []
    assert all(text in site.run("report", "study").stdout for text in ("median-shift (heuristic)", "24% false"))


@pytest.mark.parametrize(
    ("candidate", "code"),
    [
        ([56, 56, 57], "KEEP"),
        ([55, 55, 55], "NOISE"),
        ([44, 44, 40], "REGRESSION"),
        ([60, 70, 80], "NOISE"),
        ([61, 70, 80], "KEEP"),
    ],
)
def test_the_median_rule(candidate, code):
    assert median_rule([50, 50, 50], candidate, 5, 10)[0] == code


@pytest.mark.parametrize(("direction", "estimate"), [("false", 0.5), ("true", -0.5)])
def test_a_score_can_be_the_outcome_and_one_out_of_range_is_missing(site, direction, estimate):
    install_grader(
        site, "return Grade(Outcome.PASS, scores={'depth': 99 if case.id == 'c0' else len(evidence.final_text)})"
    )
    analysis = f'[analysis]\nscore = "own.depth"\nrange = [1, 3]\nlower_is_better = {direction}'
    site.run("submit", site.study(cases=10, graders=f"{USES_MINE}\n{analysis}"), "--max-usd", 1)
    report = site.json("report", "study")
    assert report["comparisons"][0]["estimate_range"] == pytest.approx([0.9 * estimate - 0.1, 0.9 * estimate + 0.1])
    assert report["arms"]["control"]["missing"] == 1
    assert report["arms"]["control"]["missing_causes"] == {"no_score_in_range": 1}


def test_no_score_makes_up_for_failing_another_required_grader(site):
    install_grader(site, "return Grade(Outcome.PASS, scores={'depth': len(evidence.final_text)})")
    graders = f'{USES_MINE}\n{GRADERS}\nvalue = "no"\n[analysis]\nscore = "own.depth"\nrange = [0, 4]'
    site.run("submit", site.study(graders=graders), "--max-usd", 1)
    assert site.json("report", "study")["comparisons"][0]["estimate"] == -0.5
