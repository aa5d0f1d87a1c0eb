from tests.support.graders import USES_MINE, install_grader


def test_a_damaged_blob_is_refused_before_any_unit_runs(site, provider):
    plan = site.json("authorize", site.study(), "--max-usd", 1)["plan"]
    site.sql("UPDATE blobs SET data = replace(data, 'Be brief', 'Say yes!')")
    assert site.json("submit", plan, code=3)["error"]["code"] == "drift"
    assert provider.seen == []
    assert site.json("verify", code=1)["failed_check"] == "blobs"


def test_a_changed_grader_is_refused_before_any_unit_runs(site, provider):
    install_grader(site)
    plan = site.json("authorize", site.study(graders=USES_MINE), "--max-usd", 1)["plan"]
    site.kill_daemon()
    install_grader(site, version="2")
    assert "`mine` went from version 1 to 2" in site.run("submit", plan, code=3).stderr
    assert provider.seen == []


def test_a_changed_folder_is_a_new_plan_and_the_user_is_told_what_changed(site, provider):
    first = site.json("submit", site.study(), "--max-usd", 0.005, code=3)["plan"]
    sent = len(provider.seen)
    study = site.study(cases=7, top="repetitions = 2")
    refused = site.run("submit", study, "--max-usd", 1, code=3).stderr
    assert all(text in refused for text in ("repetitions changed from 1 to 2", "cases added: c6", "--new-plan"))
    unexpected = site.json("submit", study, "--max-usd", 1, "--new-plan", "--expect-plan", first, code=3)
    assert unexpected["error"]["code"] == "unexpected_plan"
    assert (len(provider.seen), len(site.bodies("PLAN"))) == (sent, 1)

    expected = site.json("plan", study)["plan"]
    assert site.json("submit", study, "--max-usd", 1, "--new-plan", "--expect-plan", expected)["plan"] == expected
    assert [each["plan"] for each in site.json("report", study)["other_plans"]] == [first]


def test_a_renamed_study_still_lists_its_earlier_try(site):
    first = site.json("submit", site.study(), "--max-usd", 1)["plan"]
    settings = site.root / "study" / "study.toml"
    settings.write_text(settings.read_text().replace('name = "study"', 'name = "fresh"'))
    site.run("submit", settings.parent, "--max-usd", 1)
    [other] = site.json("report", "fresh")["other_plans"]
    assert (other["plan"], other["shares"], other["verdicts"]) == (
        first,
        ["cases", "candidate"],
        {"candidate": "BETTER"},
    )
