"""Takes each guard in guards.toml out of a copy of the project, and sees its test fail."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

from tests.support.manual import ROOT

TESTS_FAILED = 1
GUARDS = {
    f"{promise}: {name}": (*guard, "core/test_guards.py")[:4]
    for promise, guards in tomllib.loads(Path(__file__).with_name("guards.toml").read_text()).items()
    for name, guard in guards.items()
}
SOURCES = (".", "cli", "contracts", "plugins", "plugins/ledgerd-opencode/src")


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """With an environment that has this one's packages, and the copy's code."""
    root = tmp_path_factory.mktemp("guards") / "project"
    shutil.copytree(ROOT, root, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    (root.parent / "shared").symlink_to(ROOT.parent / "shared")
    venv.create(root / ".venv", symlinks=True)
    paths = [*((root / each).resolve() for each in SOURCES), sysconfig.get_path("purelib")]
    (next(root.glob(".venv/lib/*/site-packages")) / "project.pth").write_text("\n".join(map(str, paths)))
    for name in ("ledgerd", "trialctl", "dask"):
        script = Path(sys.executable).with_name(name).read_text().partition("\n")[2]
        (root / ".venv/bin" / name).write_text(f"#!{root}/.venv/bin/python\n{script}")
        (root / ".venv/bin" / name).chmod(0o755)
    return root


def run_tests(copy, selection):
    words = [f"tests/{each}" if each.endswith(".py") else each for each in shlex.split(selection)]
    argv = [
        copy / ".venv/bin/python",
        "-m",
        "pytest",
        "-xq",
        "--tb=short",
        "--timeout=60",
        f"--basetemp={copy.parent}/t",
    ]
    return subprocess.run(
        [*argv, *words], cwd=copy, env=os.environ | {"PYTEST_ADDOPTS": ""}, capture_output=True, text=True, check=False
    )


def replace_source(file, text):
    file.write_text(text)
    shutil.rmtree(file.with_name("__pycache__"), ignore_errors=True)


def test_every_listed_guard_is_in_the_source_once():
    assert [name for name, (file, guard, *_) in GUARDS.items() if (ROOT / file).read_text().count(guard) != 1] == []


@pytest.mark.long
def test_the_copy_passes_with_its_guards(copy):
    result = run_tests(
        copy,
        "core/test_guards.py run/test_authorization.py run/test_confinement.py -k 'guard or one_command or hunts_for'",
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.long
@pytest.mark.parametrize("name", GUARDS)
def test_a_test_fails_without_the_guard(copy, name):
    file, guard, without, selection = GUARDS[name]
    source = (ROOT / file).read_text()
    compile(weakened := source.replace(guard, without), file, "exec")
    replace_source(copy / file, weakened)
    try:
        result = run_tests(copy, selection)
    finally:
        replace_source(copy / file, source)
    print(result.stdout[-1500:])
    broken_copy = re.search("FileNotFoundError|ImportError|ModuleNotFoundError|NameError", result.stdout)
    assert not broken_copy, "it failed for another reason"
    assert (result.returncode, " 1 failed" in f" {result.stdout.splitlines()[-1]}") == (TESTS_FAILED, True)
