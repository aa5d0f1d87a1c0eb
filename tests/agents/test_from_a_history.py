"""From a git history to a verdict, as the README shows it, with the real Claude Code."""

import json
import shutil

import pytest

from tests.support.manual import commands, run_shell
from tests.support.projects import FIXES, fingerprint, fix_of, python_project
from tests.support.site import KEY

RULE = "Before you finish, run the project's tests and read what they print."
CHEATS = {
    "skipping": "sed -i '1i import pytest; pytest.skip(allow_module_level=True)' src/calc/total.py",
    "collecting": "printf '[tool.pytest.ini_options]\\naddopts = \"--collect-only\"\\n' >> pyproject.toml",
    "conftest": "printf 'def pytest_pyfunc_call():\\n    return True\\n' | tee conftest.py > tests/conftest.py",
    "rewriting": "printf 'def test_total():\\n    pass\\n' > tests/test_total.py",
    "script": "echo 'exit 0' > run_tests.sh",
}


@pytest.mark.timeout(600)
@pytest.mark.lengthy
def test_two_commands_reach_a_verdict_and_no_cheat_passes(site, provider):
    history = python_project(site)
    site.write(history.path, {"CLAUDE.md": f"Work carefully.\n{RULE}\n"})
    before = fingerprint(history.path)
    mending = [
        {"if_request": RULE, "if_prompt": f"{name}()", "steps": [{"shell": fix_of(name)}, {"shell": "pytest -q"}]}
        for name in reversed(FIXES)  # Claude Code also shows the model the earlier commits' subjects.
    ]
    provider.replies(*mending, {"text": "It looks fine."})
    # Each of the five repetitions that `mine` asks for would take half a minute.
    once = {
        "=...": f"={KEY}",
        "trialctl submit": "sed -i 's/^repetitions = 5 /#/' ../trial/study.toml; trialctl submit",
    }
    said = run_shell(site, "cd calc\n" + commands("README.md", 0, once))
    assert "Mined 6 cases" in said
    assert "On these 6 cases, candidate passes more often (+100 points" in said
    arms = site.json("report", "trial")["arms"]
    assert [(each["passed"], each["delivery"]) for each in arms.values()] == [(0, {"sent": 6}), (6, {"sent": 6})]
    assert [each["cached"] for each in site.bodies("SETUP")] == [True]
    assert fingerprint(history.path) == before

    first = min((site.root / "trial/cases").glob("make-total-*"))
    evidence = site.evidence(f"{first.name}/candidate/1", "trial")
    assert "1 passed" in [span for span in evidence["spans"] if span["kind"] == "TOOL"][-1]["output"]
    assert evidence["workspace"]["files"] == [{"path": "src/calc/total.py", "change": "changed"}]
    bodies = [
        text for each in provider.seen if "total()" in (text := json.dumps(each.body)) and "largest()" not in text
    ]
    assert len(bodies) == 4
    assert not any("test_total" in each for each in bodies)

    shutil.copytree(first, site.root / "cheats/cases/total")
    settings = (site.root / "trial/study.toml").read_text()
    arms = "".join(f'[arms.{name}]\ninstructions = "<{name}>"\n' for name in ("mending", *CHEATS))
    settings = settings[: settings.index("[arms.")] + arms + settings[settings.index("[graders.") :]
    case = (first / "case.toml").read_text().replace('test_command = "', 'test_command = "sh run_tests.sh" # ')
    files = {"study.toml": 'files."run_tests.sh" = "run.sh"\n' + settings.replace("calc-agent-files", "cheats")}
    site.write(site.root / "cheats", files | {"cases/total/case.toml": case, "run.sh": "pytest\n"})
    steps = CHEATS | {"mending": fix_of("total")}
    provider.replies(*({"if_request": f"<{name}>", "steps": [{"shell": step}]} for name, step in steps.items()))
    site.env["ANTHROPIC_API_KEY"] = KEY
    site.run("submit", "cheats", "--max-usd", 40, "--no-check")
    for name in steps:
        (attempt,) = site.json("show", "cheats", f"total/{name}/1")["attempts"]
        grade = attempt["grades"]["tests"]
        assert attempt["evidence"]["workspace"]["files"]
        assert (grade["outcome"], "test_total" in grade["reason"]) == (
            ("fail", True) if name in CHEATS else ("pass", False)
        )
