"""The latest grades lead every format and can reject a candidate, and fixing a grader does not pay twice."""

import csv
import json
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from tests.support.forging import members_of, write_zip
from tests.support.graders import USES_MINE, install_grader
from tests.support.site import CHAT, GRADERS
from tests.support.waiting import wait_until

# That release ran a study with an inverted grader, regraded it with the right one, and exported it.
BY_THE_RELEASE = Path(__file__).with_name("amended_by_ce9177c.zip")
LEAD = "The latest grades disagree with the frozen result. With amendment 1, candidate is WORSE"


def wanting(answer, more=""):
    """The scripted candidate says yes, and the control no."""
    return f'[graders.correct]\nplugin = "equals"\nvalue = "{answer}"\n{more}'


def paid(site, provider, **study):
    provider.replies({"if_instructions": "Be brief.", "text": "yes"}, {"text": "no"})
    return site.json("submit", site.study(**study), "--max-usd", 1)["plan"]


def test_every_format_leads_with_an_amendment_that_disagrees_and_the_gate_rejects(site, unmarked):
    site.configure('on_finish = "cat > ../told"')
    plan = paid(site, unmarked, graders=wanting("yes"))
    frozen = site.json("report", plan, "--gate")
    study = site.study(graders=wanting("no"))

    offer = site.json("submit", study, "--max-usd", 1, code=3)["error"]
    assert offer["code"] == "regrade_instead"
    [command] = [line.strip() for line in offer["message"].splitlines() if "trialctl regrade" in line]
    assert command in site.run("authorize", study, "--max-usd", 1, code=3).stderr
    assert command in site.run("plan", study).stderr
    assert site.run(*shlex.split(command)[1:]).stdout.startswith(LEAD)
    wait_until(lambda: (site.root / "told").read_text().startswith(LEAD))
    assert site.run("submit", study, "--max-usd", 1).stdout.startswith(LEAD)
    assert (len(unmarked.seen), len(site.bodies("PLAN"))) == (12, 1)

    report = site.json("report", study, "--gate", code=1)
    assert report["gate"]["reasons"] == ["rejected_by_latest_grades"]
    assert (report["comparisons"], report["latest"]["frozen_gate"]) == (frozen["comparisons"], frozen["gate"])
    shown = {form: site.run("report", plan, "--format", form).stdout for form in ("markdown", "junit", "csv", "html")}
    assert shown["markdown"].startswith(f"**{LEAD}")
    assert f"<h1>{LEAD}" in shown["html"]
    assert 'class="badge worse"' in shown["html"]
    assert 'class="badge better"' not in shown["html"]
    junit = ElementTree.fromstring(shown["junit"])
    assert junit.get("name").startswith(LEAD)
    assert [suite.get("failures") for suite in junit] == ["1", "0", "6"]
    row = next(each for each in csv.DictReader(shown["csv"].splitlines()) if each["arm"] == "candidate")
    assert next(iter(row.values())).startswith(LEAD)
    assert (row["outcome"], row["latest_outcome"], row["latest_arm_verdict"]) == ("pass", "fail", "WORSE")
    site.run("snapshot", "-o", "all.db")
    with closing(sqlite3.connect(site.root / "all.db")) as db:
        query = "SELECT gate, verdict, latest_verdict FROM plans JOIN comparisons USING (plan)"
        assert db.execute(query).fetchall() == [("reject", "BETTER", "WORSE")]

    site.run("export", plan, "-o", "amended.zip")
    verified = site.json("verify", "amended.zip")
    assert verified["headline"].startswith(LEAD)
    assert "WARNING" not in str(verified["notes"])
    members = members_of(site.root / "amended.zip")
    forged = json.dumps(json.loads(members["report.json"]) | {"gate": frozen["gate"]})
    site.run("verify", write_zip(site.root / "forged.zip", members | {"report.json": forged}), code=1)

    afresh = site.run("submit", study, "--max-usd", 1, "--new-plan")
    assert "candidate WORSE by the latest grades (BETTER as frozen)" in afresh.stdout
    assert len(unmarked.seen) == 24


def test_an_export_in_which_the_release_kept_a_rejected_candidate_verifies_with_a_warning(site):
    assert json.loads(members_of(BY_THE_RELEASE)["report.json"])["gate"]["decision"] == "keep"
    shown = site.run("verify", BY_THE_RELEASE, "--regrade").stdout
    assert 'WARNING: the gate in report.json says "keep"' in shown
    assert LEAD in shown


def test_only_the_last_amendment_counts_and_none_turns_reject_into_keep(site, unmarked):
    plan = paid(site, unmarked, graders=wanting("no"))
    site.run("regrade", study := site.study(graders=wanting("yes")))
    report = site.json("report", study, "--gate", code=1)
    assert (report["gate"]["reasons"], report["latest"]["gate"]["decision"]) == (["worse"], "keep")
    assert "only a new trial can keep a candidate" in report["headline"]

    site.run("regrade", site.study(graders=wanting("no")))
    report = site.json("report", plan)
    assert (report["latest"], len(report["amendments"]), len(site.bodies("GRADE"))) == (None, 2, 24)
    assert report["headline"].startswith("candidate is WORSE")


def test_a_gate_rejects_while_grades_are_awaited_and_where_only_it_disagrees(site, unmarked):
    analysis = '\n[analysis]\ngate = ["better", "all-pass"]'
    plan = paid(site, unmarked, cases=12, graders=GRADERS + analysis)
    cases = site.root / "study/cases.csv"
    cases.write_text(cases.read_text().replace(",yes", ",maybe", 1))
    site.run("revoke", plan)
    assert "trialctl regrade study --max-usd 1\n" in site.run("submit", "study", code=3).stderr
    site.run("regrade", "study", code=3)
    assert site.json("report", "study", "--gate", code=1)["gate"]["reasons"] == ["amendment_not_graded"]

    shown = site.run("submit", "study", "--max-usd", 1).stdout
    assert "With amendment 1, candidate fails the gate `all-pass`. As frozen: candidate is BETTER" in shown
    assert site.json("report", "study", "--gate", code=1)["gate"]["reasons"] == ["rejected_by_latest_grades"]
    assert len(unmarked.seen) == 24


def test_units_that_run_after_an_amendment_get_its_grades(site, provider):
    site.run("authorize", site.study(graders=wanting("yes")), "--max-usd", 1, "--max-attempts", 4)
    site.run("submit", "study", code=3)
    site.run("regrade", site.study(graders=wanting("no")), code=3)
    assert LEAD in site.run("submit", "study", "--max-usd", 1).stdout
    assert (len(provider.seen), len(site.bodies("PLAN"))) == (12, 1)


def test_regrade_is_offered_only_for_what_it_can_apply(site):
    study = site.study(cases=1, top="edition = 2", host=f"{CHAT}\nmax_usd_per_attempt = 0.05")
    settings, cases = (study / "study.toml").read_text(), "id,prompt,expected,follow_up\nc0,Well?,yes,{}\n"
    site.run("submit", site.write(study, {"cases.csv": cases.format("Sure?")}), "--max-usd", 1)

    site.write(study, {"study.toml": f"{settings}[analysis]\nalpha = 0.1\n"})
    preview = site.json("plan", study)
    assert preview["regradable"] is None
    assert "Only [analysis] has changed" in preview["warnings"][-1]
    assert "pays for all 2 units again" in preview["warnings"][-1]

    site.write(study, {"study.toml": settings, "cases.csv": cases.format("Really?")})
    assert site.json("plan", study)["regradable"] is None
    assert site.json("regrade", study, code=2)["error"]["code"] == "not_an_amendment"


def test_regrade_is_not_offered_for_attempts_that_the_old_grader_ended_early(site):
    install_grader(site, "return Grade(Outcome.PASS)\n    def is_decided(self, *_): return True")
    cases = {"cases.csv": "id,prompt,expected,follow_up\nc0,Well?,yes,Sure?\n"}
    options = {"top": "edition = 2", "host": f"{CHAT}\nmax_usd_per_attempt = 0.05"}
    site.run("submit", site.write(site.study(graders=USES_MINE, **options), cases), "--max-usd", 1)
    assert site.json("plan", site.write(site.study(**options), cases))["regradable"] is None
    assert "the new ones need more" in site.run("regrade", "study", code=2).stderr


def test_a_corrected_hidden_test_is_offered_and_applied(site, sandbox):
    study = site.agent_study("echo yes", graders='[graders.own]\nplugin = "command"')
    site.run("submit", site.write(study, {"cases/one/judge/test.sh": "exit 1"}), "--max-usd", 1)
    site.write(study, {"cases/one/judge/test.sh": "grep -q hello README.md"})
    assert site.json("submit", study, code=3)["error"]["code"] == "regrade_instead"
    site.run("regrade", study)
    assert [arm["passed"] for arm in site.json("report", study)["latest"]["arms"].values()] == [1, 1]
