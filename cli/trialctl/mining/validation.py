"""Runs a change's tests before and after it, twice over, and keeps those that tell the two apart."""

import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from ledgerd.config import Toolchain
from ledgerd.errors import BadInput
from ledgerd.grading.bench import Stopped
from ledgerd.repositories.git import Git
from ledgerd.study.draft import Treatment, digest_of
from ledgerd.workspaces.changes import as_recorded
from ledgerd.workspaces.setup.recipes import Recipe, Recipes
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import Case
from ledgerd_contracts.cases import Checkout
from ledgerd_contracts.environments import Entry
from ledgerd_plugins.runners import Results, job_for, narrowed, results_of
from ledgerd_plugins.runners.restoring import paths_to_restore
from trialctl.checks import solution_leaks
from trialctl.checks.cases import file_changes
from trialctl.checks.local_runs import LocalRuns
from trialctl.mining.history import Change
from trialctl.study.cases.solutions import split_commit
from trialctl.study.folder import Contents

WHOLE_SUITE_S = 60  # Past this, a case runs only the test files that it changes, if the command can be told to.
HANG_FACTOR = 10  # Times the longest run that has finished.
LEAST_PATIENCE_S = 20
MOST_LISTED = 2500

SETUP_FAILS, NO_RUNNER, HANGS = "set-up fails", "tests cannot start", "tests hang"
FAILS_AFTER, SKIPPED = "tests fail after the change too", "tests are skipped"
_MISSING_MODULE = re.compile(r"""(?:No module named|Cannot find (?:module|package)) ['"]([^'"\n]{1,80})""")


class Unfit(Exception):
    def __init__(self, kind: str, reason: str, output: str = "") -> None:
        self.kind, self.reason, self.output = kind, reason, output


@dataclass(frozen=True)
class Validated:
    setup_commit: str
    test_command: str
    fail_to_pass: list[str]
    pass_to_pass: list[str]


@dataclass
class Validator:
    runs: LocalRuns
    git: Git
    recipes: Recipes
    test_command: str
    junit: str | None
    timeout_s: float
    contents: Mapping[str, bytes] = field(default_factory=dict)  # Of the files that its Dockerfile is given.
    longest_s: dict[bool, float] = field(default_factory=dict)  # Of finished runs, by whether it was the whole suite.
    is_slow: bool = False

    def try_out(self, change: Change, recipe: Recipe) -> Validated:
        """Raises Unfit."""
        try:
            try:
                return self._at(change, recipe)
            except Unfit as unfit:
                # What was built at an earlier commit may not serve this one.
                if unfit.kind not in (SETUP_FAILS, NO_RUNNER) or recipe.commit == change.commit:
                    raise
                own = self.recipes.at(Case("", {}, checkout=Checkout(change.commit)), self.git)
                return self._at(change, own)
        except (OSError, BadInput) as error:
            raise Unfit("unreadable", f"It cannot be checked out: {str(error).rstrip('.')}.") from None

    def _at(self, change: Change, recipe: Recipe) -> Validated:
        tests, known = split_commit(self.git, change.commit, change.solution, self.test_command)
        trees, solution = Contents(), known.changes()
        hidden, deleted = trees.add_changes(tests)
        case = Case("", {}, checkout=Checkout(change.commit), hidden=hidden, hidden_deletions=deleted)
        start = StartingState(case, Treatment(), trees.contents, self.git, recipe)
        solution = as_recorded(start, solution)
        if (built := self.runs.build(recipe, self.contents)).problem:
            raise Unfit(SETUP_FAILS, f"The set-up {built.problem}.", built.output)
        command, after = self._first_run(start, solution, change)
        befores, afters = [self._run(start, [], command)], [after]
        _lists(befores, afters, change)
        lines = solution_leaks.telling_lines(start, solution)
        if copy := solution_leaks.later_copy(start, lines, self.runs.bench(start, [], Toolchain(), self.timeout_s)):
            raise Unfit("set-up installs the solution", f"{copy}.")
        afters.append(self._run(start, solution, command))
        befores.append(self._run(start, [], command))
        try:
            return Validated(recipe.commit or change.commit, command, *_lists(befores, afters, change))
        except Unfit:
            raise Unfit("flaky tests", "Its tests gave another result the second time.") from None

    def _first_run(self, start: StartingState, solution: list[Entry], change: Change) -> tuple[str, Results]:
        narrow = narrowed(self.test_command, change.test_paths)
        if narrow is None or not self.is_slow:
            try:
                return self.test_command, self._run(start, solution, self.test_command, can_narrow=narrow is not None)
            except Unfit as unfit:
                if narrow is None or unfit.kind != HANGS:
                    raise
        results = self._run(start, solution, narrow)
        self.is_slow |= True not in self.longest_s
        return narrow, results

    def _run(self, start: StartingState, changes: list[Entry], command: str, can_narrow: bool = False) -> Results:
        is_whole, began = command == self.test_command, time.monotonic()
        most_s = min(self.timeout_s, WHOLE_SUITE_S) if can_narrow else self.timeout_s

        def is_overdue() -> bool:
            # One narrowed run says little about another's length.
            longest_s = self.longest_s.get(True) if is_whole or not self.is_slow else None
            usual_s = max(LEAST_PATIENCE_S, HANG_FACTOR * longest_s) if longest_s else most_s
            return time.monotonic() - began > min(most_s, usual_s)

        bench = self.runs.bench(start, changes, Toolchain(), self.timeout_s)
        restored = paths_to_restore(command, start.case, file_changes(start, changes), bench)
        bench = replace(bench, is_stopped=lambda: self.runs.stopping.is_set() or is_overdue())
        try:
            results = results_of(
                bench.run_job(msgspec.structs.replace(job_for(command, self.junit), discarded=restored))
            )
        except Stopped:
            if self.runs.stopping.is_set():
                raise
            results = Results()
        if results.exit_code is None:
            when = "after" if changes else "before"
            raise Unfit(HANGS, f"Its tests hang {when} the change, and timed out at {time.monotonic() - began:.0f} s.")
        self.longest_s[is_whole] = max(self.longest_s.get(is_whole, 0), time.monotonic() - began)
        if changes:
            _require_some_pass(results)
        return results


def _require_some_pass(after: Results) -> None:
    if after.passed or (after.runner is None and after.exit_code == 0):
        return
    if after.missing_runner:
        raise Unfit(NO_RUNNER, f"The test command lacks `{after.missing_runner}`.", after.tail)
    if missing := _MISSING_MODULE.search(after.tail):
        raise Unfit(NO_RUNNER, f"The tests import `{missing[1]}`, which is not installed.", after.tail)
    if after.runner:
        raise Unfit(NO_RUNNER, "Not one test passes after the change.", after.tail)
    raise Unfit(FAILS_AFTER, f"The test command exits with {after.exit_code} after the change.", after.tail)


def _lists(befores: list[Results], afters: list[Results], change: Change) -> tuple[list[str], list[str]]:
    """Empty for a runner that gives only an exit code."""
    if afters[0].runner is None:
        if not all(each.exit_code for each in befores):
            raise Unfit("tests pass before the change", "Its tests pass without it.")
        return [], []
    passing = set.intersection(*(each.passed for each in afters))
    # A doctest that comes with the solution's own source is no test that an agent could know to write.
    fixed = passing.difference(*(each.passed for each in befores))
    fixed = {test for test in fixed if test.partition("::")[0] not in change.source_paths}
    modules = tuple(path.removesuffix(".py").replace("/", ".") + "." for path in change.test_paths)  # For unittest.
    skips = sorted(test for test in afters[0].skipped if test.startswith((*change.test_paths, *modules)))
    if not fixed and skips and not afters[0].failed:
        raise Unfit(SKIPPED, f"No test goes from failing to passing, and {skips[0]} is skipped here.")
    if not fixed and (failed := sorted(afters[0].failed)):
        own = [test for test in failed if any(path in test for path in change.test_paths)] or failed
        raise Unfit(FAILS_AFTER, f"No test goes from failing to passing. {own[0]} fails afterwards.", afters[0].tail)
    if not fixed:
        raise Unfit("tests pass before the change", "Its tests pass without it, or are skipped here.")
    kept = passing.intersection(*(each.passed for each in befores))
    return _some_of(fixed, change.test_paths), _some_of(kept, change.test_paths)


def _some_of(tests: Collection[str], near: Collection[str]) -> list[str]:
    """Of tens of thousands, those in the changed files and an even spread of the rest."""
    return sorted(sorted(tests, key=lambda test: (test.partition("::")[0] not in near, digest_of(test)))[:MOST_LISTED])
