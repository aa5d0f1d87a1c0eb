"""What commands and the CLIs' own tools count as."""

import pytest

from ledgerd_contracts import Span
from ledgerd_contracts.spans import MCP_SERVER, SEEN_ONLY_BY_GATEWAY
from ledgerd_plugins.activity import UsualActivity

PATCH = "*** Begin Patch\n*** Update File: a.py\n+x\n*** Add File: b.py\n+y\n*** End Patch"


def call(tool, status="ok", attributes=None, **args):
    return Span(kind="TOOL", status=status, tool_name=tool, args=args, attributes=attributes or {})


def activity(span, *test_commands):
    (found,) = UsualActivity().read([span], test_commands)
    return found


@pytest.mark.parametrize(
    ("command", "read", "edited"),
    [
        ("cat a.py b.py | head -n 5", "a.py b.py", ""),
        ("nl -ba a.py | sed -n '1,200p'; sed -n 5,9p b.py", "a.py b.py", ""),
        ("bash -lc 'cd src && tail -20 a.py'", "src/a.py", ""),
        ('for f in a b; do cat "$f.md"; done > all', "a.md b.md", "all"),
        ("rg -n -g '*.py' a.b src src/a.py", "src/a.py", ""),
        ("wc -l < a.py 2> /dev/null", "a.py", ""),
        ("cat > a.py <<'EOF'\ncat b.py\nEOF", "", "a.py"),
        ("sed -i s/a/b/ a.py && echo x | tee -a b.py", "", "a.py b.py"),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", "", "a.py b.py"),
        ("echo cat a.py; ls '", "", ""),
    ],
)
def test_the_files_of_a_command(command, read, edited):
    found = activity(call("Bash", command=command))
    assert (sorted(found.read), sorted(found.edited)) == (read.split(), edited.split())


RUNS = """cd x && timeout 60 .venv/bin/python -m pytest -q 2>&1 | tail; uv run pytest; python3 -m unittest; npm test
npm run test:unit; npx vitest run; go test ./...; cargo test -p a; make -j4 check; ./gradlew :app:test; node --test
python manage.py test; python tests/runtests.py a; sh run_tests.sh; python test_a.py; bundle exec rspec"""
OTHERS = """pip install pytest; pytest --version; pytest --collect-only; grep -r pytest .; cat test_a.py; ls tests
test -f a; npm install jest; go build ./test; echo npm test; python -c 'import pytest'; make; git commit -m test"""


@pytest.mark.parametrize(("commands", "expected"), [(RUNS, True), (OTHERS, False)])
def test_the_usual_runners(commands, expected):
    commands = commands.replace("\n", "; ").split("; ")
    assert [each for each in commands if activity(call("Bash", command=each)).ran_tests != expected] == []


@pytest.mark.parametrize(
    ("own", "command", "expected"),
    [
        ("cd app && sh ci/verify.sh unit", "./verify.sh other | tail", True),
        ("cd app && sh ci/verify.sh unit", "cd app && cat ci/verify.sh", False),
        ("make all-checks", "make -s all-checks", True),
        ("make all-checks", "make build", False),
    ],
)
def test_a_cases_own_test_command(own, command, expected):
    assert activity(call("exec_command", cmd=command), own).ran_tests == expected


@pytest.mark.parametrize(
    ("span", "field", "expected"),
    [
        (call("Read", file_path="a"), "read", ("a",)),
        (call("Read", "error", file_path="a"), "read", ()),
        (call("read", filePath="a"), "read", ("a",)),
        (call("read_many_files", include=["a", "b"]), "read", ("a", "b")),
        (call("read", ticket=7), "other_tool", "read"),
        (call("replace", file_path="a"), "edited", ("a",)),
        (call("apply_patch", input=PATCH), "edited", ("a.py", "b.py")),
        (call("apply_patch", changes=[{"path": "a"}, 7]), "edited", ("a",)),
        (call("exec_command", cmd="cat a", workdir="src"), "read", ("src/a",)),
        (call("exec_command", cmd="cat .agents/skills/ship/SKILL.md"), "skills", ("ship",)),
        (call("activate_skill", name="ship"), "skills", ("ship",)),
        (call("Agent", subagent_type="scout"), "subagent", "scout"),
        (call("mcp__docs__lookup"), "mcp_tool", "docs.lookup"),
        (call("Bash", "error", command="false"), "failed", True),
        (call("run_shell_command", command="false"), "failed", None),
    ],
)
def test_the_clis_tools(span, field, expected):
    assert getattr(activity(span), field) == expected


def test_codexs_scripts_count_once_and_bring_its_subagents_calls():
    def script(text):
        return call("exec", None, {SEEN_ONLY_BY_GATEWAY: True}, input=text)

    spans = [
        script('await tools.mcp__docs__lookup({}); await tools.exec_command({cmd: "cat a"})'),
        call("lookup", attributes={MCP_SERVER: "docs"}),
        call("exec_command", cmd="cat a"),
        script('await tools.exec_command({cmd: "cat b"})'),
    ]
    found = UsualActivity().read(spans, [])
    assert [each.mcp_tool or each.read for each in found] == ["docs.lookup", ("a",), ("b",)]
