"""What a job's runners reported, and what the `tests` and `command` graders both conclude from it.

The tests could have written the reports, so nonsense in them is passed over.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from ledgerd_contracts import Grade, JobResult, Outcome

STATUSES = ("started", "passed", "failed", "skipped")
_GO_STATUSES = {"run": "started", "pass": "passed", "fail": "failed", "skip": "skipped"}
_GO_UNBUILT = re.compile(rb"^FAIL\s+(\S+) \[(?:build|setup) failed\]$", re.M)
_GO_RUN_ON = re.compile(r"\S.*--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")


class Event(NamedTuple):
    status: str
    test: str
    alias: str = ""  # Another name, by which a data set may list it.


def from_hooks(data: bytes) -> Iterator[Event]:
    for line in _json_lines(data):
        match line:
            case [str(status), str(test)] if status in STATUSES:
                yield Event(status, test)
            case [str(status), str(test), str(alias)] if status in STATUSES:
                yield Event(status, test, alias)


def from_go(data: bytes) -> Iterator[Event]:
    yield from (Event("failed", each.decode(errors="replace")) for each in _GO_UNBUILT.findall(data))
    explained = set()
    for line in _json_lines(data):
        match line:
            case {"Action": "output", "Package": str(package), "Output": str(text)}:
                # Before 1.20, Go misses a result that follows output with no newline.
                if "--- " in text and (found := _GO_RUN_ON.match(text[-2000:].strip())):
                    yield Event(_GO_STATUSES[found[1].lower()], f"{package}::{found[2]}", found[2])
            case {"Action": str(action), "Package": str(package), "Test": str(test)} if action in _GO_STATUSES:
                if action == "fail":
                    explained.add(package)
                # A benchmark starts, and is never said to end.
                if not test.startswith("Benchmark") or action == "fail":
                    yield Event(_GO_STATUSES[action], f"{package}::{test}", test)
            case {"Action": "fail", "Package": str(package)} if package not in explained:
                yield Event("failed", package)


def from_junit(data: bytes) -> list[Event] | None:
    """None if it is some other XML, or none."""
    if b"testsuite" not in data and b"t\0e\0s\0t\0s" not in data:
        return None
    try:
        root = ElementTree.fromstring(data)
    except (ParseError, ValueError, LookupError):
        return None
    if _tag(root) not in ("testsuite", "testsuites"):
        return None
    suites = (each for each in root.iter() if _tag(each) in ("testsuite", "testsuites"))
    return [_junit_case(suite, case) for suite in suites for case in suite if _tag(case) == "testcase"]


def _junit_case(suite: Element, case: Element) -> Event:
    marks = {_tag(each) for each in case} | {case.get("status", "").lower()}
    if marks & {"failure", "error", "fail", "failed"}:
        status = "failed"
    else:
        status = "skipped" if marks & {"skipped", "notrun", "disabled", "pending"} else "passed"
    name = case.get("name", "")
    return Event(status, ".".join(filter(None, [case.get("classname") or suite.get("name"), name])), name)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _json_lines(data: bytes) -> Iterator[Any]:
    for line in data.split(b"\n"):
        try:
            yield json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue


NOT_FOUND = 127
_MODULES = r"pytest|nose2?|tox|nox|coverage|django|twisted|green|xmlrunner|behave|robot"
_TOOLS = re.compile(
    rf"""{_MODULES}|py\.test|nosetests|python[\d.]*|uv|poetry|hatch|node|npm|npx|pnpm|yarn|bun|deno|jest|vitest|mocha|ava
    |tap|nyc|c8|tsc|tsx|go|gotestsum|cargo|mvn|gradle|java|make|cmake|ctest|ruby|bundle|rspec|php|phpunit|dotnet|bats""",
    re.X,
)
_PROGRAM = re.compile(
    r"(?:^|: )([^\s:]+): (?:command )?not found$|^(?:\S*/)?(?:env|make|bash|sh)\b.*?: \W?([\w./+-]+)\W?: No such file",
    re.M,
)
_WRAPPED_NOT_FOUND = re.compile(r"\bError 127$|exit code 127\b|spawn ENOENT", re.M)
# Any other module may be the one that the agent was asked to write.
_MODULE = re.compile(rf"^(?:\S*python[\d.]*|ModuleNotFoundError|ImportError): No module named '?({_MODULES})'?$", re.M)
_OTHERS = (
    (re.compile(r'(?:npm (?:ERR!|error)|ERR_PNPM_NO_SCRIPT)\s+[Mm]issing script: "?([^\s"]+)'), "npm run {}"),
    (re.compile(r'^error Command "([^"]+)" not found|Command "([^"]+)" not found$', re.M), "{}"),
    (re.compile(r'npx canceled due to missing packages.*?\["(@?[^@"]+)'), "{}"),
    (re.compile(r"^npm (?:ERR!|error) .*request to \S+/([^/\s]+) failed", re.M), "{}"),
    (re.compile(r"Cannot find module '\S*node_modules/(?:\.bin/)?_?(jest|vitest|mocha)\b"), "{}"),
    (re.compile(r"^make: \*\*\* No rule to make target [`']([^']+)'\.", re.M), "make {}"),
)

TAIL_LINES = 30  # Of each stream,
TAIL_CHARACTERS = 2000  # so that neither crowds out the other.
_SEARCHED_LINES = 200
_RUNNERS = {"node": "node:test"} | {name: name for name in ("pytest", "unittest", "jest", "vitest", "mocha", "go")}
_COLOURS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|\([A-Z])?")

NAMES_SHOWN = 8
TIMED_OUT = "The tests were ended: they timed out, or printed without end."


def is_known_tool(name: str) -> bool:
    """A runner or toolchain, and so nothing that a task would ask for."""
    return _TOOLS.fullmatch(name.rpartition("/")[2]) is not None


def missing(said: str, exit_code: int | None, *, has_started: bool) -> str | None:
    """Once a runner has started, such messages may be the tests' own, so only the exit code counts."""
    if exit_code is None:
        return None
    programs = [first or second for first, second in _PROGRAM.findall(said)]
    if exit_code == NOT_FOUND or (exit_code and not has_started and _WRAPPED_NOT_FOUND.search(said)):
        return programs[-1] if programs else "a program that the command runs"
    if has_started:
        return None
    # A pipe or a script can lose the exit code.
    if known := [each for each in programs if is_known_tool(each)] + _MODULE.findall(said):
        return str(known[-1])
    for pattern, form in _OTHERS if exit_code else ():
        if found := pattern.search(said):
            return form.format(next(filter(None, found.groups())))
    return None


@dataclass(frozen=True)
class Results:
    """No test is in more than one of `passed`, `failed` and `skipped`. A file that could not be loaded has failed."""

    runner: str | None = None  # Of several, the one with most tests. None: only the exit code is known.
    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    exit_code: int | None = None
    tail: str = ""
    missing_runner: str | None = None  # A program or module, or a command such as `npm run test`.
    unfinished: set[str] = field(default_factory=set)  # Those of `failed` that started and never ended.
    aliases: dict[str, set[str]] = field(default_factory=dict)  # The tests that go by each other name.
    is_partial: bool = False  # Under `watching`: a runner started whose results it cannot see.


def results_of(result: JobResult) -> Results:
    streams = _streams(result)
    workspace = result.results.get("workspace", b"").decode(errors="replace").removesuffix("\n")
    tests: dict[str, set[str]] = {status: set() for status in STATUSES}
    aliases: dict[str, set[str]] = {}
    sizes: Counter[str] = Counter()
    for runner, events in streams:
        sizes[runner] += 0
        running: Counter[str] = Counter()
        for event in events:
            test = _portable(event.test, workspace)
            if event.status == "started":
                running[test] = 1
            else:
                running[test] = 0
                tests[event.status].add(test)
                sizes[runner] += 1
            if event.alias:
                aliases.setdefault(event.alias, set()).add(test)
        tests["started"].update(running.elements())
    failed = tests["failed"] | tests["started"]
    skipped = tests["skipped"] - failed
    passed = tests["passed"] - failed - skipped

    output = result.output
    stdout = [_plain(each.data[-10_000:].decode(errors="replace")) for each in output.lines[-_SEARCHED_LINES:]]
    stderr = [_plain(each[-10_000:]) for each in output.stderr.splitlines()[-_SEARCHED_LINES:]]
    return Results(
        runner=max(sizes, key=sizes.__getitem__, default=None),
        passed=passed,
        failed=failed,
        skipped=skipped,
        exit_code=output.exit_code,
        tail="\n".join(filter(None, [_end(stdout), _end(stderr)])),
        missing_runner=missing("\n".join(stdout + stderr), output.exit_code, has_started=bool(streams)),
        unfinished=tests["started"],
        aliases=aliases,
        is_partial=any(name.endswith(".unwatched") for name in result.results),
    )


def _streams(result: JobResult) -> list[tuple[str, Iterable[Event]]]:
    hooked: list[tuple[str, Iterable[Event]]] = [
        (runner, from_go(data) if name.endswith(".test2json") else from_hooks(data))
        for name, data in sorted(result.results.items())
        if (runner := _RUNNERS.get(name.partition(".")[0]))
    ]
    if hooked:
        return hooked
    reports = (from_junit(data) for _, data in sorted(result.reports.items()))
    return [("junit", events) for events in reports if events is not None]


def _portable(test: str, workspace: str) -> str:
    """Without the folder that it ran in, and fit to be stored as UTF-8."""
    if len(workspace) > 1 and workspace in test:
        # Outside a module, Go calls a package `_/its/absolute/path`.
        test = re.sub(rf"(?:^_|(?<![\w.])){re.escape(workspace)}(?![\w.-])", ".", test)
    return test.encode(errors="backslashreplace").decode()


def _plain(line: str) -> str:
    return _COLOURS.sub("", line).rstrip()


def _end(lines: list[str]) -> str:
    return "\n".join([each for each in lines if each][-TAIL_LINES:])[-TAIL_CHARACTERS:]


def named(what: str, tests: Collection[str], out_of: int | None = None) -> list[str]:
    """A line such as `2 of 9 listed tests failed: a, b`, or none."""
    if not tests:
        return []
    shown = [each[:200] for each in (sorted(tests) if isinstance(tests, set) else list(tests))[:NAMES_SHOWN]]
    more = f" and {len(tests) - len(shown)} more" if len(tests) > len(shown) else ""
    count = f"{len(tests)} of {out_of} listed tests" if out_of else f"{len(tests)} test{'s' * (len(tests) > 1)}"
    return [f"{count} {what}: {', '.join(shown)}{more}."]


def no_test_ran(results: Results) -> str | None:
    """Why an exit code of 0 is not to be believed."""
    if results.unfinished:
        return f"The runner exited with 0 part of the way through. {named('did not end', results.unfinished)[0]}"
    if results.runner and not (results.passed or results.failed):
        skipped = f" It skipped {len(results.skipped)}." if results.skipped else ""
        return f"No test ran, although {results.runner} exited with 0.{skipped}"
    return None


def lacking(results: Results) -> Grade:
    return Grade(
        Outcome.ERROR,
        f"The tests cannot run, with or without the agent's changes: `{results.missing_runner}` is missing. "
        f"Install it with the `command` of [setup] in study.toml, or correct the test command.\n{results.tail}".strip(),
    )
