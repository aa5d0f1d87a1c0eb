import json

import msgspec
import pytest

from ledgerd.registry import installed
from ledgerd_contracts import Line
from tests.support.shared import shared_json, shared_path
from trialctl.exchange.streams import read_stream

CAPTURES = shared_json("captures/expected.json")["captures"]
CAUSES = {
    "auth": {"key_rejected"},
    "billing": {"provider_error", "provider_capacity"},
    "budget_exceeded": {"attempt_limit"},
    "killed_without_terminal_event": {"malformed_output"},
    "launch_rejected": {"malformed_output"},
    "max_turns": {"turn_limit"},
    "model_mismatch": {"wrong_model"},
    "output_limit": {"output_limit"},
    "provider_error": {"provider_capacity"},
    "provider_unreachable": {"provider_unreachable"},
    "refusal": {"declined"},
    "stream_lost": {"answer_lost"},
    "structured_output_missing": {None},  # A stream does not show that a schema was asked for.
}


@pytest.mark.parametrize("name", CAPTURES)
def test_a_real_stream_parses_to_its_true_outcome(name):
    truth = CAPTURES[name]
    transcript = read_stream(shared_path(f"captures/{name}"), name.partition("/")[0])
    assert (transcript.completed, transcript.final_text) == (truth["exit_code"] == 0, truth["final_text"])
    assert msgspec.to_builtins(transcript.usage) == truth["tokens_reported"]
    usual = {"provider_capacity" if truth["classification"] == "capacity" else None}
    assert (transcript.failure and transcript.failure.cause) in CAUSES.get(truth["reason"], usual)
    assert transcript.unreadable_lines == 0

    calls = [span for span in transcript.spans if span.tool_name]
    shown = [call for call in truth["tool_calls"] if call["in_stream"]]
    if name != "codex/sandbox_denials_partly_missing.jsonl":
        assert [span.tool_name for span in calls] == [call["tool"] for call in shown]
    for span, call in zip(calls, shown, strict=False):
        if "command" in call and len(calls) == len(shown):
            assert call["command"] in (span.args.get("command"), span.args.get("cmd"))


@pytest.mark.parametrize("form", ["claude", "codex", "jsonl"])
def test_nonsense_is_counted_and_never_a_finished_turn(form):
    lines = [b"plain text", b"[]", b'{"type": 3}', b"\xff", b"[" * 100_000]
    transcript = installed().stream_readers.find(form)().read(map(Line, lines))
    assert (transcript.completed, transcript.unreadable_lines) == (False, len(lines))


def test_trace_show_needs_no_daemon(site):
    stream = shared_path("captures/codex/recommended.jsonl")
    shown = json.loads(site.run("trace", "show", stream, "--format", "codex", "--json").stdout)
    assert (shown["completed"], shown["final_text"], len(shown["tool_calls"])) == (True, "All done.", 4)
    assert shown["usage"] == {"input_uncached": 500, "cache_read": 1500, "cache_write": 0, "output": 250}
    assert "cat README.md" in site.run("trace", "show", stream, "--format", "codex").stdout
    assert "stream of codex" in site.run("trace", "show", stream, "--format", "claude", code=2).stderr
    assert site.daemon_pid is None
