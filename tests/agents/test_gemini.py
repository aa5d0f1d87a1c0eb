import json
import subprocess

import pytest

from ledgerd_plugins.hosts.gemini.host import ALIASES, REPLACED
from ledgerd_plugins.hosts.gemini.project import SETTINGS
from tests.agents.conftest import INSTALLED
from tests.support.features import GUARD, SERVER, command, python, study_with
from tests.support.site import KEY
from tests.support.websites import McpServer, allow, certificate, contacts, website

HOST = 'plugin = "gemini"\nprovider = "local-gemini"\nmodel = "my-model"\nmax_usd_per_attempt = 1\n'
SKILL = "---\nname: ship\ndescription: Use it to ship <any> change.\n---\nCommit your work, and then answer with yes.\n"
# The CLI takes every word that starts with @ for an import.
RULES = "Use @dataclass for every record that this project passes around.\n@./more.md\n"


def study_of(site, files, host=HOST, **more):
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
    return study_with(site, "gemini", texts, host=host, **more)


def hooks(**events):
    return {event: [{"hooks": [command(each) for each in lines]}] for event, lines in events.items()}


def calls_in(evidence):
    return [span for span in evidence["spans"] if span["kind"] == "TOOL"]


def test_instructions_and_a_skill_arrive_and_its_calls_are_in_the_trace(site, provider):
    write = {"tool": "write_file", "input": {"file_path": "note.txt", "content": "written\n"}}
    commit = {"shell": "git add -A && git commit -qm 'Add a note' && env"}
    provider.replies({"if_request": "to ship", "steps": [write, {"skill": "ship"}, commit], "text": "yes"}, {})
    files = {"GEMINI.md": RULES, "more.md": "Keep every function short.", ".gemini/skills/ship/SKILL.md": SKILL}
    host = 'plugin = "gemini"\nmax_usd_per_attempt = 5\nreasoning_effort = "low"'
    site.env["GEMINI_API_KEY"] = KEY
    study = study_of(site, files, host, more='instructions = "Be \\"plain\\" é."')
    assert "google_web_search" in site.run("plan", study).stdout
    site.run("submit", study, "--max-usd", 50)

    arms = site.json("report", study)["arms"]
    assert [(arm["passed"], arm["delivery"]) for arm in arms.values()] == [(0, {}), (1, {"sent": 1})]
    assert arms["control"]["served_models"] == [ALIASES["auto"]]
    evidence = site.evidence("c0/candidate/1")
    assert evidence["workspace"]["files"] == [{"path": "note.txt", "change": "created"}]
    assert [each["subject"] for each in evidence["workspace"]["commits"]] == ["Add a note"]
    assert [(span["toolName"], span["status"]) for span in calls_in(evidence)] == [
        ("write_file", "ok"),
        ("activate_skill", "ok"),
        ("run_shell_command", "ok"),
    ]
    assert "HOME=/home/agent" in calls_in(evidence)[2]["output"]
    assert {each.body["generationConfig"]["thinkingConfig"]["thinkingLevel"] for each in provider.seen} == {"LOW"}
    assert "google_web_search" not in json.dumps(provider.seen[0].body["tools"])
    assert site.files_holding(KEY) == []
    assert site.bodies("PROBE")[0]["failed_checks"] == []
    assert site.json("verify")["ok"]


def test_the_cap_holds_and_nothing_is_sent_again(site, provider):
    steps = [{"shell": f"echo {number}"} for number in range(50)]
    provider.replies({"if_request": "Be brief.", "fault": "cut-stream"}, {"steps": steps, "forever": True})
    study = site.study(cases=1, host=HOST.replace("attempt = 1", "attempt = 0.05"))
    status = site.json("submit", study, "--max-usd", 2, code=3)
    assert site.causes() == {"c0/control/1": "attempt_limit", "c0/candidate/1": "answer_lost"}
    assert sum("Be brief." in json.dumps(each.body) for each in provider.seen) == 1
    assert status["requests"] == len(provider.seen)


def test_the_names_of_its_models_are_those_that_the_cli_asks_for(site, provider):
    settings = {"privacy": {"usageStatisticsEnabled": False}, "security": {"auth": {"selectedType": "gemini-api-key"}}}
    site.write(site.root, {".gemini/settings.json": json.dumps(settings), "empty/file": ""})
    variables = {"GOOGLE_GEMINI_BASE_URL": provider.address, "GEMINI_API_KEY": KEY, "GEMINI_CLI_NO_RELAUNCH": "true"}
    meant = REPLACED | {"pro": ALIASES["pro"]}
    assert set(meant.values()) == set(ALIASES.values())
    for name in meant:
        command = [INSTALLED / "gemini", "--skip-trust", "--model", name]
        subprocess.run(command, input=b"Hi", env=site.env | variables, cwd=site.root / "empty", check=True)
    assert [each.path.split("/")[-1].partition(":")[0] for each in provider.seen] == list(meant.values())


def test_what_it_would_ignore_is_refused(site):
    subagent = "---\nname: scout\ndescription: Finds things.\ncolor: red\n---\nLook."
    for said, files in {
        "context.fileName": {"AGENTS.md": "Be brief."},
        "from `mcpServers` in": {".mcp.json": {"mcpServers": {"a": {"command": "a"}}}},
        "no `prompt`": {".gemini/commands/go.toml": 'description = "Go"'},
        "no event `PreToolUse`": {SETTINGS: {"hooks": hooks(PreToolUse=["true"])}},
        "the key `color`": {".gemini/agents/scout.md": subagent},
        'network = ["mcp.example.org"]': {SETTINGS: {"mcpServers": {"a": {"httpUrl": "https://mcp.example.org/"}}}},
    }.items():
        assert said in site.run("plan", study_of(site, files), code=2).stderr


@pytest.fixture
def far(site):
    cert = certificate(site.root / "tls")
    site.env |= dict.fromkeys(["CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], str(cert))
    with website(site.root / "far", cert, McpServer) as server:
        allow(site, server.host)
        yield server


@pytest.mark.lengthy
def test_a_command_servers_hooks_and_a_subagent_each_take_effect_over_two_turns(site, provider, far):
    steps = [{"shell": "touch forbidden"}, {"shell": f"curl -s {far.url} && touch allowed"}]
    steps += [{"tool": "mcp_docs_lookup"}, {"tool": "mcp_far_lookup"}]
    steps.append({"tool": "invoke_agent", "input": {"agent_name": "scout", "prompt": "Find it."}})
    provider.replies(
        {
            "if_instructions": "You are the scout.",
            "steps": [{"tool": "complete_task", "input": {"result": "Scouted."}}],
        },
        {"if_prompt": "And then?", "if_request": "The code is 4711.", "text": "yes"},
        {"if_prompt": "Go, and be quick.", "steps": steps},
    )
    own_hooks = hooks(BeforeTool=["python3 $GEMINI_PROJECT_DIR/guard.py"], SessionEnd=["cat"], PreCompress=["exit 1"])
    servers = {"docs": python("server.py"), "far": {"httpUrl": f"{far.url}/mcp"}}
    files = {
        SETTINGS: "// The team's.\n" + json.dumps({"mcpServers": servers, "hooks": own_hooks}),
        ".gemini/agents/scout.md": "---\nname: scout\ndescription: Finds it.\nmodel: flash\n---\nYou are the scout.",
        ".gemini/commands/go.toml": 'prompt = "Go, and be {{args}}."',
        "server.py": SERVER,
        "guard.py": GUARD,
    }
    study = study_of(site, files, more=f'network = ["{far.host}"]')
    (study / "cases.csv").write_text("id,prompt,follow_up_1,expected\nc0,/go quick,And then?,yes\n")
    site.run("submit", study, "--max-usd", 9)

    control, candidate = site.json("report", study)["arms"].values()
    assert (control["passed"], candidate["passed"]) == (0, 1)
    assert candidate["served_models"] == [ALIASES["flash"], "my-model"]
    assert candidate["features"] == {
        "hook BeforeTool:guard.py": {"ran": 1, "blocked": 1},
        "hook PreCompress:exit": {"failed": 1},
        "hook SessionEnd:cat": {"ran": 1},
        "mcp docs": {"offered": 1, "called": 1},
        "mcp far": {"offered": 1, "called": 1},
        "subagent scout": {"offered": 1, "called": 1},
    }
    assert site.evidence("c0/candidate/1")["workspace"]["files"] == [{"path": "allowed", "change": "created"}]
    assert "It came from afar." in json.dumps([each.body for each in provider.seen])
    assert contacts(site.evidence("c0/candidate/1")) == {far.host: "reached"}


def test_the_probe_names_a_broken_hook_and_a_broken_server(site, provider):
    settings = {"mcpServers": {"docs": python("gone.py")}, "hooks": hooks(AfterTool=["no-such-formatter ."])}
    checks = site.json("probe", study_of(site, {SETTINGS: settings}), code=1)["checks"]
    failed = {each["name"]: each["detail"] for each in checks if not each["ok"]}
    assert "blocks every time (exit code 127" in failed.pop("hook AfterTool:no-such-formatter")
    assert "can't open file '/workspace/gone.py'" in failed.pop("mcp docs")
    assert (failed, provider.seen) == ({}, [])
