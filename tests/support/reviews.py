"""A study of code reviews with a blinded review. Every label made here is scripted."""

import json
import subprocess

from tests.support.hostile import MARKUP
from tests.support.site import CHAT

ARMS = """
[arms.baseline-zq]
instructions = "List whatever strikes you in the patch."
[arms.candidate-zq]
instructions = "Report only defects that you can prove."
prompt_template = "Scrutinize this. {{prompt}}"
"""
REVIEW = """
[graders.judge-zq]
plugin = "judge"
model = "my-model"
rubric = "Is it useful?"

[review]
guide = "guide.md"

[review.questions.useful]
ask = "Would this review help the author?"
type = "yes-no"
primary = true

[review.questions.clarity]
ask = "How clear is it?"
type = "scale"
allow_unresolved = true

[review.questions.severity]
ask = "How serious is this finding?"
type = "choice"
choices = ["major", "minor", "wrong"]
each = "findings"
predicted = "severity"
"""
GUIDE = """# Judging a review

Read the task, then the review. Judge what it says, **not** how long it is.

- *Useful*: the author would change something for the better.
- *Clarity*: 1 cannot be followed, and 5 needs no second reading.

| Severity | Means |
|---|---|
| major | It breaks for some input |
| minor | True, and harmless |
| wrong | It is not so |

<script>document.title = "hacked"</script>
"""
SHARP = {
    "summary": "The loop reads past the end.",
    "findings": [
        {"text": "Off by one in the loop", "severity": "major"},
        {"text": f"Unused import {'x' * 300}", "severity": "major"},
    ],
}
VAGUE = {"summary": f"Looks fine. {MARKUP}", "findings": []}


def run_reviewed_study(site, provider, cases=6, review=REVIEW):
    provider.replies(
        {"if_instructions": "Is it useful?", "if_prompt": "Off by", "text": '{"reason": "r", "verdict": "pass"}'},
        {"if_instructions": "Is it useful?", "text": '{"reason": "r", "verdict": "fail"}'},
        {"if_instructions": "can prove", "text": json.dumps(SHARP)},
        {"text": f"```json\n{json.dumps(VAGUE)}\n```"},
    )
    host = CHAT.replace("= 50", "= 500")
    study = site.study(cases=cases, top="repetitions = 2", host=host, arms=ARMS, graders=review)
    rows = "".join(f"case-zq{number},Review patch {number}.,hoped-zq\n" for number in range(cases))
    site.write(study, {"guide.md": GUIDE, "cases.csv": f"id,prompt,expected\n{rows}"})
    return site.run("submit", study, "--max-usd", 2)


def packet_of(site, *options):
    site.run("review", "packet", "study", "-o", "packet.json", *options)
    return json.loads((site.root / "packet.json").read_text())


def scripted_rows(packet):
    rows = []
    for output in packet["outputs"]:
        sharp = "loop" in output["text"]
        rows.append({"id": output["id"], "useful": "yes" if sharp else "no", "clarity": "5" if sharp else "2"})
        for item in output.get("items", []):
            rows.append({"id": item["id"], "severity": "major" if "loop" in item["text"] else "minor"})
    return rows


def hand_in(site, rater, rows, *options, code=0, command="submit", study="study", kind="model"):
    (site.root / "labels.json").write_text(json.dumps({"labels": rows}))
    stated = ["--rater", rater, "--kind", kind, "--blind"]
    return site.run("review", command, study, "labels.json", *stated, *options, code=code)


def link_for(site, rater, *options, study="study"):
    return site.run("review", "open", study, "--rater", rater, *options).stdout.strip()


def chosen(page):
    """The answer to each question on show, or an empty string."""
    marked = "(slots) => slots.map((each) => each.querySelector('[aria-checked=true]')?.value ?? '')"
    return page.locator(".slot").evaluate_all(marked)


def state_blinding(page):
    page.get_by_label("A model").check()
    page.get_by_label("I did not know").check()


def sign_in(page, rater):
    page.get_by_label("Your name").fill(rater)
    page.keyboard.press("Enter")
    return page


def downloaded(page, button, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file


def run_shown_command(site, page):
    """Through a shell, as it would be pasted."""
    command = page.locator("#handing .command").text_content()
    subprocess.run(["sh", "-c", command], env=site.env, cwd=site.root, check=True, capture_output=True)
    return command
