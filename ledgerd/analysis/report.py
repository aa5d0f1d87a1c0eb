"""Builds a plan's report from the ledger's state alone, so that an auditor can build the same one."""

from collections import Counter, defaultdict
from statistics import fmean

import msgspec

from ledgerd.analysis.caveats import isolation_of, void_promises
from ledgerd.analysis.comparisons import compare
from ledgerd.analysis.headline import headline
from ledgerd.analysis.outcomes import Graders, has_passed, outcome_grid, was_retried, why_missing
from ledgerd.analysis.paired import wilson_interval
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd_contracts.codes import Outcome, Scope
from ledgerd_contracts.plans import GraderDesign
from ledgerd_contracts.reports import AmendedReport, ArmReport, Comparison, GraderReport, RelatedPlan, Report


def build_report(state: LedgerState, plan: PlanState) -> Report:
    design, comparisons = plan.design, _comparisons(plan, None)
    return Report(
        headline=headline(plan, comparisons),
        plan=plan.digest,
        name=design.name,
        round=design.round,
        rehearsal=plan.is_rehearsal,
        finished=plan.is_finished(),
        scope=design.analysis.scope,
        margin=None if design.analysis.margin is None else float(design.analysis.margin),
        analysis_version=design.analysis.version,
        cases=design.cases,
        repetitions=design.repetitions,
        arms=_arm_reports(plan, None),
        comparisons=comparisons,
        charged_microusd=plan.charged_microusd,
        held_microusd=plan.held_microusd,
        cap_microusd=plan.authorization.max_microusd if plan.authorization else None,
        git=plan.frozen.git,
        isolation=isolation_of(plan),
        void_promises=void_promises(plan.unsandboxed, design.unmetered),
        amendments=[
            AmendedReport(number, _arm_reports(plan, each.graders), _comparisons(plan, each.graders))
            for number, each in enumerate(plan.amendments, 1)
        ],
        other_plans=_related_plans(state, plan),
    )


def _comparisons(plan: PlanState, graders: Graders) -> list[Comparison]:
    comparisons = compare(plan.design, outcome_grid(plan, graders))
    if not any(was_retried(plan, unit, graders) for unit in plan.latest):
        return comparisons
    first_tries = compare(plan.design, outcome_grid(plan, graders, count_retries=False))
    return [
        msgspec.structs.replace(each, verdict_without_retries=first.verdict)
        for each, first in zip(comparisons, first_tries, strict=True)
    ]


def _arm_reports(plan: PlanState, graders: Graders) -> dict[str, ArmReport]:
    return {arm.name: _arm_report(plan, index, graders) for index, arm in enumerate(plan.design.arms)}


def _grader_report(grader: GraderDesign, attempts: list[AttemptState]) -> GraderReport:
    counts = Counter(each.grades.get(grader.name) for each in attempts)
    scores = defaultdict(list)
    for attempt in attempts:
        for name, value in attempt.scores.get(grader.name, {}).items():
            scores[name].append(float(value))
    means = {name: fmean(values) for name, values in sorted(scores.items())}
    return GraderReport(
        grader.required,
        grader.judge is not None,
        counts[Outcome.PASS],
        counts[Outcome.FAIL],
        counts[Outcome.ERROR],
        means,
    )


def _arm_report(plan: PlanState, arm: int, graders: Graders) -> ArmReport:
    design = plan.design
    units = range(arm, design.units, len(design.arms))
    outcomes = {unit: has_passed(plan, unit, graders) for unit in units}
    counts = Counter(outcomes.values())
    known = counts[True] + counts[False]
    has_interval = known and design.analysis.scope is Scope.FROZEN
    attempts = [each for each in plan.attempts if each.unit in units]
    failed = [plan.latest[unit] for unit in units if outcomes[unit] is False]
    return ArmReport(
        passed=counts[True],
        failed=counts[False],
        missing=counts[None],
        retried=sum(was_retried(plan, unit, graders) for unit in units),
        pass_rate=counts[True] / known if known else None,
        interval=wilson_interval(counts[True], known, float(design.analysis.alpha)) if has_interval else None,
        failed_causes=dict(Counter(each.cause.value for each in failed if each.cause)),
        missing_causes=dict(Counter(str(why_missing(plan, unit)) for unit in units if outcomes[unit] is None)),
        charged_microusd=sum(each.charged_microusd for each in attempts),
        held_microusd=sum(each.committed_microusd - each.charged_microusd for each in attempts),
        served_models=sorted(model for index, model in plan.served_models if index == arm),
        delivery=dict(Counter(each.delivery.value for each in attempts if each.delivery)),
        unmetered=design.arms[arm].unmetered,
        confounded=design.arms[arm].confounded,
        graders={each.plain_name: _grader_report(each, attempts) for each in graders or design.graders},
    )


def _related_plans(state: LedgerState, plan: PlanState) -> list[RelatedPlan]:
    """Every other try at the same question, so that nobody can show only the one that came out well."""
    related = []
    for other in state.plans.values():
        shares = {
            "name": other.design.name == plan.design.name,
            "cases": other.frozen.cases_blob == plan.frozen.cases_blob,
            "candidate": bool(_candidates(other) & _candidates(plan)),
        }
        if other is not plan and any(shares.values()):
            related.append(
                RelatedPlan(
                    plan=other.digest,
                    name=other.design.name,
                    round=other.design.round,
                    shares=[what for what, shared in shares.items() if shared],
                    rehearsal=other.is_rehearsal,
                    finished=other.is_finished(),
                    attempts=len(other.attempts),
                    verdicts={each.arm: each.verdict for each in compare(other.design, outcome_grid(other))},
                )
            )
    return related


def _candidates(plan: PlanState) -> set[object]:
    """A candidate is known by its text or, where that is the control's, by its text, host and model."""
    control, *blobs = plan.frozen.arm_blobs
    arms = zip(blobs, plan.design.arms[1:], strict=True)
    return {(blob, arm.host, arm.models) if blob == control else blob for blob, arm in arms}
