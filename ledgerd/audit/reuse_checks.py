"""Checks that each reused attempt ran on the same case and arm, and that a kept grade is the same grader's."""

from functools import cache

from ledgerd.audit.log_checks import Verification
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd.log.blobs import BlobSource, DamagedBlob, WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.plans.sameness import arm_key, case_key, grader_key, whole_case_key
from ledgerd.plans.stored import stored_draft
from ledgerd.study.draft import Draft
from ledgerd.text.figures import count, short
from ledgerd_contracts import Case
from ledgerd_contracts.entries import Reused, Source


def check_reuse(blobs: BlobSource, state: LedgerState, plan: PlanState, with_text: bool, found: Verification) -> None:
    """The rules have checked all that the log shows by itself. Raises Damage."""
    if not plan.sources:
        return
    checker, unchecked = _Checker(blobs, state, plan), 0
    for attempt, reused in ((each, each.reused) for each in plan.attempts if each.reused):
        try:
            problem = checker.problem_with(attempt, reused) if with_text else None
            unchecked += not with_text
        except WithheldBlob:
            problem, unchecked = None, unchecked + 1
        except (DamagedBlob, ValueError, KeyError, IndexError, RecursionError) as error:
            problem = f"from a plan whose study cannot be read: {error}"
        if problem:
            raise Damage("reuse", plan.seq, f"is a plan that reuses its attempt {attempt.number} {problem}")
    found.passed += ["reuse"] * ("reuse" not in found.passed)
    if unchecked:
        why = "a study was redacted" if with_text else "it has no evidence"
        found.notes.append(
            f"In plan {short(plan.digest)}, this was not checked: that {count(unchecked, 'reused result')} ran on the "
            f"same cases, since {why}."
        )


class _Checker:
    def __init__(self, blobs: BlobSource, state: LedgerState, plan: PlanState) -> None:
        self._state, self._plan = state, plan
        self._draft = cache(lambda digest: stored_draft(blobs, state.plans[digest].frozen))
        self._arm_key = cache(lambda digest, arm: arm_key(self._draft(digest), arm))

    def problem_with(self, attempt: AttemptState, reused: Reused) -> str | None:
        own = Source(self._plan.digest, attempt.number)
        (draft, case, arm), (_, its_case, its_arm) = self._place(own), self._place(reused.source)
        if self._arm_key(own.plan, arm) != self._arm_key(reused.source.plan, its_arm):
            return "from another arm"
        given = draft.treatments[arm], self._plan.design.arms[arm].follow_ups
        if case_key(case, *given) != case_key(its_case, *given):
            return "from another case"
        for kept in reused.kept:
            its_draft, its_case, _ = self._place(kept.source)
            if grader_key(draft, kept.grader) != grader_key(its_draft, kept.source_grader):
                return f"with another grader's grade as that of `{kept.grader}`"
            if whole_case_key(case) != whole_case_key(its_case):
                return f"with a grade of `{kept.grader}` from before the case changed"
        return None

    def _place(self, source: Source) -> tuple[Draft, Case, int]:
        plan, draft = self._state.plans[source.plan], self._draft(source.plan)
        unit = plan.attempts[source.attempt].unit
        return draft, draft.cases[plan.case_of(unit)], unit % len(plan.design.arms)
