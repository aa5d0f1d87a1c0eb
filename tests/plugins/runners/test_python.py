import pytest

from ledgerd_plugins.runners import job_for, narrowed, results_of, watching
from tests.support.benches import FolderBench

PYTEST_PROJECT = {
    "pytest.ini": "[pytest]\naddopts = -x --color=yes\nfilterwarnings = error",
    "tests/test_broken.py": "import absent",
    "tests/test_all.py": """
        import os, subprocess, sys, unittest
        import pytest

        def test_fails(): assert False
        @pytest.mark.parametrize("text", ["a b", "é::]\\n"])
        def test_odd(text): pass
        @pytest.mark.skip
        def test_skipped(): pass
        @pytest.mark.xfail
        def test_expected(): assert False
        @pytest.fixture
        def untidy():
            yield
            raise OSError
        def test_teardown(untidy): pass

        class Parts(unittest.TestCase):
            def test_parts(self):
                for each in (0, 1):
                    with self.subTest(each): self.assertTrue(each)

        def test_nested(tmp_path):
            assert "ledgerd" not in repr([*os.environ, *map(os.getenv, ["PYTHONPATH", "NODE_OPTIONS"])]).lower()
            (tmp_path / "test_inner.py").write_text("def test_a(): assert 0\\ndef test_b(): assert 0")
            inner = subprocess.run(["python", "-m", "pytest", "-x"], cwd=tmp_path, capture_output=True, text=True)
            assert "1 failed" in inner.stdout
            assert pytest.main(["-x", str(tmp_path)]) == 1
    """,
}
UNITTEST_PROJECT = {
    "pkg/__init__.py": "",
    "pkg/test_broken.py": "def (",
    "pkg/test_other.py": "import unittest\nclass T(unittest.TestCase):\n  def test_it(self): pass\n"
    "if __name__ == '__main__': unittest.main()",
    "pkg/test_all.py": """
        import unittest

        class T(unittest.TestCase):
            def test_a_fails(self): self.fail()
            @unittest.skip("")
            def test_skipped(self): pass
            @unittest.expectedFailure
            def test_expected(self): self.fail()
            def test_bad_part(self):
                for each in (0, 1):
                    with self.subTest(each): self.assertTrue(each)
            def test_good_parts(self):
                with self.subTest(1): pass
            def test_nested(self):
                class Inner(unittest.TestCase):
                    def runTest(self): self.fail()
                self.assertFalse(unittest.TextTestRunner().run(unittest.TestSuite([Inner()])).wasSuccessful())
    """,
}
ONE_TEST = {"src/lib.py": "", "test_one.py": "import lib\ndef test_it(): pass"}


def run(root, files, command):
    return results_of(FolderBench(root, files).run_job(job_for(command)))


def within(prefix, *names):
    return {prefix + name for name in names}


@pytest.mark.parametrize("command", ["pytest", "python -m pytest -p xdist.plugin -n 1"])
def test_pytest_reports_every_test_whatever_fails_first(tmp_path, command):
    results = run(tmp_path, PYTEST_PROJECT, command)
    file = "tests/test_all.py::"
    odd = ("test_odd[a b]", "test_odd[\\xe9::]\\n]")
    assert results.passed == within(file, *odd, "test_nested"), results.tail
    assert results.failed == {"tests/test_broken.py", *within(file, "test_fails", "test_teardown", "Parts::test_parts")}
    assert results.skipped == within(file, "test_skipped", "test_expected")
    assert (results.runner, results.exit_code, results.missing_runner) == ("pytest", 1, None)
    assert ("failed" in results.tail, "\x1b" in results.tail) == (True, False)


def test_wrappers_that_set_their_own_path_are_seen_through(tmp_path):
    files = {"Makefile": "test:\n\t@./run.sh", "run.sh": "#!/bin/sh\npytest --version && PYTHONPATH=src pytest -q"}
    assert run(tmp_path, ONE_TEST | files, "make test").passed == {"test_one.py::test_it"}


def test_a_test_that_ends_the_process_has_failed(tmp_path):
    files = {"test_x.py": "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)\ndef test_c(): pass"}
    results = run(tmp_path, files, "pytest")
    assert (results.exit_code, results.passed, results.failed) == (0, {"test_x.py::test_a"}, {"test_x.py::test_b"})


def test_unittest_reports_every_test_whatever_fails_first(tmp_path):
    results = run(tmp_path, UNITTEST_PROJECT, "python -m unittest -f")
    assert results.passed == {"pkg.test_other.T.test_it", *within("pkg.test_all.T.", "test_good_parts", "test_nested")}
    assert results.failed == {"pkg.test_broken", *within("pkg.test_all.T.", "test_a_fails", "test_bad_part")}
    assert results.skipped == within("pkg.test_all.T.", "test_skipped", "test_expected")
    assert results.runner == "unittest"


def test_a_file_run_as_a_script_has_the_ids_of_its_module(tmp_path):
    assert run(tmp_path, UNITTEST_PROJECT, "python pkg/test_other.py").passed == {"pkg.test_other.T.test_it"}


def test_narrowing_keeps_the_ids_that_discovery_gives(tmp_path):
    command = narrowed("python -m unittest discover -s pkg", ["pkg/test_broken.py", "pkg/test_other.py"])
    results = run(tmp_path, UNITTEST_PROJECT, command)
    assert (results.passed, results.failed, results.exit_code) == ({"test_other.T.test_it"}, {"test_broken"}, 1)


def test_the_projects_own_sitecustomize_still_runs(tmp_path):
    files = {"src/sitecustomize.py": "print('customized')"}
    results = run(tmp_path, files, "PYTHONPATH=src python -c 'import unittest'")
    assert (results.tail, results.runner) == ("customized", None)


@pytest.mark.parametrize("command", ["pytest -qq pkg", "python -m unittest -f 2>&1 | grep -v -e ^Ran -e workspace"])
def test_watching_changes_neither_output_nor_exit_code(tmp_path, command):
    bench = FolderBench(tmp_path, UNITTEST_PROJECT | {"pytest.ini": "[pytest]\naddopts = --tb=no"})
    watched, plain = bench.run_job(watching(command)), bench.run(["/bin/sh", "-c", command])
    assert watched.output == plain
    assert results_of(watched).failed
