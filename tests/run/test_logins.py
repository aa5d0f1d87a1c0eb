import pytest

from tests.support import stand_ins

TOKEN = "oauth-0123456789abcdef0123456789abcdef"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_subscription_login_runs_only_unsandboxed_confirmed_and_marked(site, provider, name):
    stand_ins.install(site, more=f'[logins.spare]\nhost = "{name}"\nfile = "../login.json"')
    (site.root / "login.json").write_text(f'{{"kind": "pay-as-you-go", "token": "{TOKEN}"}}')
    study = site.study(cases=2, host=f'plugin = "{name}"\nmodel = "any-model"\nlogin = "spare"')
    assert site.json("submit", study, "--max-usd", 0, code=3)["error"]["code"] == "login_needs_no_isolation"
    site.run("authorize", study, "--max-usd", 0, "--isolation", "none", "--max-attempts", 2)
    assert site.json("submit", study, "--isolation", "none", code=3)["stop_reason"] == "not_a_subscription"
    assert site.bodies("RESERVE") == []

    (site.root / "login.json").write_text(f'{{"kind": "subscriber", "token": "{TOKEN}"}}')
    result = site.run("submit", study, "--isolation", "none", code=3)
    assert "cap on attempts" in result.stderr
    assert "cost unmetered" in result.stdout
    assert "$0" not in result.stdout
    candidate = site.json("report", study)["arms"]["candidate"]
    assert (candidate["passed"], candidate["unmetered"], candidate["delivery"]) == (1, True, {"unverified": 1})
    assert site.files_holding("key=[]") != []
    assert (site.files_holding(TOKEN), provider.seen) == ([site.root / "login.json"], [])
    assert site.json("verify")["ok"]


def test_another_version_of_the_cli_is_refused(site):
    stand_ins.install(site)
    plan = site.json("authorize", site.study(host=stand_ins.host_of("claude")), "--max-usd", 5)["plan"]
    stand_ins.install(site, version="1.1")
    assert "went from version 1.0 (Claude Code) to 1.1" in site.run("submit", plan, code=3).stderr
    assert site.bodies("RESERVE") == []


@pytest.mark.usefixtures("sandbox")
def test_a_host_that_runs_no_command_fails_the_probe(site):
    stand_ins.install(site)
    checks = site.json("probe", site.study(host=stand_ins.host_of("codex")), code=1)["checks"]
    assert [(each["name"], each["ok"]) for each in checks] == [("runs_commands", False)]
