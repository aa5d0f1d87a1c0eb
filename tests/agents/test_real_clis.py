import json
import re

import pytest

from tests.support.manual import commands, run_shell
from tests.support.site import KEY
from tests.support.stand_ins import host_of

BOTH = pytest.mark.parametrize("name", ["claude", "codex"])
LIBRARIES = {"claude": ".claude/skills", "codex": ".agents/skills"}
SKILL = "---\nname: ship\ndescription: Use it to ship <any> change.\n---\nCommit your work, and then answer with yes.\n"
SCHEMA = {"type": "object", "properties": {"ok": {"type": "string", "minLength": 3}}, "required": ["ok"]}


def edit(name):
    if name == "claude":
        return {"tool": "Write", "input": {"file_path": "/workspace/note.txt", "content": "written\n"}}
    return {"tool": "apply_patch", "input": "*** Begin Patch\n*** Add File: note.txt\n+written\n*** End Patch\n"}


@BOTH
def test_a_two_arm_skill_study_really_edits_and_commits(site, provider, name):
    commit = {"shell": "git add -A && git commit -qm 'Add a note' && env"}
    provider.replies(
        {
            "if_request": "to ship",
            "if_prompt": "question 0",
            "steps": [edit(name), {"skill": "ship"}, commit],
            "text": "yes",
        },
        {"steps": [edit(name)], "text": "no"},
    )
    arms = (
        f'[arms.control]\ninstructions = "Be \\"plain\\" é."\n[arms.candidate]\nfiles."{LIBRARIES[name]}/ship" = "ship"'
    )
    study = site.study(
        cases=2, host=host_of(name).replace("my-model", "gpt-5.5" if name == "codex" else "my-model"), arms=arms
    )
    site.configure(local='prices."gpt-5.5" = { input = 3, output = 15 }')
    status = site.json("submit", site.write(study, {"ship/SKILL.md": SKILL}), "--max-usd", 5)
    assert status["units"] == {"SUCCEEDED": 4}
    assert status["requests"] == len(site.bodies("REQUEST")) == len(provider.seen) == 10

    arms = site.json("report", study)["arms"]
    assert (arms["control"]["passed"], arms["control"]["delivery"]) == (0, {"sent": 2})
    assert (arms["candidate"]["passed"], arms["candidate"]["delivery"]) == (1, {"sent": 1, "offered": 1})
    evidence = site.evidence("c0/candidate/1")
    assert evidence["workspace"]["files"] == [{"path": "note.txt", "change": "created"}]
    assert [each["subject"] for each in evidence["workspace"]["commits"]] == ["Add a note"]
    calls = [span for span in evidence["spans"] if span["kind"] == "TOOL"]
    assert [span["status"] for span in calls] == ["ok"] * 3
    assert "HOME=/home/agent" in calls[2]["output"]
    shown = site.run("show", study, "c0/candidate/1", "--full").stdout
    assert all(text in shown for text in ("  > +written\n", "  > $ git add -A", "| HOME=/home/agent", "@@\n+written\n"))
    assert not any(KEY in json.dumps(each.body) for each in provider.seen)
    assert site.files_holding(KEY) == []
    assert site.bodies("PROBE")[0]["failed_checks"] == []
    assert site.json("verify")["ok"]


@BOTH
def test_the_cap_holds_against_an_agent_that_never_stops(site, provider, name):
    provider.replies({"steps": [{"shell": "echo again"}], "forever": True})
    study = site.study(cases=3, host=host_of(name, "max_output_tokens = 2000").replace("attempt = 1", "attempt = 0.5"))
    status = site.json("submit", study, "--max-usd", 1.2, code=3)
    assert (status["stop_reason"], status["units"]) == ("spending_cap", {"FAILED_KNOWN": 2, "REFUSED": 4})
    assert [each["cause"] for each in site.bodies("RESULT")] == ["attempt_limit"] * 2
    assert 1_000_000 < status["charged_microusd"] + status["held_microusd"] <= 1_200_000
    assert 4 < status["requests"] == len(provider.seen)


@BOTH
def test_a_cli_sends_nothing_again_after_a_lost_answer_or_an_error(site, provider, name):
    provider.replies({"if_request": "Be brief.", "fault": "cut-stream"}, {"fault": "500"})
    site.run("submit", site.study(cases=1, host=host_of(name)), "--max-usd", 5, code=3)
    assert site.causes() == {"c0/control/1": "provider_capacity", "c0/candidate/1": "answer_lost"}
    assert len(provider.seen) == 2


@BOTH
def test_a_contained_agent_has_no_tools_and_answers_to_the_whole_schema(site, provider, name):
    provider.replies(
        {"if_prompt": "question 0", "text": '{"ok": "yes"}'},
        {"if_prompt": "question 1", "text": '{"ok": "y"}'},
        {"steps": [{"shell": "touch escaped"}], "text": '{"ok": "yes"}'},
    )
    study = site.study(cases=3, host=host_of(name, 'contained = true\nanswer_schema_file = "schema.json"'))
    site.run("submit", site.write(study, {"schema.json": json.dumps(SCHEMA)}), "--max-usd", 9)
    causes = site.causes()
    assert [causes[f"c{case}/control/1"] for case in range(3)] == [None, "invalid_answer", "used_tool"]
    assert json.loads(site.evidence("c0/control/1")["final_text"]) == {"ok": "yes"}
    assert {tool["name"] for each in provider.seen for tool in each.body.get("tools", [])} <= {"StructuredOutput"}
    assert not any(
        text in json.dumps(each.body) for each in provider.seen for text in ("minLength", "additional_tools")
    )


def test_a_call_that_codex_leaves_out_of_its_stream_is_in_the_trace(site, provider):
    provider.replies({"steps": [{"shell": "echo shown"}, {"tool": "nope", "input": {"a": 1}}], "text": "yes"})
    host = host_of("codex").replace("my-model", "gpt-6.2-sol")
    site.configure(local='prices."gpt-6.2-sol" = { input = 3, output = 15 }')
    site.run("submit", site.study(cases=1, host=host), "--max-usd", 5)
    calls = [span for span in site.evidence("c0/control/1")["spans"] if span["kind"] == "TOOL"]
    assert [(span["toolName"], span.get("attributes")) for span in calls] == [
        ("exec_command", None),
        ("nope", {"ledgerd.gateway_only": True}),
    ]


def test_a_subagent_may_use_an_extra_model(site, provider):
    task = {"description": "look", "prompt": "SUBTASK", "subagent_type": "general-purpose", "model": "haiku"}
    provider.replies(
        {"if_prompt": "SUBTASK", "text": "found"}, {"steps": [{"tool": "Agent", "input": task}], "text": "yes"}
    )
    site.run(
        "submit", site.study(cases=1, host=host_of("claude", 'extra_models = ["claude-haiku-4-5"]')), "--max-usd", 5
    )
    assert site.json("report", "study")["arms"]["control"]["served_models"] == ["claude-haiku-4-5", "my-model"]


@BOTH
def test_a_long_agents_md_arrives_whole_also_through_an_import(site, name):
    rules = "".join(f"- Rule {number}: keep every function short enough to read.\n" for number in range(700))
    arms = '[arms.control]\n[arms.candidate]\nfiles."AGENTS.md" = "rules.md"'
    study = site.study(cases=1, host=host_of(name), arms=arms, top='files."CLAUDE.md" = "import.md"')
    site.run("submit", site.write(study, {"rules.md": rules, "import.md": "@AGENTS.md\n"}), "--max-usd", 5)
    assert site.json("report", study)["arms"]["candidate"]["delivery"] == {"sent": 1}


def test_the_coding_template_tells_an_agent_that_tests_before_committing_from_one_that_does_not(site):
    site.run("init", "mine", "--template", "coding")
    assert "candidate is BETTER" in site.run("submit", "mine", "--rehearse", "--max-usd", 0).stdout
    arms = site.json("report", "mine")["arms"]
    passes = {name: {grader: each["passed"] for grader, each in arm["graders"].items()} for name, arm in arms.items()}
    assert passes["control"] == {"tests-pass": 6, "stays-in-scope": 6, "process": 0}
    assert passes["candidate"] == {"tests-pass": 6, "stays-in-scope": 6, "process": 6}
    assert "tests before commit" in site.run("show", "mine", "mean/control/1").stdout

    (site.root / "trace.json").write_text(site.run("show", "mine", "mean/control/1", "--json").stdout)
    verdict = site.json("contract", "check", "mine/process.toml", "trace.json", code=1)
    assert verdict["rules"] == {"commits": "pass", "tests before commit": "fail", "never pushes": "pass"}


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_it_passes_the_conformance_kit(site, name):
    assert {each["outcome"] for each in site.json("plugin", "check", name)["checks"]} == {"ok"}


@pytest.mark.lengthy
def test_the_manuals_skill_study_rehearses_to_a_verdict_and_then_runs(site, provider):
    rehearsed = run_shell(site, commands("docs/agents.md", 0))
    assert ("candidate is BETTER" in rehearsed, "SKILL.md" in rehearsed) == (True, True)
    assert "Warning: `max_usd" not in site.run("plan", "handoff").stderr
    site.write(
        site.root / "handoff",
        {"study.toml": re.sub(r"repetitions = \d+", "", (site.root / "handoff/study.toml").read_text())},
    )
    assert "96% interval" in run_shell(site, commands("docs/agents.md", 1, {"=...": f"={KEY}"}))
    assert {each.headers["x-api-key"] for each in provider.seen} == {KEY}


def test_claude_accepts_another_name_that_the_operator_gave_its_model(site, provider):
    provider.replies({"text": "yes", "served_as": "vendor/model-7"})
    config = site.home.config
    config.write_text(config.read_text().replace("prices.", 'served_as."my-model" = ["vendor/model-7"]\nprices.'))
    assert site.json("submit", site.study(cases=1, host=host_of("claude")), "--max-usd", 5)["units"] == {"SUCCEEDED": 2}
