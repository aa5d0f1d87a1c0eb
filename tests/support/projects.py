"""Small projects with a history, and studies of them."""

import hashlib
import os
import shlex
from contextlib import suppress

from tests.support.histories import History
from tests.support.manual import ROOT
from tests.support.tools import lacking

WHEELS = ROOT / ".cache/wheels"
MEMORY = "/dev/shm"
PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "calc"
version = "1"
optional-dependencies.tests = ["pytest"]
"""
# Each function, what it should do, and a call with its result.
FIXES = {
    "total": ("sum(values, start=0)", "[2, 3]", 5),
    "largest": ("max(values, default=0)", "[2, 9]", 9),
    "smallest": ("min(values, default=0)", "[2, 9]", 2),
    "spread": ("max(values) - min(values)", "[2, 9]", 7),
    "mean": ("sum(values) / len(values)", "[2, 4]", 3),
    "distinct": ("len(set(sorted(values)))", "[4, 4]", 1),
}
AGENT = 'plugin = "command"\ncommand = "sh agent.sh"\nprovider = "local"\nmodel = "my-model"\nmax_usd_per_attempt = 0.1'
PLAIN_ARMS = "[arms.control]\n[arms.candidate]"


def function(name, body):
    return f"def {name}(values):\n    return {body}\n"


def copy_in_memory(site):
    """Each instance copies and removes a virtual environment, which on a disk takes a quarter of such a test's time."""
    with suppress(OSError):
        status = os.statvfs(MEMORY)
        if not status.f_flag & os.ST_NOEXEC and status.f_bavail * status.f_frsize > 2**32:
            site.env["TMPDIR"] = MEMORY


def python_project(site, names=FIXES):
    """Every function is wrong at first, and then mended with its test. pip installs from a folder of wheels."""
    if not WHEELS.exists():
        lacking("the wheels are not there. `make test-agents` downloads them")
    site.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}
    copy_in_memory(site)
    history = History(site.root / "calc")
    files = {f"src/calc/{name}.py": function(name, "None") for name in names}
    files |= {"pyproject.toml": PYPROJECT, "src/calc/__init__.py": "", "CLAUDE.md": "Work carefully.\n"}
    history.commit("Start", files | {"tests/test_package.py": "def test_import():\n    import calc\n"})
    for name in names:
        body, given, result = FIXES[name]
        test = f"from calc.{name} import {name}\n\ndef test_{name}():\n    assert {name}({given}) == {result}\n"
        files = {f"src/calc/{name}.py": function(name, body), f"tests/test_{name}.py": test}
        history.commit(f"Make {name}() give the {name} of a list of numbers, not None (#7)", files)
    return history


def fix_of(name):
    return f"printf %s {shlex.quote(function(name, FIXES[name][0]))} > src/calc/{name}.py"


def shell_project(site, steps=2, name="repo"):
    """Commit N makes `lib.sh` print a word that only it has, and tests that. Gives the history and its commits."""
    history = History(site.root / name)
    files = {"lib.sh": "echo nothing\n", "tests/run.sh": "true\n", "requirements.in": "a\n", ".gitignore": "target/\n"}
    commits = [history.commit("Start", files)]
    for step in range(1, steps + 1):
        files = {"lib.sh": f"echo {word(step)}\n", "tests/run.sh": f'[ "$(sh lib.sh)" = {word(step)} ]\n'}
        commits.append(history.commit(f"Print the right word for step {step} of the story", files))
    return history, commits


def word(step):
    return "word-" + hashlib.sha256(str(step).encode()).hexdigest()[:40]


def study_of(site, history, cases, agent="echo done", top="", arms=PLAIN_ARMS, test="sh tests/run.sh", name="study"):
    """`cases` gives each one's commit and, if it has one, its solution."""
    settings = f'edition = 2\nname = "{name}"\ncases = "cases"\n{top}\n[host]\n{AGENT}\n{arms}\n'
    files = {"study.toml": settings + '[graders.tests]\nplugin = "tests"\n', "agent.sh": agent}
    for case, (commit, *solution) in cases.items():
        files[f"cases/{case}/task.md"] = f"Do {case}."
        files[f"cases/{case}/case.toml"] = (
            f'repository = "{history.path}"\ncommit = "{commit}"\ntest_command = "{test}"\n'
            + "".join(f'solution = "{each}"\n' for each in solution)
        )
    return site.write(site.root / name, files)


def fingerprint(folder):
    """Of every file and its time, .git included."""
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}
