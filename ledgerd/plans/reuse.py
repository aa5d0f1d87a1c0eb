"""Chooses the earlier results that an exploratory plan reuses.

The rule is fixed. A unit takes the oldest unused result of the same case and arm, and one with the same id and arm's
name before any other. Whether a result passed plays no part, and neither does when it ended.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

from ledgerd.core import reuse
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd.log.blobs import BlobSource, DamagedBlob
from ledgerd.plans.prices import Prices
from ledgerd.plans.sameness import case_key, whole_case_key
from ledgerd.plans.stored import stored_draft
from ledgerd.plans.trial import Trial
from ledgerd.study.draft import Draft
from ledgerd_contracts import Case, Grader
from ledgerd_contracts.codes import Measure, State
from ledgerd_contracts.entries import Conditions, KeptGrade, Source


class Obstacle(Enum):
    """To reusing a result of the same case and arm."""

    POLICY = auto()
    RUNNING = auto()
    CONDITIONS = auto()
    IMAGE = auto()
    PRICES = auto()
    EVIDENCE_REDACTED = auto()


@dataclass(frozen=True, slots=True)
class Earlier:
    plan: PlanState
    attempt: AttemptState
    case: Case

    @property
    def source(self) -> Source:
        return Source(self.plan.digest, self.attempt.number)


@dataclass(frozen=True, slots=True)
class Choice:
    unit: int
    earlier: Earlier
    kept: tuple[KeptGrade, ...]
    regraded: tuple[str, ...]


@dataclass
class Choices:
    chosen: list[Choice] = field(default_factory=list)  # In the order in which they must be logged.
    to_pay: list[int] = field(default_factory=list)
    obstacles: dict[int, Obstacle] = field(default_factory=dict)  # By unit that is paid for again.
    unreadable: list[str] = field(default_factory=list)  # Plans with one of its arms, whose study is redacted.


def may_end_attempts(trial: Trial) -> bool:
    """Some graders end an attempt once they have their answer, so that its evidence serves no others."""
    return any(type(each.grader).is_decided is not Grader.is_decided for each in trial.graders.values())


class Chooser:
    def __init__(
        self,
        reader: BlobSource,
        state: LedgerState,
        plan: PlanState,
        trial: Trial,
        conditions: Conditions,
        prices: Prices,
    ) -> None:
        self._reader, self._state, self._plan, self._trial = reader, state, plan, trial
        self._conditions, self._prices, self._is_whole_case = conditions, prices, may_end_attempts(trial)
        self._results: defaultdict[tuple[int, str], deque[Earlier]] = defaultdict(deque)  # By our arm, and case.
        self._graded: defaultdict[Source, list[Earlier]] = defaultdict(list)  # By where each ran.
        self._used, self._choices = set(plan.sources), Choices()
        self._our_key = cache(lambda arm, case: self._key(arm, trial.draft.cases[case]))

    def choose(self) -> Choices:
        plan, choices = self._plan, self._choices
        for other in self._state.plans.values():
            if other.digest != plan.digest and other.attempts:
                self._gather(other)
        left = [unit for unit in range(plan.design.units) if unit not in plan.latest]
        for by_name in (True, False):
            left = [unit for unit in left if not self._fill(unit, by_name)]
        choices.to_pay = sorted({*plan.unstarted_units()} - {each.unit for each in choices.chosen})
        blamed = Counter[tuple[int, int]]()
        for unit in left:
            place = unit % len(plan.design.arms), plan.case_of(unit)
            obstacles = [*filter(None, (self._obstacle(unit, each) for each in self._unused(unit)))]
            if blamed[place] < len(obstacles):
                choices.obstacles[unit] = obstacles[-1 - blamed[place]]
                blamed[place] += 1
        return choices

    def _gather(self, other: PlanState) -> None:
        ours, theirs = (range(len(each.design.arms)) for each in (self._plan, other))
        pairs = [(arm, its) for arm in ours for its in theirs if reuse.is_same_arm(self._plan, arm, other, its)]
        if not pairs or not (draft := self._draft_of(other)):
            return
        for arm, its in pairs:
            for index, case in enumerate(draft.cases):
                found = self._results[arm, self._key(arm, case)]
                for attempt in filter(None, map(other.latest.get, other.units_of_case(index, its))):
                    earlier = Earlier(other, attempt, case)
                    self._graded[other.origin_of(attempt)].append(earlier)
                    found += [earlier] * reuse.is_a_result(other, attempt)

    def _draft_of(self, other: PlanState) -> Draft | None:
        try:
            return stored_draft(self._reader, other.frozen)
        except DamagedBlob:
            self._choices.unreadable += [other.digest] * (other.design.name == self._plan.design.name)
            return None

    def _key(self, index: int, case: Case) -> str:
        if self._is_whole_case:
            return whole_case_key(case)
        arm = self._trial.arms[index]
        return case_key(case, arm.treatment, arm.design.follow_ups, arm.host.private_columns(arm.setup.options))

    def _unused(self, unit: int) -> Iterator[Earlier]:
        arm = unit % len(self._trial.arms)
        results = self._results[arm, self._our_key(arm, self._plan.case_of(unit))]
        while results and results[0].source in self._used:
            results.popleft()
        return (each for each in results if each.source not in self._used)

    def _fill(self, unit: int, by_name: bool) -> bool:
        name = self._trial.draft.cases[self._plan.case_of(unit)].id, self._plan.design.arm_of(unit).name
        for earlier in self._unused(unit):
            is_wanted = not by_name or (earlier.case.id, earlier.plan.design.arm_of(earlier.attempt.unit).name) == name
            if is_wanted and not self._obstacle(unit, earlier):
                self._used.add(earlier.source)
                self._choices.chosen.append(self._choice(unit, earlier))
                return True
        return False

    def _obstacle(self, unit: int, earlier: Earlier) -> Obstacle | None:
        state, plan, other, attempt = self._state, self._plan, earlier.plan, earlier.attempt
        if reuse.conditions_of(other, attempt) != self._conditions.arms[unit % len(plan.design.arms)]:
            return Obstacle.CONDITIONS
        if not reuse.may_draw_on(state, plan, other):
            return Obstacle.POLICY
        if not reuse.has_same_images(plan, other):
            return Obstacle.IMAGE
        if plan.design.analysis.measure is Measure.COST and not self._has_same_prices(unit, attempt):
            return Obstacle.PRICES
        if reuse.is_redacted(state, attempt) and self._choice(unit, earlier).regraded:
            return Obstacle.EVIDENCE_REDACTED
        return Obstacle.RUNNING if other.run else None

    def _has_same_prices(self, unit: int, attempt: AttemptState) -> bool:
        arm = self._plan.design.arm_of(unit)
        then = {
            each.model: each.tiers
            for each in (attempt.run.prices if attempt.run else ())
            if each.provider == arm.provider
        }
        return all(then.get(model) == self._prices[arm.provider, model].tiers for model in arm.models)

    def _choice(self, unit: int, earlier: Earlier) -> Choice:
        plan = self._plan
        if earlier.attempt.state is not State.SUCCEEDED:
            return Choice(unit, earlier, (), ())
        given = self._grades_given(self._trial.draft.cases[plan.case_of(unit)], earlier)
        pairs = zip(plan.design.graders, self._conditions.graders, strict=True)
        due = {each.name: given.get(own) for each, own in pairs if each.applies_to(plan.case_of(unit))}
        kept = tuple(KeptGrade(name, *found) for name, found in due.items() if found)
        return Choice(unit, earlier, kept, tuple(name for name, found in due.items() if not found))

    def _grades_given(self, case: Case, earlier: Earlier) -> Mapping[str, tuple[Source, str]]:
        """By the grader's conditions, the first of each. An earlier round may have graded it again already."""
        given: dict[str, tuple[Source, str]] = {}
        ours = whole_case_key(case)
        for each in self._graded[earlier.source]:
            if reuse.may_draw_on(self._state, self._plan, each.plan) and whole_case_key(each.case) == ours:
                for name, conditions in reuse.final_grades(each.plan, each.attempt).items():
                    given.setdefault(conditions, (each.source, name))
        return given
