"""Decisions about reusing another plan's attempt, which only an exploratory plan may do.

Nothing here asks whether an attempt passed. That two cases are the same takes their text, so the daemon and an
auditor each work that out from the blobs.
"""

from bisect import bisect_left

from msgspec.structs import replace

from ledgerd.core.authority import cannot_start_attempts
from ledgerd.core.state import AttemptState, Decision, LedgerState, PlanState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Outcome, Reason, Sharing
from ledgerd_contracts.plans import ArmDesign


def is_same_arm(plan: PlanState, arm: int, other: PlanState, other_arm: int) -> bool:
    """In its text and files, host, versions, models and limits, under whatever name."""
    return (
        plan.frozen.arm_blobs[arm] == other.frozen.arm_blobs[other_arm]
        and _alone(plan.design.arms[arm]) == _alone(other.design.arms[other_arm])
        and plan.design.rehearsal == other.design.rehearsal
        and (plan.design.round, plan.design.rules) == (other.design.round, other.design.rules)
    )


def _alone(arm: ArmDesign) -> ArmDesign:
    """Without what describes it beside the other arms."""
    return replace(arm, name="", unchanged=False, confounded=False, features=())


def may_draw_on(state: LedgerState, plan: PlanState, other: PlanState) -> bool:
    if state.policy.reuse is not Sharing.OWN:
        return state.policy.reuse is Sharing.TEAM
    ours, theirs = (state.holders.get(each.frozen.submitter or "") for each in (plan, other))
    if ours and theirs:
        return ours.is_same_person(theirs)
    return all(each is None or each.is_owner for each in (ours, theirs))


def has_same_images(plan: PlanState, other: PlanState) -> bool:
    """An image's name can come to mean another one. A plan knows its own only once it has been set up."""
    ours, theirs = plan.image_ids, other.image_ids
    if any(theirs.get(setup, image) != image for setup, image in ours.items()):
        return False
    return not (ours and theirs and set(ours.values()).isdisjoint(theirs.values()))


def conditions_of(plan: PlanState, attempt: AttemptState) -> str | None:
    conditions = attempt.run and attempt.run.conditions
    return conditions.arms[attempt.unit % len(plan.design.arms)] if conditions else None


def final_grades(plan: PlanState, attempt: AttemptState) -> dict[str, str]:
    """Its frozen graders that have passed or failed it, each with its conditions."""
    if not (conditions := attempt.run and attempt.run.conditions):
        return {}
    pairs = zip(plan.design.graders, conditions.graders, strict=True)
    return {each.name: own for each, own in pairs if attempt.grades.get(each.name, Outcome.ERROR) is not Outcome.ERROR}


def is_redacted(state: LedgerState, attempt: AttemptState) -> bool:
    return attempt.evidence_blob in state.withheld or attempt.workspace_blob in state.withheld


def is_a_result(plan: PlanState, attempt: AttemptState) -> bool:
    """One that ran in this plan, and ended by the agent's own doing."""
    return attempt.ran_its_course and not attempt.reused and plan.latest.get(attempt.unit) is attempt


def reuse(
    state: LedgerState,
    at_ms: int,
    plan: PlanState,
    unit: int,
    source: entries.Source,
    kept: tuple[entries.KeptGrade, ...] = (),
) -> Decision:
    if not plan.design.exploratory or unit >= plan.design.units or unit in plan.latest:
        return Reason.INVALID_TRANSITION
    if refusal := cannot_start_attempts(plan, at_ms):
        return refusal
    if not (found := _find(state, source)):
        return Reason.UNKNOWN_PLAN
    refusal = _unfit_source(state, plan, unit, *found) or _unfit_grades(state, plan, unit, source, kept)
    blobs = found[1].evidence_blob, found[1].workspace_blob
    return refusal or [entries.Reused(plan.digest, len(plan.attempts), unit, source, *blobs, kept)]


def _find(state: LedgerState, source: entries.Source) -> tuple[PlanState, AttemptState] | None:
    plan = state.plans.get(source.plan)
    return (plan, plan.attempts[source.attempt]) if plan and source.attempt < len(plan.attempts) else None


def _unfit_source(
    state: LedgerState, plan: PlanState, unit: int, other: PlanState, attempt: AttemptState
) -> Reason | None:
    if not may_draw_on(state, plan, other):
        return Reason.REUSE_FORBIDDEN
    # While a plan runs, the attempts that have ended are its quick ones.
    if other.run or not is_a_result(other, attempt):
        return Reason.NOT_REUSABLE
    if other.origin_of(attempt) in plan.sources:
        return Reason.NOT_REUSABLE
    arm, other_arm = unit % len(plan.design.arms), attempt.unit % len(other.design.arms)
    now = plan.last_run and plan.last_run.conditions
    if not now or now.arms[arm] != conditions_of(other, attempt):
        return Reason.NOT_REUSABLE
    if not is_same_arm(plan, arm, other, other_arm) or not has_same_images(plan, other):
        return Reason.NOT_REUSABLE
    return Reason.OUT_OF_ORDER if _skips_a_repetition(state, plan, other, attempt) else None


def _skips_a_repetition(state: LedgerState, plan: PlanState, other: PlanState, attempt: AttemptState) -> bool:
    """A case's results are taken from the first on, so that nobody can choose among them."""
    units = other.units_of_case(other.case_of(attempt.unit), attempt.unit % len(other.design.arms))
    earlier = filter(None, map(other.latest.get, reversed(units[: bisect_left(units, attempt.unit)])))
    alike = (each for each in earlier if is_a_result(other, each) and each.run == attempt.run)
    last = next((each for each in alike if not is_redacted(state, each)), None)
    return last is not None and other.origin_of(last) not in plan.sources


def _unfit_grades(
    state: LedgerState, plan: PlanState, unit: int, source: entries.Source, kept: tuple[entries.KeptGrade, ...]
) -> Reason | None:
    now = plan.last_run and plan.last_run.conditions
    names = (each.name for each in plan.design.graders)
    conditions = dict(zip(names, now.graders, strict=True)) if now else {}
    due = {each.name: conditions[each.name] for each in plan.applying(plan.design.graders, unit)}
    for each in kept:
        found = _find(state, each.source)
        if not found or found[0].origin_of(found[1]) != source or each.grader not in due:
            return Reason.NOT_REUSABLE
        if final_grades(*found).get(each.source_grader) != due.pop(each.grader):
            return Reason.NOT_REUSABLE
        if not may_draw_on(state, plan, found[0]):
            return Reason.REUSE_FORBIDDEN
    return None
