import json

import pytest

from ledgerd_plugins.runners import job_for, narrowed, results_of, watching
from tests.support.benches import FolderBench, with_node_runners

SUITE = """
    describe("outer", () => {
      it("fails", () => { throw new Error("no"); });
      it("passes é", () => {});
      it("twice", () => { throw new Error("no"); });
      it("twice", () => {});
      it.skip("skipped", () => {});
      it("sees no hooks", () => {
        if (process.env.LEDGERD_REPORTING || /ledgerd/.test(process.env.NODE_OPTIONS)) throw new Error("hooked");
      });
    });
"""
SCRIPTS = {
    "jest": "NODE_OPTIONS=--no-warnings jest --bail -i --colors",
    "vitest": "vitest --globals --bail 1 --pool threads --no-isolate --no-file-parallelism",
    "mocha": "mocha --bail --check-leaks",
    "node:test": "node --test --test-reporter=spec",
}


def project(runner):
    imports = 'const { describe, it } = require("node:test");' * (runner == "node:test")
    return {
        "package.json": json.dumps({"scripts": {"test": f"echo linted && {SCRIPTS[runner]}"}}),
        "test/a.test.js": 'require("./absent");',
        "test/b.test.js": imports + SUITE,
    }


@pytest.fixture
def root(tmp_path):
    return with_node_runners(tmp_path)


@pytest.mark.parametrize("runner", SCRIPTS)
def test_every_test_is_reported_whatever_fails_first(root, runner):
    results = results_of(FolderBench(root, project(runner)).run_job(job_for("npm test")))
    outer = "test/b.test.js::outer > "
    assert results.passed == {outer + "passes é", outer + "sees no hooks"}, results.tail
    assert results.failed >= {outer + "fails", outer + "twice"}
    assert any(each.startswith("test/a.test.js") for each in results.failed)
    assert results.skipped == {outer + "skipped"}
    assert (results.runner, bool(results.exit_code), results.missing_runner) == (runner, True, None)


@pytest.mark.parametrize(
    ("runner", "command"), [("mocha", "npx mocha -R dot --parallel -j 2 test"), ("node:test", "node --test test")]
)
def test_a_narrowed_command_gives_the_same_ids(root, runner, command):
    results = results_of(FolderBench(root, project(runner)).run_job(job_for(narrowed(command, ["test/b.test.js"]))))
    assert "test/b.test.js::outer > passes é" in results.passed, results.tail
    assert all(each.startswith("test/b.test.js::") for each in results.failed)


def test_node_test_run_as_a_module_with_subtests_and_an_early_exit(root):
    source = """
        import test from "node:test";
        test("parent", (t) => t.test("child", () => {}));
        test("later", { todo: true }, () => {});
        test("exits", () => process.exit(0));
    """
    results = results_of(FolderBench(root, {"t.mjs": source}).run_job(job_for("node t.mjs")))
    assert results.passed == {"t.mjs::parent", "t.mjs::parent > child"}
    assert (results.skipped, results.failed) == ({"t.mjs::later"}, {"t.mjs::exits"})


def test_a_mocha_inside_mocha_is_not_recorded(root):
    source = """
        const Mocha = require("mocha");
        it("outer", (done) => {
          const inner = new Mocha({ reporter: function () {} });
          inner.suite.addTest(new Mocha.Test("inner", () => { throw new Error(); }));
          inner.run((failures) => done(failures === 1 ? undefined : new Error()));
        });
    """
    results = results_of(
        FolderBench(root, {"test.js": source}).run_job(job_for("../../node_modules/.bin/mocha test.js"))
    )
    assert (results.passed, results.failed) == ({"test.js::outer"}, set())


def test_watching_lets_mocha_stop_at_the_first_failure(root):
    results = results_of(FolderBench(root, project("mocha")).run_job(watching("npx mocha --bail test/b.test.js")))
    assert (results.passed, results.failed) == (set(), {"test/b.test.js::outer > fails"})


@pytest.mark.parametrize(
    ("command", "missing"), [("npm run specs", "npm run specs"), ("npm test", "ava"), ("npx ava", "ava")]
)
def test_what_npm_cannot_find_is_named(root, command, missing):
    bench = FolderBench(root, {"package.json": '{"scripts": {"test": "ava"}}'})
    assert results_of(bench.run_job(job_for(command))).missing_runner == missing
