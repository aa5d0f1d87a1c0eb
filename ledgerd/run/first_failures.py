"""Notices when the first units all fail a command alike, which more likely shows broken tests than a failing agent."""

import re
from collections.abc import Collection, Mapping

from ledgerd.core.state import AttemptState, PlanState
from ledgerd.run.services import Obstacle
from ledgerd.text.terminal import quoted
from ledgerd_contracts import Grade, Outcome
from ledgerd_contracts.codes import Reason

# Both arms often fail one hard case alike. A pause costs someone their night, so it takes two.
WATCHED_BLOCKS = 2
SHOWN_LINES = 25
_VARYING = re.compile(r"\d+\.\d+ ?m?s?\b|\d+ ?ms\b|0x[0-9a-f]+|\d\d:\d\d:\d\d|ledgerd-[\w-]+|/tmp[\w/.-]+")
NOTHING_RAN = re.compile(
    r"No module named|Cannot find (module|package)|: not found|command not found|ImportError|SyntaxError"
    r"|errors? during collection|\[(build|setup) failed\]|go\.sum|error while loading|file or directory not found"
)


class FirstFailures:
    """Only a plan's first run can pause, so that submitting again goes on."""

    def __init__(self, plan: PlanState, checked_cases: Collection[int]) -> None:
        self._plan = plan
        self._blocks = min(WATCHED_BLOCKS, max(1, plan.design.blocks - 1))
        self._units = range(self._blocks * len(plan.design.arms))
        self._failures: dict[int, Grade] = {}
        self._awaited = set(self._units)
        graders = {each.name for each in plan.design.graders if each.runs_study_code and each.required}
        is_checked = any(plan.case_of(unit) in checked_cases for unit in self._units)
        self._graders = set() if is_checked or plan.attempts else graders

    def see(self, attempt: AttemptState, grades: Mapping[str, Grade]) -> None:
        self._awaited.discard(attempt.unit)
        # An attempt that was never graded, as after a provider's fault, speaks neither way.
        if self._graders & grades.keys() and attempt.unit in self._units:
            failed = [grades[name] for name in sorted(self._graders & grades.keys())]
            failed = [each for each in failed if each.outcome is not Outcome.PASS and _tells_something(each)]
            self._failures |= {attempt.unit: failed[0]} if failed else {}
            if not failed or not self._are_alike():
                self._graders = set()

    def may_pause(self, block: int) -> bool:
        """Whether that block should wait for the grades that will tell."""
        return bool(self._graders) and block >= self._blocks and bool(self._failures and self._awaited)

    def obstacle(self) -> Obstacle | None:
        arms, failures = len(self._plan.design.arms), self._failures
        is_everywhere = (
            len({unit % arms for unit in failures}) == arms and len({unit // arms for unit in failures}) == self._blocks
        )
        if not self._graders or self._awaited or not is_everywhere:
            return None
        lines = failures[min(failures)].reason.split("\n")
        shown = "\n".join([lines[0], *lines[1:][-SHOWN_LINES:]])
        return Reason.SAME_FAILURE, f"The first {len(failures)} graded units all failed like this:\n{quoted(shown)}"

    def _are_alike(self) -> bool:
        grades = self._failures.values()
        if all(each.outcome is Outcome.ERROR for each in grades):
            return True
        # Different cases' tests name different files, even when none of them can start.
        is_by_case = all(NOTHING_RAN.search(each.reason) for each in grades)
        groups = {unit: unit // len(self._plan.design.arms) * is_by_case for unit in self._failures}
        outputs = {(groups[unit], _VARYING.sub("", each.reason)) for unit, each in self._failures.items()}
        return len(outputs) == len(set(groups.values()))


def _tells_something(grade: Grade) -> bool:
    """A command such as `test -f` fails in silence, whatever the cause. A reason's first line is the grader's own."""
    return grade.outcome is Outcome.ERROR or "\n" in grade.reason.strip()
