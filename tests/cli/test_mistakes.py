"""Slips that people make, each of which must be named."""

import json

import pytest

from tests.support.graders import install_grader
from tests.support.site import ARMS, CHAT, GRADERS

HOST = """
from ledgerd_contracts import *

class Mine(Host):
    name, version, mode = "mine", "1", Mode.STUB

    {head} run(self, prompt, attempt):
        return {result}

@hookimpl
def ledgerd_hosts():
    return {offered}
"""


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"arms": ARMS.replace("Be brief.", "candidate.md")}, "write `instructions_file`"),
        ({"graders": f"{GRADERS}\ntemperature = 0"}, "`temperature` belongs under [host]"),
        ({"graders": f"{GRADERS}\n[analysis]\nmargin = 10"}, "0.1 means ten points"),
        ({"host": 'plugin = "chat"\nmodel = "claude-sonnet-4-5"'}, 'provider = "anthropic"'),
    ],
)
def test_a_slip_in_a_study_gets_its_own_hint(site, parts, said):
    assert said in site.run("plan", site.write(site.study(**parts), {"candidate.md": "Be brief."}), code=2).stderr


def test_an_empty_instructions_file_and_a_cap_too_low_are_pointed_out(site):
    study = site.study(arms='[arms.control]\n[arms.candidate]\ninstructions_file = "candidate.md"', host=CHAT)
    assert "candidate.md is empty" in site.run("freeze", site.write(study, {"candidate.md": "\n"})).stderr
    digest = site.json("status", "study")["plan"]
    assert "the cap is below" in site.run("authorize", digest, "--max-usd", 0.0001).stderr


def test_a_result_never_replaces_a_file_of_another_kind(site):
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    (site.root / "mine").write_text("my notes")
    for command in (["snapshot"], ["export", "study"], ["trace", "export", "study", "--format", "otlp"]):
        assert "this file exists and is no" in site.run(*command, "-o", "mine", code=2).stderr
        assert "names no file" in site.run(*command, "-o", "-", code=2).stderr
        assert [site.json(*command, "-o", command[0])["file"] for _ in range(2)] == [command[0]] * 2
    assert (site.root / "mine").read_text() == "my notes"
    assert site.json("report", "study", "-o", "report.html")["file"] == "report.html"
    assert "<html" in (site.root / "report.html").read_text()


def test_the_log_shows_who_signed_for_how_much_and_a_plan_that_never_ran_has_no_verdict(site):
    site.configure(top="[policy]\napprovers.nobody = { max_usd = 3 }")
    site.run("freeze", site.study(cases=2))
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    lines = {line.split()[2]: line for line in site.run("log").stdout.splitlines()}
    assert "max_microusd=1000000" in lines["AUTHORIZATION"]
    assert lines["AUTHORIZATION"].endswith(f"signer={site.json('keys')[0]['key'][:12]}")
    assert '"name":"nobody"' in lines["POLICY"]
    assert "unknown_approver" in site.start("trialctl", "doctor").communicate()[0]
    assert [each["verdicts"] for each in site.json("report", "study")["other_plans"]] == [{}]


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"head": "def"}, "must be `async def`"),
        ({"offered": "Mine"}, "must return a list"),
        ({"offered": "[Mien]"}, "name 'Mien' is not defined (packages/mine.py, line 12)"),
        ({"result": "'text'"}, "`run` gave str instead of Evidence"),
        ({"result": "self.options"}, "no attribute 'options' (packages/mine.py, line 8)"),
    ],
)
def test_a_slip_in_a_host_is_named_with_its_line(site, parts, said):
    site.install_plugin(
        "mine", HOST.format(**{"head": "async def", "result": "Evidence()", "offered": "[Mine]"} | parts)
    )
    assert said in "".join(site.start("trialctl", "plugin", "check", "mine").communicate())


def test_a_graders_crash_is_named_with_its_line(site):
    install_grader(site, "return 1 / 0")
    site.run("submit", site.study(cases=1, graders='[graders.own]\nplugin = "mine"'), "--max-usd", 1)
    assert "ZeroDivisionError: division by zero (packages/" in json.dumps(site.json("show", "study", "c0/control/1"))
