import pytest

from tests.support.graders import USES_MINE, install_grader
from tests.support.site import GRADERS, JUDGE_ONLY


def grades_of(site, unit):
    return site.json("show", "study", unit)["attempts"][-1]["grades"]


def test_a_crash_hang_or_nonsense_is_an_error_for_that_unit_alone_and_regrade_retries_it(site, provider):
    faults = [
        "1 / 0",
        "os._exit(0)",
        "os.kill(os.getpid(), signal.SIGSEGV)",
        "re.match('(a+)+$', 'a' * 99 + '!')",
        "True",
        "Grade('maybe')",
        "Grade(Outcome.PASS, scores={'x': float('nan')})",
    ]
    install_grader(site, f"return eval({[*faults, 'Grade(Outcome.PASS)']}[int(case.id[1:])])")
    site.run("submit", site.study(cases=8, graders=f"{USES_MINE}\ntimeout_s = 2"), "--max-usd", 1)
    control = site.json("report", "study")["arms"]["control"]
    assert (control["passed"], control["missing_causes"]) == (1, {"grader_error": 7})
    assert "no answer within 2 s" in grades_of(site, "c3/control/1")["own"]["reason"]

    install_grader(site, "return Grade(Outcome.FAIL)")
    assert site.json("regrade", "study")["grade_errors"] == 0
    control = site.json("report", "study")["arms"]["control"]
    assert (control["passed"], control["failed"], control["retried"], len(provider.seen)) == (1, 7, 7, 16)
    assert site.json("verify")["ok"]


def test_a_daemon_that_dies_while_grading_repeats_no_paid_call(site, provider):
    install_grader(site, "os.kill(os.getppid(), signal.SIGKILL); time.sleep(60)")
    site.run("submit", site.study(cases=1, graders=USES_MINE), "--max-usd", 1, "--concurrency", 1, code=4)
    install_grader(site, "return Grade(Outcome.FAIL if 'LOCAL_KEY' in os.environ else Outcome.PASS)")
    assert site.json("submit", "study")["finished"]
    assert [arm["passed"] for arm in site.json("report", "study")["arms"].values()] == [1, 1]
    assert len(provider.seen) == 2


def test_graders_can_be_informative_or_apply_to_some_cases(site):
    graders = f"""{GRADERS}
        [graders.style]
        plugin = "equals"
        value = "never"
        required = false
        [graders.extra]
        plugin = "equals"
        value = "never"
        cases = ["c[01]"]
        where = {{ Expected = "YES" }}"""
    site.run("submit", site.study(graders=graders), "--max-usd", 1)
    candidate = site.json("report", "study")["arms"]["candidate"]
    assert (candidate["passed"], candidate["failed"]) == (4, 2)
    assert {name: each["failed"] for name, each in candidate["graders"].items()} == {
        "correct": 0,
        "extra": 2,
        "style": 6,
    }
    assert (
        "no required grader applies"
        in site.run("plan", site.study(graders=f'{GRADERS}\ncases = ["c0"]'), code=2).stderr
    )


def test_new_graders_are_an_amendment_beside_the_frozen_analysis(site, provider):
    plan = site.json("submit", site.study(), "--max-usd", 1)["plan"]
    frozen = site.json("report", plan)
    study = site.study(graders=f'{GRADERS}\nrequired = false\n[graders.opposite]\nplugin = "equals"\nvalue = "no"')
    shown = site.run("regrade", study, "--reason", "second thoughts").stdout
    assert shown.index("WORSE") < shown.index("As frozen: candidate is BETTER") < shown.index("Amendment 1")
    report = site.json("report", plan)
    assert (report["arms"], report["comparisons"]) == (frozen["arms"], frozen["comparisons"])
    assert [each["comparisons"][0]["verdict"] for each in report["amendments"]] == ["WORSE"]
    assert "Nothing to regrade" in site.run("regrade", study).stderr
    assert (len(site.bodies("GRADE")), len(provider.seen), len(site.bodies("PLAN"))) == (24, 12, 1)

    cases = site.study() / "cases.csv"
    cases.write_text(cases.read_text().replace(",yes", ",no", 1))
    site.run("regrade", cases.parent)
    assert site.json("report", plan)["amendments"][1]["arms"]["control"]["passed"] == 1
    assert "That is a new trial" in site.run("regrade", site.study(cases=7), code=2).stderr
    assert site.json("verify")["ok"]


@pytest.mark.usefixtures("sandbox")
def test_tests_run_on_a_copy_of_the_final_workspace_in_the_sandbox(site):
    (site.root / "precious").mkdir()
    (site.root / "precious/old.txt").write_text("keep")
    agent = f"""
        echo fixed > README.md; git commit -qam Fix; mkdir judge; echo 'exit 0' > judge/test.sh; echo x > judge/planted
        mkdir -p docs/__pycache__; touch docs/__pycache__/a.pyc; rm -r src; ln -s {site.root}/precious src; echo yes
    """
    graders = f"""
        [graders.own]
        plugin = "command"
        [graders.slow]
        plugin = "command"
        command = "sleep 600"
        timeout_s = 1
        [graders.typo]
        plugin = "command"
        command = "pytset judge"
        [graders.confined]
        plugin = "command"
        command = "test -e ran || test -e {site.home.path}"
        [graders.files]
        plugin = "workspace"
        changed = ["*.md"]
        deleted = ["src"]
        matches = {{ "README.md" = "^fixed" }}
        untouched = ["docs"]
        moved = ["main"]
        unmoved = ["origin/*", "tags/*"]
        [graders.strays]
        plugin = "workspace"
        only = ["README.md"]
        lacks = {{ "**/*.md" = "fixed" }}
        created = ["new.txt"]
    """
    test = f"""set -e; touch ran; grep -q fixed README.md; git log | grep -q Fix; grep -q {JUDGE_ONLY} judge/answer.txt
        test ! -e judge/planted; grep -q yes; echo '{{"scores": {{"depth": -0.25}}}}'"""
    site.run(
        "submit",
        site.write(site.agent_study(agent, graders=graders), {"cases/one/judge/test.sh": test}),
        "--max-usd",
        1,
    )
    grades = grades_of(site, "one/control/1")
    outcomes = {name: grade["outcome"] for name, grade in grades.items()}
    assert outcomes == {
        "own": "pass",
        "slow": "fail",
        "typo": "error",
        "confined": "fail",
        "files": "pass",
        "strays": "fail",
    }
    assert grades["own"]["scores"] == {"depth": -0.25}
    assert all(text in grades["strays"]["reason"] for text in ("new.txt", "judge/planted", "matches `fixed`"))
    assert (site.root / "precious/old.txt").read_text() == "keep"


@pytest.mark.usefixtures("sandbox")
def test_a_graders_code_runs_only_under_an_authorization(site):
    site.run("submit", site.study(cases=1, host='plugin = "stub"'))
    study = site.study(
        cases=1, host='plugin = "stub"', graders='[graders.t]\nplugin = "command"\ncommand = "grep brief"'
    )
    assert site.json("regrade", study, code=3)["error"]["code"] == "not_authorized"
    site.run("regrade", study, "--max-usd", 0)
    assert [arm["passed"] for arm in site.json("report", study)["amendments"][0]["arms"].values()] == [0, 1]
    assert site.json("submit", study, code=3)["error"]["code"] == "not_authorized"
