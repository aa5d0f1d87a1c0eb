"""Cases that cannot tell agents apart are found before they are paid for, or else after the first few."""

from itertools import pairwise

import pytest

from tests.support.projects import shell_project, study_of, word

pytestmark = pytest.mark.usefixtures("sandbox")


def test_check_names_each_unsound_case_and_submit_spends_nothing_on_them(site):
    history, commits = shell_project(site, 2)
    commits.append(history.commit("Say more", {"notes.sh": "true\n"}))
    commits.append(history.commit("Break it", {"lib.sh": "echo a\n", "tests/run.sh": "echo not-mended; false\n"}))
    cases = dict(zip(["sound", "copied", "idle", "broken"], pairwise(commits), strict=True))
    setup = f'[setup]\ncommand = "mkdir -p target/later; echo echo {word(2)} > target/later/lib.sh"'
    study = study_of(site, history, cases, top=setup)
    problems = {each["id"]: each["problems"] + each["leaks"] for each in site.json("check", study, code=1)["cases"]}
    assert problems == {
        "sound": [],
        "copied": ["The set-up installs a later copy of the code, with the solution in it: target/later/lib.sh"],
        "idle": ["It passes untouched."],
        "broken": ["It fails when solved."],
    }
    assert site.daemon_pid is None

    said = site.run("submit", study, "--max-usd", 1, code=1).stderr
    assert all(text in said for text in ("cases/idle", "  | not-mended", "spent nothing", "--no-check"))
    assert "sound: ok" not in said  # It has passed in this very form.
    assert site.bodies("RUN") == []


def test_a_workspace_case_is_checked_with_its_solution_folder(site):
    doubtful = "[graders.tests]\nplugin = 'command'\ncommand = 'python3 -c \"import nowhere\"'"
    assert "its tests cannot start" in site.run("check", site.agent_study("echo yes", graders=doubtful)).stdout
    study = site.agent_study("echo yes", graders='[graders.tests]\nplugin = "command"\ncommand = "grep new README.md"')
    site.write(study, {"cases/one/solution/README.md": "new\n"})
    assert "1 failing untouched and passing when solved" in site.run("check", study).stdout
    lacking = site.agent_study("echo yes", graders='[graders.tests]\nplugin = "command"\ncommand = "no-such-runner"')
    assert "no-such-runner" in site.run("check", lacking, code=1).stdout


def failing_study(site, command):
    graders = f"[graders.tests]\nplugin = 'command'\ncommand = '''{command}'''"
    study = site.agent_study("cat > task; echo yes", graders=graders, top="repetitions = 2")
    return site.write(study, {"cases/two/task.md": "Do the other task."})


def test_a_run_whose_first_units_all_fail_alike_pauses_once(site):
    study = failing_study(site, "echo Cannot open the database after 0.$$s; exit 2")
    said = site.run("submit", study, "--max-usd", 1, "--concurrency", 2, code=3).stderr
    assert "  | Cannot open the database" in said
    status = site.json("status", study)
    assert (status["stop_reason"], status["attempts"]) == ("same_failure", 4)
    assert site.json("submit", study)["units"] == {"SUCCEEDED": 8}
    assert site.json("verify")["ok"]


@pytest.mark.parametrize("command", ["cat task; exit 1", "test -f answer"])
def test_failures_that_differ_or_say_nothing_do_not_pause_it(site, command):
    assert site.json("submit", failing_study(site, command), "--max-usd", 1)["units"] == {"SUCCEEDED": 8}


def test_check_grades_what_an_agent_would_really_start_with_and_hand_in(site):
    history, commits = shell_project(site, 1)
    (history.path / "target").mkdir()
    (history.path / "target/new.sh").write_text("true")
    history.run("add", "-f", "target")
    commits.append(history.commit("Add a file that git ignores", {"tests/run.sh": "sh target/new.sh"}))
    (ignored,) = site.json("check", study_of(site, history, {"one": commits[1:]}), code=1)["cases"]
    arms = '[arms.control]\n[arms.candidate]\nfiles."lib.sh" = "mended.sh"'
    study = site.write(study_of(site, history, {"one": commits[:2]}, arms=arms), {"mended.sh": f"echo {word(1)}"})
    (given,) = site.json("check", study, code=1)["cases"]
    assert (ignored["problems"], given["problems"]) == (["It fails when solved."], ["It passes untouched."])
