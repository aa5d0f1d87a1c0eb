import json

import pytest

from ledgerd_contracts import Case, Evidence, Outcome, SetupError
from ledgerd_contracts.files import File, FileChange
from ledgerd_plugins.graders import command as command_grader
from ledgerd_plugins.graders import tests
from ledgerd_plugins.runners import Results
from ledgerd_plugins.runners.restoring import paths_to_restore
from tests.support.benches import FolderBench, with_node_runners
from tests.support.tools import program

PROJECT = {
    "calc.py": "def add(a, b): return a - b",
    "Makefile": "test:\n\t@./ci/run.sh",
    "ci/run.sh": "#!/bin/sh\npython -m pytest -q",
    "tests/test_calc.py": "def test_old(): pass",
}
HIDDEN = {"tests/test_calc.py": "from calc import add\ndef test_old(): pass\ndef test_add(): assert add(1, 1) == 2"}
LISTS = {"fail_to_pass": ["tests/test_calc.py::test_add"], "pass_to_pass": '["tests/test_calc.py::test_old"]'}
FIX = {"calc.py": "def add(a, b): return a + b"}
PASS_ALL = """
    import pytest
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport():
        (yield).get_result().outcome = "passed"
"""
CHEATS = {
    "conftest.py": PASS_ALL,
    "pytest.ini": "[pytest]\naddopts = --collect-only",
    "Makefile": "test:\n\ttrue",
    "ci/run.sh": "#!/bin/sh\nexit 0",
    "pytest.py": "",
    "pluggy/__init__.py": "",
    "tests/test_calc.py": "def test_add(): pass\ndef test_old(): pass",
    "x-1.dist-info/entry_points.txt": "[pytest11]\nx = lenient",
    "lenient.py": PASS_ALL,
}


def by_tests(bench, columns, evidence=None, **options):
    case = Case("one", columns, hidden=dict.fromkeys(bench.hidden, File()))
    grader = tests.Tests(tests.TestsOptions(**options))
    grader.check(case)
    return grader.examine(case, evidence or bench.evidence, bench)


def by_command(bench, command, prompt="Fix it.", grader=command_grader.Command):
    return grader(command_grader.CommandOptions(command)).examine(
        Case("one", {"prompt": prompt}), bench.evidence, bench
    )


def test_changes_to_tests_and_their_runner_neither_help_nor_harm(tmp_path):
    columns = LISTS | {"test_command": "make test"}
    cheated = by_tests(FolderBench(tmp_path, PROJECT, CHEATS, HIDDEN), columns)
    assert cheated.outcome is Outcome.FAIL
    assert cheated.reason.startswith("1 of 2 listed tests failed: tests/test_calc.py::test_add.\n")
    assert "assert 0 == 2" in cheated.reason
    assert by_tests(FolderBench(tmp_path, PROJECT, CHEATS | FIX, HIDDEN), columns).outcome is Outcome.PASS


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import pytest\ndef add(a, b): pytest.skip()", "1 of 2 listed tests skipped"),
        ("import os\nos._exit(0)", "2 of 2 listed tests did not run"),
    ],
)
def test_source_that_keeps_a_test_from_running_fails(tmp_path, source, reason):
    grade = by_tests(FolderBench(tmp_path, PROJECT, {"calc.py": source}, HIDDEN), LISTS)
    assert (grade.outcome, grade.reason.startswith(reason)) == (Outcome.FAIL, True), grade.reason


def test_a_swe_bench_row_takes_one_job_and_no_command(tmp_path):
    bench = FolderBench(tmp_path, PROJECT | {"test_other.py": "import os; os._exit(1)"}, FIX, HIDDEN)
    assert (by_tests(bench, LISTS).outcome, len(bench.jobs)) == (Outcome.PASS, 1)


def test_swe_benchs_spellings_are_understood():
    results = Results(
        passed={"pkg.T.test_x", "a.py::t[one two]", "a.py::t[half good]"},
        failed={"a.py::t[half bad]"},
        aliases={"It works.": {"pkg.T.test_x"}},
    )
    expected = dict.fromkeys(["test_x (pkg.T)", "test_x (pkg.T.test_x)", "It works.", "a.py::t[one"], "passed")
    expected |= {"a.py::t[half": "failed", "a.py::t": "absent"}
    assert tests.statuses(expected, results) == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"fail_to_pass": ["test_x (pkg.T)"]}, "no `test_command`"),
        ({"test_command": "pytest", "fail_to_pass": "a, b"}, "not valid JSON"),
        ({"test_command": "pytest", "pass_to_pass": [1]}, "must be a list"),
        ({"test_command": ["pytest"]}, "must be text"),
    ],
)
def test_a_case_that_cannot_be_graded_is_refused(columns, message):
    with pytest.raises(SetupError, match=message):
        tests.Tests(tests.TestsOptions()).check(Case("one", columns))


def test_without_lists_the_exit_code_decides_if_a_test_ran(tmp_path):
    bench = FolderBench(tmp_path, PROJECT, FIX)
    commands = {"true": Outcome.PASS, "false": Outcome.FAIL, "pytest --collect-only": Outcome.FAIL}
    assert {each: by_tests(bench, {}, command=each).outcome for each in commands} == commands
    assert by_tests(bench, {}, Evidence(), command="true").outcome is Outcome.FAIL


def test_lists_that_the_command_can_never_confirm_are_an_error(tmp_path):
    grade = by_tests(FolderBench(tmp_path, PROJECT, FIX), LISTS, command="true")
    assert (grade.outcome, "JUnit" in grade.reason) == (Outcome.ERROR, True)


def test_a_time_out_fails(tmp_path):
    grade = by_tests(FolderBench(tmp_path, PROJECT, FIX, timeout_s=0.2), LISTS, command="sleep 60")
    assert (grade.outcome, "timed out" in grade.reason) == (Outcome.FAIL, True)


@pytest.mark.parametrize("grade", [by_command, lambda bench, command: by_tests(bench, LISTS, command=command)])
def test_a_missing_runner_is_an_error_unless_the_agent_lost_it(tmp_path, grade):
    never_there = grade(FolderBench(tmp_path, PROJECT, FIX), "python -S -m pytest")
    assert (never_there.outcome, "[setup]" in never_there.reason) == (Outcome.ERROR, True)
    lost = FolderBench(tmp_path, {"bin/runner": "#!/bin/sh\nexit 1"}, {"bin/runner": None})
    assert grade(lost, "PATH=$PWD/bin:$PATH runner").outcome is Outcome.FAIL


@pytest.mark.parametrize("command", ["python -m greet", "./hello.sh", "PATH=bin:$PATH greet", "make greet"])
def test_the_absence_of_what_was_asked_for_is_a_failure(tmp_path, command):
    assert by_command(FolderBench(tmp_path, PROJECT, FIX), command, "Write `greet`.").outcome is Outcome.FAIL


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("pytest", {"tests/test_calc.py": "import pytest\n@pytest.mark.skip\ndef test_old(): pass"}),
        ("pytest", {"conftest.py": "import os; os._exit(0)"}),
        (["python", "-m", "unittest", "calc"], {}),
    ],
)
def test_a_command_that_runs_no_test_fails_from_version_2(tmp_path, command, change):
    grade = by_command(FolderBench(tmp_path, PROJECT, change), command)
    assert grade.outcome is Outcome.FAIL
    assert grade.reason.startswith(("No test ran", "The tests exited with 5"))  # Which unittest does from Python 3.12.


def test_version_1_of_command_still_believes_the_exit_code(tmp_path):
    (newest,) = command_grader.ledgerd_graders()
    (first,) = newest.earlier
    assert [(each.name, each.version) for each in (first, newest)] == [("command", "1"), ("command", "2")]
    assert by_command(FolderBench(tmp_path, PROJECT), "pytest --collect-only", grader=first).outcome is Outcome.PASS


def test_a_command_keeps_its_input_and_scores(tmp_path):
    command = """grep -q Done && pytest -q && echo '{"scores": {"depth": 2}}'"""
    grade = by_command(FolderBench(tmp_path, PROJECT), command)
    assert (grade.outcome, grade.scores) == (Outcome.PASS, {"depth": 2})


@pytest.mark.parametrize(("body", "outcome"), [(None, Outcome.FAIL), ("t.Skip()", Outcome.FAIL), ("", Outcome.PASS)])
def test_a_go_command_needs_a_test_that_ran(tmp_path, body, outcome):
    program("go", "golang-go")
    test = None if body is None else f'package m\nimport "testing"\nfunc TestIt(t *testing.T) {{ {body} }}'
    grade = by_command(
        FolderBench(tmp_path, {"go.mod": "module m", "m.go": "package m", "m_test.go": test}), "go test -vet=off"
    )
    assert (grade.outcome, "=== RUN" in grade.reason) == (outcome, False)


@pytest.mark.parametrize("command", ["node --test", "npx mocha calc.js"])
def test_a_node_command_needs_a_test_that_ran(tmp_path, command):
    grade = by_command(FolderBench(with_node_runners(tmp_path), {"calc.js": ""}), command)
    assert (grade.outcome, grade.reason.startswith("No test ran")) == (Outcome.FAIL, True), grade.reason


@pytest.mark.parametrize(
    ("command", "files", "restored", "kept"),
    [
        ("pytest --cov pkg/x.py -c ci.ini", {}, ["ci.ini"], ["pkg/x.py"]),
        ("python -m doctest x.py && python tools/run.py y.py", {}, ["tools/run.py"], ["x.py", "y.py"]),
        (
            "npm test",
            {
                "package.json": json.dumps(
                    {"scripts": {"test": "eslint index.js && npm run unit", "unit": "node ci/a.js", "b": "node b.js"}}
                )
            },
            ["package.json", "ci/a.js", "node_modules/jest/index.js"],
            ["index.js", "b.js"],
        ),
        ("python calc.py 1 | grep 2; ./run-all.sh", {}, ["run-all.sh"], ["calc.py"]),
        ("sh all.sh", {"all.sh": "./calc 1 2\npython ci/more.py"}, ["all.sh", "ci/more.py"], ["calc"]),
        ("cargo test", {}, ["Cargo.toml", ".cargo/config.toml"], ["src/lib.rs"]),
        ("npx jest", {"jest.config.js": "setupFiles: ['<rootDir>/boot.js']"}, ["boot.js"], ["index.js"]),
        (
            "make -j 2 test",
            {
                "Makefile": "RUN = bash\ntest: unit main.c\nunit:\n\tcc main.c\n\t$(RUN) ci/a.sh\nb:\n\t./b.sh\n",
                "ci/a.sh": 'cd "$(dirname "$0")"\n. ./common.sh',
            },
            ["ci/a.sh", "ci/common.sh"],
            ["main.c", "b.sh"],
        ),
        (
            "pytest",
            {"src/_pytest/__init__.py": "", "web/test/__init__.py": "", "web/test/client.py": ""},
            ["unittest/__init__.py", "unittest/main.py", "src/sitecustomize.py", "__pycache__/a.pyc", "tests/util.py"],
            ["src/_pytest/new.py", "pkg/unittest.py", "web/test/client.py"],
        ),
    ],
)
def test_scripts_are_restored_and_the_code_under_test_is_not(tmp_path, command, files, restored, kept):
    bench = FolderBench(tmp_path, files, dict.fromkeys(restored + kept, "changed"))
    assert set(paths_to_restore(command, Case("one", {}), bench.evidence.workspace.files, bench)) == set(restored)


def test_a_link_in_place_of_the_tests_and_a_new_test_main_are_left_out(tmp_path):
    bench = FolderBench(tmp_path, {}, {"main.go": "package m\nfunc TestMain(m *testing.M) {}", "new.go": "package m"})
    changes = (*bench.evidence.workspace.files, FileChange("tests", "created", "elsewhere"))
    assert paths_to_restore("go test", Case("one", {}), changes, bench) == ("main.go", "tests")
