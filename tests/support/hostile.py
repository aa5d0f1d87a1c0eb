"""A study in which every private text is a canary, and every text that a user or model chose tries to act."""

import csv

from tests.support.site import ARMS

MARKUP = "</script><img src=x onerror=\"document.title='hacked'\"><!-- \x1b[31m\u202e"
CASE_IDS = ["=cmd|'/c calc'!A1", "<b>bold</b> | [link](https://example.com) @someone", 'a&b "c"', "plain"]
CANARIES = ["canary-prompt", "canary-expected", "canary-answer", "canary-instructions"]


def run_hostile_study(site, provider):
    provider.replies(
        {"if_prompt": "plain", "if_instructions": "brief", "fault": "cut-stream"},
        {"if_instructions": "brief", "text": f"canary-expected {MARKUP}"},
        {"text": f"canary-answer {MARKUP}"},
    )
    study = site.study(
        arms=ARMS.replace("Be brief.", "Be brief. canary-instructions </div><script>"), top="repetitions = 2"
    )
    with (study / "cases.csv").open("w") as file:
        csv.writer(file).writerows(
            [["id", "prompt", "expected"], *([name, f"canary-prompt {name}", "canary-expected"] for name in CASE_IDS)]
        )
    site.run("submit", study, "--max-usd", 1, code=3)
    return study
