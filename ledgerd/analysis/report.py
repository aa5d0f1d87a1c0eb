"""Builds a plan's report from the ledger's state, so that an auditor can build the same one."""

from collections.abc import Sequence

from ledgerd.analysis import wording
from ledgerd.analysis.arms import arm_reports, case_reports, unit_reports
from ledgerd.analysis.comparisons import compare, compare_in_full
from ledgerd.analysis.gates import decide_gates
from ledgerd.analysis.review_report import review_report
from ledgerd.analysis.sample import Sample
from ledgerd.core.state import LedgerState, PlanState
from ledgerd_contracts.reports import AmendedReport, RelatedPlan, Report


def build_report(state: LedgerState, plan: PlanState, checkpoint: str, case_ids: Sequence[str] | None) -> Report:
    """Without `case_ids`, it leaves out the lists of cases and units. Raises UnknownVersion."""
    design, sample = plan.design, Sample.frozen(plan)
    comparisons = compare_in_full(sample)
    gate = decide_gates(sample, comparisons)
    amended = [Sample.current(plan, each.graders) for each in plan.amendments]
    return Report(
        headline=wording.headline(sample, comparisons),
        plan=plan.digest,
        name=design.name,
        round=design.round,
        rehearsal=plan.is_rehearsal,
        finished=plan.is_finished(),
        analysis=design.analysis,
        cases=design.cases,
        repetitions=design.repetitions,
        arms=arm_reports(sample),
        comparisons=comparisons,
        gate=gate,
        not_established=wording.not_established(plan, comparisons, gate),
        charged_microusd=plan.charged_microusd,
        held_microusd=plan.held_microusd,
        cost_basis=wording.cost_basis(plan, plan.held_microusd),
        cap_microusd=plan.authorization.max_microusd if plan.authorization else None,
        git=plan.frozen.git,
        isolation=wording.isolation_of(plan),
        void_promises=wording.void_promises(plan.unsandboxed, design.unmetered),
        amendments=[AmendedReport(number, arm_reports(each), compare(each)) for number, each in enumerate(amended, 1)],
        other_plans=_related_plans(state, plan),
        checkpoint=checkpoint,
        case_results=case_reports(sample, case_ids) if case_ids else [],
        unit_results=unit_reports(sample, case_ids) if case_ids else [],
        review=review_report(plan),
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
            comparisons = compare(Sample.frozen(other)) if other.attempts else []
            related.append(
                RelatedPlan(
                    plan=other.digest,
                    name=other.design.name,
                    round=other.design.round,
                    shares=[what for what, shared in shares.items() if shared],
                    rehearsal=other.is_rehearsal,
                    finished=other.is_finished(),
                    attempts=len(other.attempts),
                    verdicts={each.arm: each.verdict for each in comparisons},
                )
            )
    return related


def _candidates(plan: PlanState) -> set[object]:
    """A candidate is known by its text or, where that is the control's, by its text, host and model."""
    control, *blobs = plan.frozen.arm_blobs
    arms = zip(blobs, plan.design.arms[1:], strict=True)
    return {(blob, arm.host, arm.models) if blob == control else blob for blob, arm in arms}
