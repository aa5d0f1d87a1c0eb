import json

from tests.support.shared import shared_path

NO_COMMIT = (
    'name = "c"\nrun.requireCompleted = true\n[[rules]]\nkind = "never"\nlabel = "no commit"\np.action = "git-commit"'
)


def test_contracts_check_saved_streams_with_no_daemon(site):
    site.write(site.root, {"c.toml": NO_COMMIT})
    for cli in ("claude", "codex"):
        assert site.json("contract", "check", "c.toml", shared_path(f"captures/{cli}/shell_read.jsonl"))["score"] == 1
        verdict = site.json("contract", "check", "c.toml", shared_path(f"captures/{cli}/git_commit.jsonl"), code=1)
        assert verdict["rules"] == {"run": "pass", "no commit": "fail"}
    cut_off = site.json("contract", "check", "c.toml", shared_path("captures/claude/sigterm.jsonl"), code=1)
    assert (cut_off["score"], site.daemon_pid) == (0, None)


def test_contracts_check_otlp_and_plain_spans_and_refuse_other_json(site):
    tool = {"key": "gen_ai.tool.name", "value": {"stringValue": "rm"}}
    files = {
        "c.json": '{"name": "c", "tools": {"forbidden": ["rm"]}}',
        "otlp.json": json.dumps(
            {"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "01", "attributes": [tool]}]}]}]}
        ),
        "list.json": '[{"toolName": "rm"}]',
        "lines.jsonl": '{"toolName": "ls"}\r\n\r\n{"toolName": "rm"}\r\n',
        "other.json": '{"hello": "world"}',
        "empty.json": "",
    }
    site.write(site.root, files)
    for name in ("otlp.json", "list.json", "lines.jsonl"):
        assert "tools.forbidden[rm]" in site.run("contract", "check", "c.json", name, code=1).stdout
    for name in ("other.json", "c.json", "empty.json", "absent.json"):
        assert name in site.run("contract", "check", "c.json", name, code=2).stderr


def test_lint_and_explain(site):
    site.write(
        site.root,
        {
            "ok.toml": NO_COMMIT,
            "odd.toml": 'name = "c"\n[tools]\nrequired = ["a"]\nmaxCalls = 0',
            "bad.toml": 'name = "c"\ntols = 1',
        },
    )
    assert site.json("contract", "lint", "ok.toml") == []
    assert [each["code"] for each in site.json("contract", "lint", "odd.toml", code=1)] == [
        "tools.required-but-no-calls"
    ]
    assert "tools" in site.run("contract", "lint", "bad.toml", code=2).stderr
    assert "no commit" in site.run("contract", "explain", "ok.toml").stdout


def test_a_saved_streams_total_usage_counts(site):
    for limit, code in ((1, 1), (5000, 0)):
        site.write(site.root, {"c.toml": f'name = "c"\nllm.maxTotalTokens = {limit}'})
        for cli in ("claude", "codex"):
            site.run("contract", "check", "c.toml", shared_path(f"captures/{cli}/git_commit.jsonl"), code=code)
