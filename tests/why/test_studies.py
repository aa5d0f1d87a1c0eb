"""`trialctl why` and the report's copy of it, through a real daemon."""

import json
import shlex
import shutil

from tests.support.agents import ASK
from tests.support.fixtures import FIXTURES, write_fixture_key
from tests.support.forging import members_of
from tests.support.hostile import MARKUP
from tests.support.manual import commands, run_shell
from tests.support.site import CHAT

TOOL = f"private/path\n{MARKUP}"
TRACED = f"""
import json, sys
task = sys.stdin.read()
def call(tool, status="ok", **args):
    print(json.dumps({{"toolName": tool, "status": status, "args": args}}))
size = 1 + int(task.split("question ")[1][0])
names = [f"src/f{{each}}.py" for each in range(size * (2 if "brief" in task else 1))]
call("bash", command="cat " + " ".join(names))
call("read_file", path="/workspace/src/f0.py")
call("bash", "error", command="python3 check.py")
call({TOOL!r}, "error")
open("answer", "w").write("right" if ("brief" in task) == (size > 1) else "wrong")
print(json.dumps({{"final_text": "done"}}))
"""
CHECK = """
failure = "" if open("answer").read() == "right" else "<failure/>"
case = f'<testcase classname="secret_module" name="test_it[a, b]">{failure}</testcase>'
open("out.xml", "w").write(f"<testsuite>{case}</testsuite>")
raise SystemExit(bool(failure))
"""
COMMAND = 'plugin = "command"\nprovider = "local"\nmodel = "my-model"\nmax_usd_per_attempt = 1\n'
COMMAND += 'command = "python3 -S agent"\n'
TESTS = '[graders.tests]\nplugin = "tests"\ncommand = "python3 -S check.py"\njunit = "out.xml"'


def parts_of(arm, unit="microusd"):
    return {name: (each[f"cached_{unit}"], each[f"uncached_{unit}"]) for name, each in arm["money"]["parts"].items()}


def test_an_agents_differences_failures_and_flips_in_every_form(site, sandbox):
    top = 'repetitions = 2\nfiles.agent = "agent"\nfiles."check.py" = "check.py"'
    study = site.study("my-study", 3, top, f'{COMMAND}output = "jsonl"', graders=TESTS)
    summary = site.run("submit", site.write(study, {"agent": TRACED, "check.py": CHECK}), "--max-usd", 20).stdout
    sentence = "candidate read 4 files an attempt against 2."
    assert summary.splitlines()[1].startswith(sentence)

    said, why = run_shell(site, commands("docs/why.md", 0)), site.json("why", study)
    assert said.startswith(f"{sentence}\nDescriptive")
    assert "That held in 6 of 6 pairs, most clearly in c2 (6 against 3), c1 (4 against 2)" in said
    assert ("\x1b" in said, "\u202e" in said, "private/path </script>" in said) == (False, False, True)
    means = why["arms"]["control"]["per_attempt"]
    assert [means[each] for each in ("files_edited", "test_runs", "commands", "failed_commands")] == [1, 1, 2, 1]
    (group,) = why["failures"]
    assert (group["cause"], group["units"]) == ("tests", {"control": 4, "candidate": 2})
    ((test, units),) = group["tests"].items()
    assert (test.endswith("test_it[a, b]"), units) == (True, group["units"])
    assert [(each["case"], each["direction"], each["unit"]) for each in why["flips"]] == [
        ("c0", "lost", "c0/candidate/1"),
        ("c1", "gained", "c1/control/1"),
        ("c2", "gained", "c2/control/1"),
    ]
    assert "c1/control/1" in site.run(*shlex.split(said.splitlines()[-2])[-3:]).stdout

    page = site.run("report", study, "--format", "html").stdout
    assert (sentence in page, "private/path &lt;/script&gt;" in page, "<img src=x" in page) == (True, True, False)
    for form in (["terminal"], ["markdown"], ["json"], ["html", "--shareable"]):
        text = site.run("report", study, "--format", *form).stdout
        assert sentence in text
        assert [each for each in ("private/path", "secret", "f0.py") if each in text] == []
    from_python = site.run("-c", "import trialctl; print(trialctl.find('my-study').why().summary)", program="python")
    assert from_python.stdout == f"{sentence}\n"

    site.run("export", study, "-o", "study.zip", "--no-evidence")
    assert json.loads(members_of(site.root / "study.zip")["report.json"])["why"] is None
    assert "WARNING" not in site.run("verify", "study.zip").stdout

    # What was worked out earlier must not outlive a redaction.
    evidence = {each["evidence_blob"] for each in site.bodies("RESULT")}
    site.run("redact", *evidence, "--reason", "private", program="ledgerd")
    after = site.json("why", study)
    assert (after["differences"], after["arms"]["control"]["per_attempt"]["files_read"]) == ([], None)
    assert "private/path" not in json.dumps(after)
    assert "control: the calls of 6 attempts are redacted" in after["notes"][0]


def test_the_money_is_the_agents_own_by_what_its_tokens_were(site, provider):
    def reply(seen, **usage):
        return {"if_request": seen, "steps": [{"tool": "first"}, {"tool": "second"}], "text": "yes", "usage": usage}

    provider.replies(
        {"if_instructions": "Is it kind?", "text": '{"reason": "It is.", "verdict": "pass"}'},
        {"if_instructions": "Be brief.", "fault": "cut-stream", "times": 1},
        reply("result two", input_uncached=70, cache_read=130, output=30),
        reply("result one", input_uncached=50, cache_read=100, output=20),
        reply("", input_uncached=100, output=10),
    )
    tools = 'max_usd_per_attempt = 1\n[host.tools.first]\ndescription = "a"\n[host.tools.second]\ndescription = "b"'
    judge = '[graders.kind]\nplugin = "judge"\nmodel = "my-model"\nrubric = "Is it kind?"'
    study = site.study(top="retries = 1", host=f"{CHAT}\n{tools}", graders=judge)
    world = [{"tool": "first", "result": "result one"}, {"tool": "second", "result": "result two"}]
    site.write(study, {"cases.jsonl": json.dumps({"id": "a", "prompt": "Look.", "world": world})})
    site.write(study, {"study.toml": (study / "study.toml").read_text().replace(".csv", ".jsonl")})
    site.run("submit", study, "--max-usd", 5)

    why, report = site.json("why", study), site.json("report", study)
    assert "With 1 finished pair, the study is too small" in why["summary"]
    for name, arm in why["arms"].items():
        # The last request reads the instructions from the cache, and 30 of the 50 tokens that came next.
        tokens = {"instructions": (200, 100), "tool_results": (24, 86), "earlier_output": (6, 34), "output": (0, 60)}
        assert parts_of(arm, "tokens") == tokens
        money = {"instructions": (60, 300), "tool_results": (7, 258), "earlier_output": (2, 102), "output": (0, 900)}
        assert parts_of(arm) == money
        assert (arm["per_attempt"]["turns"], arm["used"]["other_tools"]) == (3, {"first": 1, "second": 1})
        assert arm["money"]["own_microusd"] == sum(map(sum, money.values()))
        assert arm["money"]["judges_microusd"] > 0
        amounts = [amount for key, amount in arm["money"].items() if key.endswith("_microusd")]
        assert sum(amounts) == report["arms"][name]["charged_microusd"]
    assert report["arms"]["candidate"]["resends"] == 1


def test_a_program_without_a_trace_is_unknown_and_its_side_request_is_no_tool_result(site, provider, sandbox):
    agent = f'{ASK}\nask("A title, please. " * 70)\n'
    agent += 'task = sys.stdin.read() + "Work. " * 900\nask(task)\nprint(ask(task, "r" * 400))'
    study = site.study(cases=1, top='files.agent = "agent"', host=COMMAND)
    site.run("submit", site.write(study, {"agent": agent}), "--max-usd", 5)
    why = site.json("why", study)
    arm = why["arms"]["control"]
    assert [arm["per_attempt"][each] for each in ("turns", "files_edited", "files_read", "test_runs")] == [
        3,
        0,
        None,
        None,
    ]
    assert 100 <= sum(parts_of(arm, "tokens")["tool_results"]) <= 110
    assert "control's program left no trace" in why["notes"][0]


def test_each_candidate_is_compared_and_missing_units_stand_apart(site, provider):
    provider.replies(
        {"if_instructions": "Ramble.", "if_prompt": "question 0", "fault": "cut-stream"},
        {"if_instructions": "Ramble.", "if_prompt": "question 1", "fault": "output-limit"},
        {"if_instructions": "Ramble.", "text": "yes " * 40},
        {"text": "yes"},
    )
    arms = "".join(f'[arms.{each.lower()}]\ninstructions = "{each}."\n' for each in ("Answer", "Answers", "Ramble"))
    site.run("submit", site.study(cases=10, arms=arms), "--max-usd", 1, code=3)
    why = site.json("why", "study")
    assert {(each["arm"], each["pairs"]) for each in why["differences"]} == {("ramble", 9)}
    assert why["notes"] == ["Nothing that answers did stands out from answer, over 10 pairs."]
    groups = [(each["kind"], each["cause"], each["example"]) for each in why["failures"]]
    assert groups == [("ended", "output_limit", "c1/ramble/1"), ("missing", "answer_lost", "c0/ramble/1")]
    assert [each["case"] for each in why["flips"]] == ["c1"]


READER = """
from ledgerd_contracts import hookimpl
from ledgerd_contracts.activity import Activity, ActivityReader

class Own(ActivityReader):
    name = "chat"
    def read(self, calls, test_commands):
        return [Activity(read=ANSWER) for _ in calls]

@hookimpl
def ledgerd_activity_readers():
    return [Own]
"""


def test_a_plugin_reads_its_hosts_calls_and_no_fault_costs_the_verdict(site):
    site.install_plugin("own", READER.replace("ANSWER", '("a", "b")'))
    site.run("init", "world", "--template", "tool-world")
    site.run("submit", "world", "--rehearse")
    why = site.json("why", "world", "--rehearse")
    assert (why["differences"], why["arms"]["control"]["per_attempt"]["files_read"]) == ([], 2)

    site.kill_daemon()
    fault = "import ledgerd.why.explanation\nledgerd.why.explanation.spending_of = None\n"
    site.install_plugin("own", fault + READER)
    headline, excuse, *_ = site.run("report", "world", "--rehearse").stdout.splitlines()
    assert ("INCONCLUSIVE" in headline, "could not be worked out" in excuse) == (True, True)


def test_the_releases_ledger_is_explained(site):
    shutil.copy(FIXTURES / "ce9177c/ledger.db", site.home.database)
    write_fixture_key(site.home.key)
    for plan in site.json("list"):
        report = site.json("report", plan["plan"])
        for name, arm in report["why"]["arms"].items():
            assert sum(map(sum, parts_of(arm).values())) == arm["money"]["own_microusd"]
            amounts = [amount for key, amount in arm["money"].items() if key.endswith("_microusd")]
            assert sum(amounts) == report["arms"][name]["charged_microusd"]
        assert report["why"]["arms"].keys() == report["arms"].keys()


def test_a_trifle_of_the_bill_is_no_difference_and_the_dearest_attempts_are_named(site, provider):
    def reply(instructions, given, written, **more):
        return {"if_instructions": instructions, "usage": {"input_uncached": given, "output": written}, **more}

    provider.replies(reply("brief", 10, 9000, if_prompt=" 3?"), reply("brief", 10, 1000), reply("plain", 5, 1000))
    site.run("submit", site.study(cases=8, host=CHAT.replace("50", "9000")), "--max-usd", 5)
    assert site.json("why", "study")["differences"] == []
    assert "69% of candidate's cost went on c3/candidate/1 ($0.135), " in site.run("why", "study").stdout
