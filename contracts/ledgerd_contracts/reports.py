"""A plan's report. It holds no prompt, output or path. Rates are fractions; differences are candidate minus control.

A new field needs a default, so that earlier exports verify without it. List one of prose in audit/verify_export.py.
"""

from typing import Literal

from msgspec import Struct

from ledgerd_contracts.codes import (
    CostBasis,
    Isolation,
    Measure,
    Method,
    Outcome,
    QuestionType,
    RaterKind,
    ReviewStage,
    Verdict,
)
from ledgerd_contracts.entries import GitState
from ledgerd_contracts.plans import Analysis
from ledgerd_contracts.why import Why

ALL_ROWS = "the ablation"  # Stands for an ablation's arms, where they are shown together.


class Tally(Struct, frozen=True):
    passed: int
    failed: int
    missing: int
    pass_rate: float | None  # Among the units that are not missing.
    interval: tuple[float, float] | None  # Wilson's. It describes, and decides nothing.


class Reliability(Struct, frozen=True):
    """Each figure is a range, whose ends differ only when units are missing."""

    k: int
    pass_at_k: tuple[float, float]
    pass_hat_k: tuple[float, float]


class GraderReport(Struct, frozen=True):
    required: bool
    model_labelled: bool
    passed: int
    failed: int
    errors: int
    scores: dict[str, float]  # Means, over the units that have each.


class ArmReport(Tally, frozen=True):
    not_counted: int  # Units past the last look, which count only as spending.
    retried: int
    reliability: list[Reliability]
    failed_causes: dict[str, int]  # Failures that no grader judged, such as a timeout.
    missing_causes: dict[str, int]
    retried_causes: dict[str, int]
    charged_microusd: int
    held_microusd: int
    cost_basis: CostBasis
    text_bytes: int
    served_models: list[str]
    delivery: dict[str, int]  # Attempts, by how far the arm's own text got.
    unmetered: bool  # A subscription paid, so the costs here say nothing.
    confounded: bool
    graders: dict[str, GraderReport]
    resends: int = 0  # Requests that were sent again inside their attempt.
    unknown_charges: int = 0  # Requests that may have been billed. Their worst cases are in `held_microusd`.
    missing_by_party: dict[str, int] = {}  # Whose doing the missing units are: agent, provider or ledgerd.
    refused_requests: int = 0  # That the gateway would not send as they were. The agent could go on without them.
    network: list[str] = []  # The hosts that its agent could reach.
    missed_a_host: int = 0  # Attempts that asked for a host which was refused or did not answer.
    features: dict[str, dict[str, int]] = {}  # For each MCP server, hook and so on: attempts, by what became of it.
    own_features: list[str] = []  # Those that set it apart.
    switched_off: list[str] = []
    subscription: bool = False  # What its agent was charged is at list prices, and was not billed.
    # The agent's own, over the counted units whose cost is known. Failed ones count towards the cost of a solved one.
    per_attempt_microusd: int | None = None
    per_solved_microusd: int | None = None
    input_tokens: int = 0
    cache_read_tokens: int = 0
    shared_cache_tokens: int = 0  # Of those, what another attempt must have put in the cache.
    not_counted_microusd: int = 0  # Of `charged_microusd`.
    reused: int = 0  # Of the counted units, those that ran in another plan.
    oldest_reused_ms: int | None = None
    mean_score: float | None = None  # From 0 to 1, where the verdict rests on a score or on labels.


class Ratio(Struct, frozen=True):
    """Totals in micro-dollars, tokens, milliseconds or turns, and their ratio. An upper limit of 1e9 stands for none.

    Version 1 of the analysis gives the geometric mean of the blocks' ratios instead.
    """

    control: int
    candidate: int
    blocks: int
    complete: bool  # Every amount is known. The others are bounded, or in version 1 left out with their blocks.
    ratio: float | None
    lower: float | None
    upper: float | None
    alpha: float | None = None  # Of the interval of a ratio of totals.


class Difference(Struct, frozen=True):
    estimate: float
    lower: float
    upper: float


class Comparison(Struct, frozen=True):
    """With a `measure`, its figures are the ratio of the arms' totals, candidate over control."""

    arm: str
    control: str
    blocks: int
    estimate: float  # The middle of `estimate_range`, whose ends differ when units are missing; or the known totals'.
    estimate_range: tuple[float, float]
    lower: float
    upper: float
    alpha: float  # Of this interval, after any correction for several candidates or looks.
    verdict: Verdict
    non_inferior: bool | None
    p: float | None = None  # Only with fixed stopping.
    adjusted_p: float | None = None
    look: int | None = None
    stopped_for_futility: bool = False
    verdict_without_retries: Verdict | None = None
    verdict_with_later_retries: Verdict | None = None  # Looks are final, so this is an amendment.
    ratios: dict[str, Ratio] = {}  # By measure.
    decided_by_limits: bool = False  # The verdict depends on units that a limit or the cap ended.
    measure: Measure | None = None
    passing: Difference | None = None  # With a measure: in the pass rate, or the score, which guards the verdict.
    decided_by_cache: bool = False  # The difference in cost does not stand without what other attempts had cached.


class SectionReport(Struct, frozen=True):
    """What having one section of an ablated file does to the pass rate, averaged over the others' presence."""

    title: str  # "section 3" where the study's text is withheld.
    estimate: float  # The middle of `estimate_range`, whose ends differ when units are missing.
    lower: float
    upper: float
    verdict: Verdict
    estimate_range: tuple[float, float]
    alpha: float  # Of its intervals, after the correction for the number of sections.
    text_bytes: int
    cost: Ratio | None  # The attempts without it are its `control`, and those with it its `candidate`.
    tokens: Ratio | None  # Only where no cost was measured.


class GateCheck(Struct, frozen=True):
    arm: str
    gate: str
    passed: bool
    code: str
    detail: str
    heuristic: bool = False


class GateReport(Struct, frozen=True):
    decision: Literal["keep", "reject"]
    reasons: list[str]  # The codes of the checks that failed.
    checks: list[GateCheck]


class CaseReport(Struct, frozen=True):
    case: str
    arms: dict[str, Tally]


class UnitLabel(Struct, frozen=True):
    """Of an output, or of one of its items."""

    final: str
    given: list[str]  # In the order of the review's `raters`.


class UnitReport(Struct, frozen=True):
    unit: str  # case/arm/repetition
    number: int
    case: str
    arm: str
    repetition: int
    outcome: Literal["pass", "fail", "missing", "not_counted"]
    value: float | None  # What the analysis takes, from 0 to 1.
    cause: str | None
    attempts: int
    grades: dict[str, Outcome]
    charged_microusd: int
    held_microusd: int
    cost_basis: CostBasis
    input_tokens: int | None
    output_tokens: int | None
    duration_ms: int | None
    reused_from: str | None = None  # The plan in which it ran.
    used: int | None = None  # Of the study's `measure`, or else the agent's own cost. None unless it is known whole.
    labels: dict[str, list[UnitLabel]] = {}  # By question, once the review is final.


class AmendedReport(Struct, frozen=True):
    """The same evidence under graders that were chosen after it was seen."""

    number: int
    arms: dict[str, ArmReport]
    comparisons: list[Comparison]


class LatestGrades(Struct, frozen=True):
    """The result with the last amendment, and with retries made after a look. It can reject, and never keep."""

    amendment: int | None  # None where only retries make the difference.
    disagreement: str  # With the frozen result, in a verdict or a gate. Empty if there is none.
    ungraded: int  # Units that the amendment has yet to grade.
    arms: dict[str, ArmReport]
    comparisons: list[Comparison]
    gate: GateReport  # By these grades alone. The report's own `gate` decides.
    frozen_gate: GateReport
    case_results: list[CaseReport]
    unit_results: list[UnitReport]
    sections: list[SectionReport] = []


class CaseSide(Struct, frozen=True):
    passed: int
    failed: int
    missing: int
    mean: float | None  # Of the values that are known, from 0 to 1.


class CaseDifference(Struct, frozen=True):
    case: str
    arm: str
    difference: float  # Of the values, over the whole pairs. Zero where the arms differ only in missing units.
    control: CaseSide
    candidate: CaseSide
    unit: str  # One that shows it.


class NotableCases(Struct, frozen=True):
    """By the latest grades. Each list holds at most 100."""

    differing: list[CaseDifference]  # The worst for a candidate first.
    differing_count: int
    always_passed: list[str]  # In every unit of every arm, with the same value.
    always_passed_count: int
    always_failed: list[str]
    always_failed_count: int


class RaterReport(Struct, frozen=True):
    name: str
    kind: RaterKind
    blind: bool  # By their own statement.
    signer: str
    wider_access: bool  # The signer could read more than the packet.
    relayed: bool
    method: Method | None  # An adjudicator's.


class Agreement(Struct, frozen=True):
    """Over the `items` that two or more sides resolved. None is undefined."""

    items: int
    raw: float | None
    kappa: float | None  # Cohen's, so only between two.
    alpha: float | None


class QuestionArm(Struct, frozen=True):
    counts: dict[str, int]  # Final labels, with `unresolved`.
    mean: float | None  # Of the resolved ones: the share that is good, or on a scale their mean.
    missing_causes: dict[str, int]  # Of units.
    prediction: Agreement | None  # Between the model's own field and the final labels.


class QuestionReport(Struct, frozen=True):
    type: QuestionType
    primary: bool
    per_item: bool
    arms: dict[str, QuestionArm]
    comparisons: dict[str, list[Comparison]]  # By what is measured, such as `yes`.
    agreement: Agreement  # Between the raters, before adjudication.
    adjudicated: int
    people_and_models: dict[str, Agreement]  # By model judge or model rater.


class ReviewReport(Struct, frozen=True):
    stage: ReviewStage
    raters_wanted: int
    raters: list[RaterReport]
    adjudicator: RaterReport | None
    outputs: int
    flagged: int
    flagged_omitted: bool
    primary: str | None
    questions: dict[str, QuestionReport]  # Empty until it is final.


class RelatedPlan(Struct, frozen=True):
    plan: str
    name: str
    round: int
    shares: list[str]
    rehearsal: bool
    finished: bool
    attempts: int
    verdicts: dict[str, Verdict]  # Empty if it never ran.
    latest_verdicts: dict[str, Verdict] = {}  # Empty unless it was amended, or retried after a look.


class FiringRate(Struct, frozen=True):
    """Of one arm, in the cases where a skill should fire, or in those where it should not."""

    fired: int
    graded: int
    ungraded: int
    rate: float | None
    interval: tuple[float, float] | None
    difference: tuple[float, float, float] | None = None  # From the control, paired: the estimate and its interval.


class TriggerReport(Struct, frozen=True):
    grader: str
    recall: dict[str, FiringRate]  # By arm.
    false_firings: dict[str, FiringRate]


class ExtensionReport(Struct, frozen=True):
    """The extension that was made, or the one that can be."""

    made: bool
    units: int  # Beyond those of the first look.
    expected_microusd: int | None  # Of one that can be made, at the costs so far.
    first_look: list[Comparison]  # Of one that was made.
    spent_before_microusd: int  # Charged or held.
    doubt: str = ""  # Why making it would be of no use.


class HoldoutReport(Struct, frozen=True):
    """How often other plans had run the held-out cases."""

    share: float
    cases: int
    used_cases: int
    most_times: int
    times: dict[str, int]  # By case.
    plans: dict[str, str]  # Those plans, each with its study's name.


class Report(Struct, frozen=True):
    headline: str
    plan: str
    name: str
    round: int
    rehearsal: bool
    finished: bool
    analysis: Analysis
    cases: int
    repetitions: int
    arms: dict[str, ArmReport]
    comparisons: list[Comparison]
    gate: GateReport
    not_established: list[str]
    charged_microusd: int
    held_microusd: int
    cost_basis: CostBasis
    cap_microusd: int | None
    git: GitState | None
    isolation: Isolation | None  # The weakest that was used, where programs ran.
    void_promises: list[str]
    amendments: list[AmendedReport]
    other_plans: list[RelatedPlan]
    checkpoint: str  # The signed head of the log that this was built from.
    case_results: list[CaseReport]
    unit_results: list[UnitReport]
    review: ReviewReport | None = None
    triggers: list[TriggerReport] = []
    latest: LatestGrades | None = None  # With this, `arms`, `comparisons` and the results above are the frozen record.
    notable_cases: NotableCases | None = None
    afforded_pairs: int | None = None  # If the cap ended the run, and only the first so many are analysed.
    extension: ExtensionReport | None = None
    advice: list[str] = []  # What is ruled out, and what to do next.
    why: Why | None = None  # Only from the daemon, when asked for. An export has none, since it needs the evidence.
    exploratory: bool = False
    holdout: HoldoutReport | None = None
    sections: list[SectionReport] = []  # Of an ablation, in the file's order. It has no `comparisons`.
