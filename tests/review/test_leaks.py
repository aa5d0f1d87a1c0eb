"""What an output may not show a rater: its arm's name and files, and the model's own answer."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from ledgerd.log.checking import RuleChecker
from ledgerd.log.store import Reader
from ledgerd.review.arm_leaks import names_arm
from ledgerd.review.json_outputs import JsonOutput
from ledgerd.review.outputs import Outputs
from ledgerd.study.settings import QuestionSection
from ledgerd_contracts.codes import QuestionType
from tests.support.reviews import hand_in, packet_of, sign_in

FINDINGS = '{"findings": [{"text": "a } in [1]", "severity": "major"}]}'
AGENT = f"""
test -f HINTS.md && echo 'Candidate: done.' && echo more >> HINTS.md
printf old > src/old.txt; : > README.md; echo x > run.sh; chmod +x run.sh; ln -s run.sh link; echo x > a.pyc
echo 'Here is what I found: {FINDINGS} Anything else?'
"""
AS_IN_THE_FIRST_FORMAT = {
    "HINTS.md": "@@ -1 +1,2 @@\n secret\n+more",
    "README.md": "@@ -1 +0,0 @@\n-hello",
    "a.pyc": "@@ -0,0 +1 @@\n+x",
    "link": "(a link, a binary file or a very long one)",
    "run.sh": "@@ -0,0 +1 @@\n+x",
    "src/old.txt": "",
}
REVIEW = """
[review]
guide = "Be fair."
raters = 1
[review.questions.q]
ask = "How serious?"
type = "choice"
choices = ["major", "minor"]
good = "major"
each = "findings"
predicted = "severity"
primary = true
"""


def taken_apart(text, each="findings", packet_format=2):
    question = QuestionSection(
        ask="?", type=QuestionType.CHOICE, choices=["major", "minor"], each=each, predicted="severity"
    )
    return JsonOutput(text, {"q": question}, packet_format)


def test_a_rater_sees_real_diffs_and_nothing_of_the_arm_or_the_prediction(site, sandbox, browse):
    arms = '[arms.control]\n[arms.candidate]\nfiles = { "HINTS.md" = "hints.md" }'
    study = site.write(site.agent_study(AGENT, arms=arms, graders=REVIEW), {"hints.md": "secret\n"})
    site.run("submit", study, "--max-usd", 1)
    flags = site.json("review", "packet", "study", code=3)["flags"]
    assert flags == [{"unit": "one/candidate/1", "why": "names its arm"}]
    outputs = packet_of(site, "--flagged", "keep", "-o", "packet.html")["outputs"]
    assert outputs[0]["changes"] == outputs[1]["changes"]

    page = sign_in(browse((site.root / "packet.html").as_uri()), "script")
    expect(page.locator(".diff > :first-child")).to_have_text(
        [
            "README.md emptied −1",  # noqa: RUF001
            "link added, a link +1",
            "run.sh added, executable +1",
            "src/old.txt +1 −1",  # noqa: RUF001
            "and 1 generated file caches and compiled files are left out",
        ]
    )
    expect(page.locator(".diff").nth(3)).to_contain_text("No newline at end of file")
    expect(page.locator(".item .text")).to_have_text("a } in [1]")
    assert not [each for each in ("severity", "HINTS", "secret") if each in page.content()]

    hand_in(site, "script", [{"id": each["items"][0]["id"], "q": "major"} for each in outputs])
    question = site.json("review", "finalize", "study")["review"]["questions"]["q"]
    assert [each["prediction"]["raw"] for each in question["arms"].values()] == [1, 1]

    with closing(Reader(site.home.database)) as reader:
        (conduct := RuleChecker()).read(reader.entries())
        (plan,) = conduct.state.plans.values()
        assert Outputs(reader, plan, packet_format=1).blind(1, "id").changes == AS_IN_THE_FIRST_FORMAT


@pytest.mark.parametrize(
    "text",
    [
        f"See [1] and {{this}}.\n{FINDINGS}",
        f"{FINDINGS}\nI hope that helps.",
        f"```py\nx = {{}}\n```\nSo:\n  ``` JSON\r\n{FINDINGS}\r\n```",
        f"~~~\n{FINDINGS}\n~~~",
        f"At first {FINDINGS.replace('major', 'minor')}, but then `{FINDINGS}`.",
        f"**Severity:** major\n{FINDINGS}",
        f"## Severity\n\nmajor\n| severity | minor |\nIts severity is major.\n{FINDINGS}",
        f"| What | **Severity** |\n|---|---|\n| One | major |\n| Two | minor |\n{FINDINGS}",
    ],
)
def test_json_is_found_wherever_it_stands(text):
    found = taken_apart(text)
    assert (found.predictions, found.lists) == ({"q": ["major"]}, {"findings": [{"text": "a } in [1]"}]})
    assert "major" not in found.text
    assert "minor" not in found.text


@pytest.mark.parametrize("text", [FINDINGS[:-2], FINDINGS.replace('"', "'"), FINDINGS.replace("findings", "other")])
def test_a_prediction_is_hidden_where_it_cannot_be_read(text):
    found = taken_apart(text)
    assert (found.predictions, "major" in found.text, "a } in [1]" in found.text) == ({}, False, True)


def test_a_footnote_or_a_checkbox_is_no_bare_list():
    assert taken_apart('So: [{"severity": "minor"}]\n- [ ] see x["a"] and [1]', ".").predictions == {"q": ["minor"]}
    assert taken_apart("As [1] says, - [ ] there is none.", ".").lists == {}


def test_a_packet_of_the_first_format_is_made_again_as_it_was():
    assert taken_apart(f"So: {FINDINGS}", packet_format=1).text == f"So: {FINDINGS}"


@pytest.mark.parametrize(
    ("arm", "text", "is_flagged"),
    [
        ("terse", "terse here. Yes.", True),
        ("terse", "Yes, says the __TERSE__ one", True),
        ("few-shot", '{"by": "Few_Shot"}', True),
        ("v2", "Done (v2).", True),
        ("简短", "我是简短组", True),
        ("terse", "Tersely put.", False),
        ("a", "A cat sat on a mat.", False),
        ("a", "A", False),
        ("a", "**A:** A cat.", True),
        ("new", "It needs a new test.", False),
        ("new", "Fine.\n[new] Done.", True),
        ("control", "Use version control.", False),
        ("control", "Control says: use it.", True),
    ],
)
def test_an_arms_name_is_flagged_unless_it_is_just_a_word(arm, text, is_flagged):
    assert names_arm(arm, text, "What is version control?") == is_flagged
