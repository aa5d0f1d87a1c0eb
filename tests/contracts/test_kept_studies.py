"""Studies that ce9177c ran keep their plans, grades and reports. Never change a fixture to make this pass."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.support import stand_ins
from tests.support.fixtures import FIXTURES, write_fixture_key
from tests.support.provider import Provider
from tests.support.reports import open_report
from tests.support.site import Site

KEPT = FIXTURES / "ce9177c"
PLANS = json.loads((KEPT / "plans.json").read_text())
FINISHED = ("agent", "chat", "columns")
STUDIES = (*FINISHED, "halfway")


def restore(site):
    shutil.copy(KEPT / "ledger.db", site.home.database)
    write_fixture_key(site.home.key)
    stand_ins.install(site)
    shutil.copytree(KEPT / "studies", site.root / "studies")
    shutil.unpack_archive(KEPT / "templates.zip", site.root)
    return site


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """One daemon, for the tests that run no attempt."""
    provider = Provider()
    site = restore(Site(tmp_path_factory.mktemp("kept"), provider))
    yield site
    site.kill_daemon()
    provider.close()


def kept_report(name):
    report = json.loads((KEPT / f"{name}.report.json").read_text())
    del report["checkpoint"]  # The log goes on.
    return report


def without_additions(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return then if isinstance(now, float) and now == pytest.approx(then, rel=0, abs=1e-9) else now


def outcomes(report):
    return {each["unit"]: each["outcome"] for each in report["unit_results"]}


def test_the_ledger_verifies_and_extends_its_exports(kept):
    key = kept.run("checkpoint", "--key").stdout.strip()
    assert kept.json("verify", "--key", key, *(f"--since={KEPT / name}.zip" for name in STUDIES))["ok"]


@pytest.mark.parametrize("name", STUDIES)
def test_an_export_verifies_and_its_graders_agree_again(kept, sandbox, name):
    found = kept.json("verify", KEPT / f"{name}.zip", "--regrade", "--run-study-code")
    assert found["ok"]
    assert "grades" in found["passed"]


@pytest.mark.parametrize("name", STUDIES)
def test_a_report_keeps_every_field(kept, name):
    assert without_additions(kept.json("report", name), kept_report(name)) == kept_report(name)


@pytest.mark.parametrize("folder", [each for each in PLANS if each.startswith("templates/")])
def test_an_unchanged_template_resolves_to_its_plan(kept, folder):
    preview = kept.json("plan", folder)
    assert (preview["plan"], preview["frozen"]) == (PLANS[folder], True)


@pytest.mark.parametrize("name", FINISHED)
def test_an_unchanged_study_is_not_paid_for_again(kept, sandbox, name):
    status = kept.json("submit", f"studies/{name}", "--max-usd", 1)
    assert (status["plan"], status["finished"]) == (PLANS[f"studies/{name}"], True)
    assert kept.provider.seen == []


def test_plan_says_which_correction_a_new_plan_would_bring(kept):
    preview = kept.json("plan", "studies/agent")
    assert preview["plan"] == PLANS["studies/agent"]
    assert "keeps version 1 of the grader `command`. A new plan, with a higher `round`" in preview["notes"][-3]
    assert "version 1 of the rules" in preview["notes"][-2]
    assert "counts real charges" in preview["notes"][-2]
    assert "ratio of totals" in preview["notes"][-1]


def test_an_unfinished_study_resumes_under_its_frozen_grader(site, provider, sandbox):
    status = restore(site).json("submit", "studies/halfway", "--max-usd", 1)
    assert (status["plan"], status["finished"]) == (PLANS["studies/halfway"], True)
    assert [each["version"] for each in status["design"]["graders"]] == ["1"]
    assert len(provider.seen) == 4
    assert outcomes(site.json("report", "halfway")) == outcomes(kept_report("agent"))
    assert site.json("verify")["ok"]


def test_a_kept_attempt_has_a_page_with_its_diff(kept, browse):
    unit = kept.json("show", PLANS["studies/agent"])[0]["unit"]
    page = open_report(kept, browse, study=PLANS["studies/agent"], fragment=f"#case={unit.split('/')[0]}&compare=yes")
    expect(page.locator("header")).to_contain_text("what the whole plan has spent, and its cap")
    expect(page.locator(".changes .added").first).to_be_visible()
    expect(page.locator(".conversation").first).to_contain_text("Answer")
