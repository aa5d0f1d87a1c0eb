"""Goes back through a history, trying changes side by side, until it has enough cases."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from ledgerd.text.figures import count
from ledgerd.workspaces.setup.recipes import Recipe
from ledgerd_contracts import Case
from ledgerd_contracts.cases import Checkout
from trialctl.mining.history import Change, Rejection
from trialctl.mining.study_folder import MinedCase, StudyFolder
from trialctl.mining.tasks import case_id, task_for
from trialctl.mining.validation import HANGS, NO_RUNNER, SETUP_FAILS, Unfit, Validated, Validator

# Older commits build less and less often, and wrong commands work at none.
MOST_MISSES_IN_A_ROW = 40
MOST_MISSES_WITH_NO_TEST_RUN = 8
MOST_HANGS_WITH_NO_TEST_RUN = 4
_MAY_PASS = (SETUP_FAILS, NO_RUNNER, HANGS, "unreadable")  # So tried again.


@dataclass
class _Candidate:
    change: Change
    task: str
    recipe: Recipe | None = None


_Item = _Candidate | MinedCase | Rejection


@dataclass
class Mined:
    cases: list[MinedCase] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)  # By kind of rejection, the first one's.
    gave_up: bool = False


class Miner:
    def __init__(
        self, validator: Validator, folder: StudyFolder, wanted: int, jobs: int, tell: Callable[[str], None]
    ) -> None:
        self._validator, self._folder, self._wanted, self._jobs, self._tell = validator, folder, wanted, jobs, tell
        self._mined = Mined()
        self._running: dict[Future[Validated], _Candidate] = {}
        self._misses: list[str] = []
        self._order: dict[str, int] = {}
        self._has_seen_tests_run = False

    def mine(self, history: Iterator[Change | Rejection]) -> Mined:
        mined, items = self._mined, self._with_recipes(map(self._known_or_new, history))
        while True:
            while len(self._running) < min(self._jobs, self._wanted - len(mined.cases)) and not mined.gave_up:
                match item := next(items, None):
                    case None:
                        break
                    case MinedCase():
                        mined.cases.append(item)
                        self._has_seen_tests_run = True
                    case Rejection():
                        mined.rejected.append(item)
                    case _Candidate(recipe=Recipe() as recipe):
                        self._running[
                            self._validator.runs.pool.submit(self._validator.try_out, item.change, recipe)
                        ] = item
            if not self._running:
                break
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                self._finish(self._running.pop(future), future)
        mined.cases.sort(key=lambda each: self._order.get(each.solution, 0))
        mined.rejected.sort(key=lambda each: self._order.get(each.solution, 0))
        return mined

    def _known_or_new(self, found: Change | Rejection) -> _Item:
        self._order[found.solution] = len(self._order)
        if isinstance(found, Rejection):
            return found
        if earlier := self._folder.earlier(found.solution):
            return earlier if isinstance(earlier, MinedCase) else Rejection(found.solution, earlier[1], earlier[0])
        task = task_for(self._validator.git, found)
        return task if isinstance(task, Rejection) else _Candidate(found, task)

    def _with_recipes(self, items: Iterator[_Item]) -> Iterator[_Item]:
        """Looks ahead, since a set-up can serve later commits and never earlier ones."""
        while batch := _taking(items, 2 * (self._wanted - len(self._mined.cases)) + 4):
            candidates = [each for each in batch if isinstance(each, _Candidate)]
            cases = [Case("", {}, checkout=Checkout(each.change.commit)) for each in candidates]
            repositories = {each.change.commit: self._validator.git for each in candidates}
            for candidate, recipe in zip(
                candidates, self._validator.recipes.for_cases(cases, repositories), strict=True
            ):
                candidate.recipe = recipe
            yield from batch

    def _finish(self, candidate: _Candidate, future: Future[Validated]) -> None:
        mined, change, name = self._mined, candidate.change, case_id(candidate.change)
        try:
            tried = future.result()
        except Unfit as unfit:
            mined.rejected.append(Rejection(change.solution, unfit.reason, unfit.kind))
            mined.outputs.setdefault(unfit.kind, unfit.output)
            if unfit.kind not in _MAY_PASS:
                self._folder.note_unfit(change.solution, unfit.kind, unfit.reason)
            self._note_miss(unfit.kind)
            outcome = f"left out {name}. {unfit.reason}"
        else:
            self._folder.write_study(self._validator.runs.config, self._validator.timeout_s, len(mined.cases) + 1)
            mined.cases.append(self._folder.add(name, change, candidate.task, tried))
            self._misses, self._has_seen_tests_run = [], True
            outcome = f"kept {name}" + f": {count(len(tried.fail_to_pass), 'test')} to fix" * bool(tried.fail_to_pass)
        self._tell(f"[{len(mined.cases)}/{self._wanted}] {outcome}")

    def _note_miss(self, kind: str) -> None:
        self._misses.append(kind)
        self._has_seen_tests_run |= kind not in _MAY_PASS
        is_hopeless = not self._has_seen_tests_run and (
            len(self._misses) >= MOST_MISSES_WITH_NO_TEST_RUN
            or self._misses.count(HANGS) >= MOST_HANGS_WITH_NO_TEST_RUN
        )
        self._mined.gave_up = is_hopeless or len(self._misses) >= MOST_MISSES_IN_A_ROW


def _taking(items: Iterator[_Item], candidates: int) -> list[_Item]:
    batch = []
    for item in items:
        batch.append(item)
        if (candidates := candidates - (not isinstance(item, Rejection))) <= 0:
            break
    return batch
