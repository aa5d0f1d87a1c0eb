"""What the latest grades say, where an amendment or a retry after a look has changed any.

The frozen result stays on record. The latest grades were chosen with the evidence in view, so they can take a
"keep" away, and never give one.
"""

from dataclasses import dataclass

from ledgerd.analysis.comparisons import compare, compare_in_full
from ledgerd.analysis.findings import finding
from ledgerd.analysis.gates import decide_gates
from ledgerd.analysis.sample import Sample
from ledgerd.core.state import PlanState
from ledgerd.text.figures import count, short
from ledgerd_contracts.codes import Gate, State, Verdict
from ledgerd_contracts.reports import Comparison, GateCheck, GateReport

GATE = "latest-grades"


def latest_sample(plan: PlanState) -> Sample | None:
    """None if the frozen analysis has seen all there is."""
    # Where a review's labels give the verdict, no grader bears on it.
    graders = plan.amendments[-1].graders if plan.amendments and not plan.design.primary_question else None
    if graders and graders != plan.design.graders:
        return Sample.current(plan, graders)
    if plan.looks and (current := Sample.current(plan, None)).readings != Sample.frozen(plan).readings:
        return current
    return None


def latest_verdicts(plan: PlanState) -> dict[str, Verdict]:
    sample = latest_sample(plan)
    return {each.arm: each.verdict for each in compare(sample)} if sample else {}


@dataclass(frozen=True)
class Latest:
    sample: Sample
    comparisons: list[Comparison]
    gate: GateReport
    frozen_comparisons: list[Comparison]
    frozen_gate: GateReport
    ungraded: int

    @classmethod
    def beside(cls, plan: PlanState, frozen: list[Comparison], frozen_gate: GateReport) -> "Latest | None":
        if (sample := latest_sample(plan)) is None:
            return None
        comparisons = compare_in_full(sample)
        return cls(sample, comparisons, decide_gates(sample, comparisons), frozen, frozen_gate, _ungraded(sample))

    @property
    def amendment(self) -> int | None:
        return len(self.sample.plan.amendments) if self.sample.graders else None

    @property
    def _source(self) -> str:
        return f"amendment {self.amendment}" if self.amendment else "the retries made after a look"

    def _changed_checks(self) -> list[GateCheck]:
        before = {(each.arm, each.gate): each.passed for each in self.frozen_gate.checks}
        return [each for each in self.gate.checks if each.passed != before.get((each.arm, each.gate), True)]

    def deciding_gate(self) -> GateReport:
        """The frozen checks, and one that fails for each of them that no longer holds."""
        if self.ungraded:
            detail = f"{self._source} has not graded {count(self.ungraded, 'unit')} yet"
            added = [GateCheck(each.arm, GATE, False, "amendment_not_graded", detail) for each in self.comparisons]
        else:
            added = [
                GateCheck(
                    each.arm,
                    f"{GATE}: {each.gate}",
                    False,
                    "rejected_by_latest_grades",
                    f"with {self._source}, {each.detail} ({each.code})",
                    each.heuristic,
                )
                for each in self._changed_checks()
                if not each.passed
            ]
        reasons = list(dict.fromkeys([*self.frozen_gate.reasons, *(each.code for each in added)]))
        return GateReport("reject" if reasons else "keep", reasons, [*added, *self.frozen_gate.checks])

    def largest_shift(self) -> float:
        """Of a candidate's estimated difference in passing."""
        pairs = zip(self.comparisons, self.frozen_comparisons, strict=True)
        shifts = (abs((ours.passing or ours).estimate - (frozen.passing or frozen).estimate) for ours, frozen in pairs)
        return max(shifts, default=0)

    def lead(self) -> str:
        """What comes before the frozen result. An amendment's figures do, even where the verdicts agree."""
        if (said := self.disagreement()) or not (self.amendment and self.largest_shift()):
            return said
        return f"With {self._source}, {'; '.join(finding(self.sample.plan, each) for each in self.comparisons)}."

    def disagreement(self) -> str:
        """Empty if they agree in every verdict and gate."""
        plan = self.sample.plan
        if self.ungraded:
            return (
                f"Amendment {self.amendment} has not graded {count(self.ungraded, 'unit')} yet, so the frozen result "
                f"is in doubt until `trialctl regrade {short(plan.digest)}` has finished."
            )
        pairs = zip(self.comparisons, self.frozen_comparisons, strict=True)
        findings = [finding(plan, ours) for ours, frozen in pairs if ours.verdict is not frozen.verdict]
        changed = [each for each in self._changed_checks() if each.gate != Gate.BETTER]  # That one is the verdict.
        findings += [f"{each.arm} {'passes' if each.passed else 'fails'} the gate `{each.gate}`" for each in changed]
        if not findings:
            return ""
        said = f"The latest grades disagree with the frozen result. With {self._source}, {'; '.join(findings)}."
        if (self.frozen_gate.decision, self.gate.decision) == ("reject", "keep"):
            said += " That came after the results were seen, so only a new trial can keep a candidate."
        return said


def _ungraded(sample: Sample) -> int:
    """Units that await a grade of the amendment's on which their reading depends."""
    plan, score = sample.plan, sample.design.analysis.score
    deciding = [each for each in sample.graders or () if each.required or (score and each.plain_name == score.grader)]
    return sum(
        any(each.name not in attempt.grades for each in plan.applying(deciding, unit))
        for unit, attempt in plan.latest.items()
        if unit < len(sample.readings) and attempt.state is State.SUCCEEDED
    )
