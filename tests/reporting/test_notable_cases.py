"""Reports name the cases that differ, and an inconclusive one those that tell nothing."""

import re

from tests.support.graders import USES_MINE, install_grader
from tests.support.site import ARMS


def test_the_summary_lists_differing_cases_worst_first_and_those_that_tell_nothing(site, provider):
    provider.replies(
        {"if_prompt": "0?", "text": "no"},
        {"if_prompt": "1?", "if_instructions": "plain", "text": "no"},
        {"if_prompt": "2?", "if_instructions": "brief", "text": "no", "times": 1},
        {"if_prompt": "3?", "if_instructions": "kind", "text": "no"},
        {"if_prompt": "4?", "if_instructions": "kind", "fault": "400"},
        {"text": "yes"},
    )
    study = site.study(top="repetitions = 2", arms=f'{ARMS}\n[arms.third]\ninstructions = "Be kind."')
    shown = site.run("submit", study, "--max-usd", 1, code=3).stdout
    cases = site.json("report", study)["notable_cases"]
    assert [(each["case"], each["arm"], each["difference"]) for each in cases["differing"]] == [
        ("c3", "third", -1),
        ("c2", "candidate", -0.5),
        ("c1", "candidate", 1),
        ("c1", "third", 1),
        ("c4", "third", 0),
    ]
    assert (cases["always_passed"], cases["always_failed"]) == (["c5"], ["c0"])
    assert re.search(r"c4 +third +2 of 2 passed +2 missing", shown)
    command = re.search(r"Open one with: trialctl (.*)", shown)[1]
    assert re.match(r"c3/third/\d: SUCCEEDED, fail", site.run(*command.split()).stdout)
    for text in (shown, *(site.run("report", study, "--format", form).stdout for form in ("markdown", "html"))):
        assert "Cases where the arms differ" in text
        assert "Every attempt failed in 1 of 6 cases: c0" in text


def test_in_a_study_of_scores_two_passes_can_differ_and_a_long_list_is_cut(site):
    score = "1 if case.id == 'c0' or evidence.final_text == 'no' else int(case.id[1:]) / 20"
    install_grader(site, f"return Grade(Outcome.PASS, scores={{'x': {score}}})")
    graders = f'{USES_MINE}\n[analysis]\nscore = "own.x"\nrange = [0, 1]'
    shown = site.run("submit", site.study(cases=13, graders=graders), "--max-usd", 1).stdout
    assert re.search(r"\nc1 +candidate +100 of 100 +5 of 100 +-95 +c1/candidate/1\nc2 ", shown)
    assert "And 2 more" in shown
    assert site.json("report", "study")["notable_cases"]["always_passed"] == ["c0"]
