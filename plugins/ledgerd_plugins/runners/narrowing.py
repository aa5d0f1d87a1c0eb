"""Rewrites a test command to run only some files. Unlike the hooks, this has to understand the command."""

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

# A word as it was typed, so that `$HOME` and `*` keep their meaning when it is put back.
_WORD = re.compile(r"""(?:[^\s'"\\;&|<>()`#]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+|&&""")
_GUARDED = re.compile(r"(if [^;]*; then )([^;]*)(; else [^;]*; fi)")  # As `trialctl mine` proposes for Node.
_LAUNCHER = re.compile(
    r"\w+=.*|-.*|env|npx|pnpm|yarn|exec|uv|poetry|pdm|run|coverage|nyc|c8|cross-env|(\S*/)?python[\d.]*", re.S
)
_PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?|unittest_[^/]*)\.py$")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_HELPER = re.compile(r"(^|/)(__)?(fixtures?|mocks?|snapshots?|support|helpers?)(__)?[/.]|\.d\.ts$")

# For each runner, the options that take no value and those that take one. After any other, a word could be either.
_OPTIONS = {
    "pytest": (
        r"-[qvxsl]+|-r\w+|-n\w+|-[Wp].+|--(quiet|verbose|exitfirst|strict[\w-]*|no-[\w-]+|disable-[\w-]+"
        r"|doctest-modules|benchmark-(disable|skip)|showlocals|continue-on-collection-errors|runxfail)",
        r"-[kmpcWonr]|--(cov|cov-report|cov-config|tb|maxfail|timeout|durations|rootdir|ignore|ignore-glob|deselect"
        r"|junit-?xml|dist|color|import-mode|basetemp|ds|numprocesses)",
    ),
    "jest": (
        r"-[ib]|--(ci|coverage|runInBand|verbose|silent|bail|forceExit|passWithNoTests|detectOpenHandles|no-[\w-]+)",
        r"-[ctw]|--(config|env|maxWorkers|testTimeout|rootDir|testNamePattern)",
    ),
    "vitest": (
        r"--(run|coverage|globals|silent|passWithNoTests|no-[\w-]+)",
        r"-[ct]|--(config|reporter|environment|pool|project|bail|mode|testTimeout)",
    ),
    "mocha": (
        r"-[bcC]|--(bail|check-leaks|recursive|exit|colors?|parallel|forbid-\w+|full-trace|no-[\w-]+|trace-[\w-]+)",
        r"-[Rrutgsj]|--(jobs|reporter|require|import|loader|ui|timeout|grep|slow|config|file|extension|ignore|exclude)",
    ),
    "node": (
        r"--(test|test-only|test-force-exit|no-[\w-]+|experimental-[\w-]+|enable-source-maps)",
        r"-r|--(require|import|loader|test-(reporter|reporter-destination|name-pattern|concurrency|timeout))",
    ),
    "go": (
        r"-(v|race|short|cover|failfast|json|trimpath)",
        r"-(tags|run|skip|count|timeout|p|parallel|vet|mod|coverprofile|covermode|coverpkg|ldflags|gcflags|shuffle)",
    ),
}


def narrowed(command: str, test_paths: Sequence[str]) -> str | None:
    """Runs only these files, or their Go packages, under the same ids. Paths that hold no tests are passed over."""
    if guarded := _GUARDED.fullmatch(command):
        inner = narrowed(guarded[2], test_paths)
        return inner and guarded[1] + inner + guarded[3]
    words = _WORD.findall(command)
    if _WORD.sub("", command).strip(" \t") or "$(" in command or "cd" in words:
        return None
    # Steps before the last are taken to prepare for it.
    start = max((at + 1 for at, word in enumerate(words) if word == "&&"), default=0)
    if any(
        word.rpartition("/")[2] in ("test", "unittest", *_OPTIONS.keys() - {"go", "node"}) for word in words[:start]
    ):
        return None
    at = next((at for at in range(start, len(words)) if not _LAUNCHER.fullmatch(words[at])), None)
    if at is None:
        return None
    runner = {"py.test": "pytest", "_mocha": "mocha"}.get(name := words[at].rpartition("/")[2], name)
    head, rest = words[: at + 1], words[at + 1 :]
    if runner == "unittest":
        return _unittest(head[:start], head[start:], rest, _chosen(test_paths, _PYTHON_TEST.search))
    if (runner, *rest[:1]) in (("go", "test"), ("vitest", "run")):
        head.append(rest.pop(0))
    elif runner == "go" or runner not in _OPTIONS or (runner == "node" and "--test" not in rest):
        return None
    options, targets = _options(runner, rest), _targets(runner, test_paths)
    if options is None or not targets:
        return None
    # Otherwise Jest reads a path as a regular expression.
    return " ".join([*head, *options, *["--runTestsByPath"] * (runner == "jest"), shlex.join(targets)])


def _options(runner: str, words: list[str]) -> list[str] | None:
    """Leaves out the words that say which tests to run."""
    plain, valued = _OPTIONS[runner]
    kept, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        has_next = bool(rest) and not rest[0].startswith("-")
        if word in ("--", "-args", "--pyargs"):
            return None
        if re.fullmatch(valued, word):
            # With nothing after it, it would take a path as its value.
            kept += [word, rest.pop(0)] if has_next else [] if word == "--cov" else [word]
        elif word.startswith("-"):
            is_plain = "=" in word or re.fullmatch(plain, word)
            if has_next and not is_plain:
                return None
            kept.append(word)
    return kept


def _targets(runner: str, paths: Sequence[str]) -> list[str]:
    if runner == "go":
        tests = _chosen(paths, lambda path: path.endswith("_test.go") and "testdata/" not in path)
        folders = (str(PurePosixPath(each).parent) for each in tests)
        return sorted({each if each == "." else f"./{each}" for each in folders})
    if runner == "pytest":
        return _chosen(paths, _PYTHON_TEST.search)
    return _chosen(paths, lambda path: _SCRIPT.search(path) and not _HELPER.search(path))


def _chosen(paths: Sequence[str], holds_tests: Callable[[str], object]) -> list[str]:
    return sorted({f"./{each}" if each.startswith(("-", "@")) else each for each in paths if holds_tests(each)})


def _unittest(before: list[str], head: list[str], words: list[str], paths: list[str]) -> str | None:
    """Discovery stays, since it decides the modules' names, and so the ids. It takes one pattern at a time."""
    kept: list[str] = []
    positional: list[str] = []
    rest = [each for each in words if each != "discover"]
    while rest:
        word = rest.pop(0)
        if word in ("-s", "--start-directory", "-t", "--top-level-directory", "-k") and rest:
            kept += [word, rest.pop(0)]
        elif word in ("-p", "--pattern"):
            del rest[:1]
        else:
            (kept if word.startswith("-") else positional).append(word)
    if not paths or len(positional) > 1:
        return None
    if positional and "discover" not in words:
        return " ".join([*before, *head, *kept, shlex.join(paths)])
    names = sorted({PurePosixPath(each).name for each in paths})
    run = " ".join([*head, "discover", *kept, *(f"-s {each}" for each in positional), "-p"])
    if len(names) == 1:
        return " ".join([*before, run, shlex.quote(names[0])])
    loop = f'(status=0; for name in {shlex.join(names)}; do {run} "$name" || status=1; done; exit $status)'
    return " ".join([*before, loop])
