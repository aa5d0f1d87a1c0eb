"""The real Claude Code, in a Harbor task's own container."""

import pytest

from tests.support.tasks import GRADERS, task

STUDY = f"""edition = 2
name = "study"
cases = "task"
[host]
plugin = "claude"
provider = "local-anthropic"
model = "my-model"
max_output_tokens = 1000
max_usd_per_attempt = 1
[arms.control]
[arms.candidate]
instructions = "Be thorough."
{GRADERS}
"""


@pytest.mark.lengthy
def test_it_solves_a_task_and_is_offered_the_tasks_skill(site, podman):
    solution = "echo hello > /etc/greeting && echo done > out.txt"
    files = task(
        ["grep hello /etc/greeting", "[ -s /app/out.txt ]"],
        solution,
        '[environment]\nskills_dir = "/skills"',
        "COPY skills /skills",
    )
    files["environment/skills/greet/SKILL.md"] = (
        "---\nname: greet\ndescription: Writes the house greeting.\n---\nSay hello."
    )
    site.write(site.root / "study/task", files)
    site.provider.replies(
        {"if_request": "Be thorough.", "steps": [{"shell": solution}], "text": "Done."}, {"text": "No."}
    )
    site.run("submit", site.write(site.root / "study", {"study.toml": STUDY}), "--max-usd", 20, "--no-check")
    assert [arm["passed"] for arm in site.json("report", "study")["arms"].values()] == [0, 1]
    changed = [each["path"] for each in site.evidence("task/candidate/1")["workspace"]["files"]]
    assert changed == ["out.txt", "/etc/greeting"]
    assert all("Writes the house greeting." in str(each.body) for each in site.provider.seen)
