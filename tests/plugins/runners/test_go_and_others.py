import pytest

from ledgerd_contracts import JobResult, Output
from ledgerd_plugins.runners import job_for, narrowed, results_of
from tests.support.benches import FolderBench
from tests.support.tools import program

GO_PROJECT = {
    "go.mod": "module example.com/m\ngo 1.19",
    "a_test.go": """
        package m
        import ("fmt"; "testing")
        func TestFails(t *testing.T) { t.Fatal(`1 < "2"`) }
        func TestNoNewline(t *testing.T) { fmt.Print("text") }
        func TestParts(t *testing.T) {
            t.Run("a b", func(t *testing.T) {})
            t.Run("skipped", func(t *testing.T) { t.Skip() })
        }
        func TestPanics(t *testing.T) { panic("no") }
        func TestAfter(t *testing.T) {}
    """,
    "broken/b_test.go": "package broken\nvar x int = absent",
    "unfound/c.go": 'package unfound\nimport _ "example.com/m/absent"',
}
JUNIT = """<testsuites><testsuite name="S"><testcase classname="C" name="good"/><testcase name="bare"/>
    <testcase classname="C" name="bad"><error/></testcase><testcase classname="C" name="bad"/>
    <testcase classname="C" name="later"><skipped/></testcase></testsuite></testsuites>"""


def run(root, files, command, junit=None):
    return results_of(FolderBench(root, files).run_job(job_for(command, junit)))


def test_go_reports_the_packages_that_compile_up_to_a_panic(tmp_path):
    program("go", "golang-go")
    results = run(tmp_path, GO_PROJECT, "go test -vet=off -failfast ./... > log; status=$?; grep '<' log; exit $status")
    name = "example.com/m::Test"
    assert results.passed == {name + "NoNewline", name + "Parts", name + "Parts/a_b"}, results.tail
    assert results.failed >= {name + "Fails", name + "Panics", "example.com/m/broken"}
    assert (results.runner, results.skipped, results.exit_code) == ("go", {name + "Parts/skipped"}, 1)
    assert 'a_test.go:4: 1 < "2"' in results.tail


@pytest.mark.parametrize("junit", [None, "./out/**/*.report"])
def test_fresh_junit_reports_are_read_and_other_files_are_not(tmp_path, junit):
    files = {"results": JUNIT, "old.xml": JUNIT.replace("good", "stale")}
    command = "mkdir out; cp results out/a.xml; cp results out/a.report; echo '<testsuite' > cut.xml; exit 1"
    results = run(tmp_path, files, command, junit)
    assert (results.passed, results.failed, results.skipped) == ({"C.good", "S.bare"}, {"C.bad"}, {"C.later"})
    assert results.runner == "junit"


def test_ids_do_not_depend_on_where_the_workspace_is():
    events = b'["passed", "a.py::t[/work/data]"]\n["passed", "_/work/p::T"]\n["passed", "a/work/b::t[/works]"]'
    results = results_of(JobResult(Output([], "", 0), {"workspace": b"/work\n", "pytest.1.jsonl": events}))
    assert results.passed == {"a.py::t[./data]", "./p::T", "a/work/b::t[/works]"}


def test_nonsense_in_the_results_is_passed_over():
    lines = b'\xff\n[1]\n["won", "a"]\n' + b"[" * 100_000 + b'\n["passed", "b\\ud800"]\n["passed", "cut'
    bomb = b'<!DOCTYPE t [<!ENTITY a "b">]><testsuite><testcase name="&a;"/></testsuite>'
    assert results_of(JobResult(Output([], "", 0), {"jest.1.jsonl": lines})).passed == {"b\\ud800"}
    assert results_of(JobResult(Output([], "", 0), reports={"a.xml": bomb})).runner is None


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("exit 1", None),
        ("pytset -q", "pytset"),
        ("bash -c pytset", "pytset"),
        ("env pytset", "pytset"),
        ("make test", "pytset"),
        ("make check", "make check"),
        ("python -S -m pytest | cat", "pytest"),
        ("python -m solution", None),
        ("python -c 'import solution'", None),
    ],
)
def test_a_missing_runner_is_named(tmp_path, command, missing):
    results = run(tmp_path, {"Makefile": "test:\n\tpytset"}, command)
    assert (results.runner, results.missing_runner) == (None, missing), results.tail


PATHS = ["tests/test_a b.py", "tests/conftest.py", "x_test.go", "p/y_test.go", "t/a.spec.ts", "t/fixtures/f.js"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest", "pytest 'tests/test_a b.py'"),
        ("A=$B python -m pytest -q tests -m 'not x'", "A=$B python -m pytest -q -m 'not x' 'tests/test_a b.py'"),
        ("pytest tests --cov", "pytest 'tests/test_a b.py'"),
        ("python -m unittest", "python -m unittest discover -p 'test_a b.py'"),
        ("go test -race -tags a ./...", "go test -race -tags a . ./p"),
        ("npx tsc && npx jest --ci src", "npx tsc && npx jest --ci --runTestsByPath t/a.spec.ts"),
        ("if a; then npx vitest run; else b; fi", "if a; then npx vitest run t/a.spec.ts; else b; fi"),
        ("pytest --unknown word", None),
        ("pytest | tee log", None),
        ("cd sub && pytest", None),
        ("pytest && go test", None),
        ("pytest 'open", None),
        ("npm test", None),
        ("", None),
    ],
)
def test_narrowing(command, expected):
    assert narrowed(command, PATHS) == expected


def test_nothing_is_narrowed_to_no_tests():
    assert narrowed("pytest", ["tests/data.json"]) is None
