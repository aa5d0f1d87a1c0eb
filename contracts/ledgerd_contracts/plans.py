"""The public part of a plan: all that the rules and the analysis need, and none of the study's text."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable

from ledgerd_contracts.codes import Gate, Measure, Mode, QuestionType, Scope, Stopping
from ledgerd_contracts.prices import Bound
from ledgerd_contracts.records import Count, DecimalText, Digest, Positive, Record, SignedDecimalText, canonical_json


class ArmDesign(Record):
    name: str
    host: str
    host_version: str
    max_output_tokens: Positive
    max_requests: Count
    provider: str | None = None
    models: tuple[str, ...] = ()  # The arm's own model comes first.
    allowance_microusd: Count | None = None  # None: the worst case of the host's only request.
    program_version: str | None = None
    unmetered: bool = False  # It uses a subscription login, and so passes the gateway by.
    text_bytes: Count = 0
    unchanged: bool = False  # A candidate that is the same as the control.
    confounded: bool = False  # It also differs from the control in hooks or permissions.
    aliases: tuple[tuple[str, str], ...] = ()  # Each of its models that is an alias, with the model that it stood for.
    network: tuple[str, ...] = ()  # The hosts that its agent may reach.
    switched_off: tuple[str, ...] = ()  # What its CLI has when people run it, and not here.
    features: tuple[str, ...] = ()  # The labels of the MCP servers, hooks and so on that set it apart.
    follow_ups: bool = False  # It is sent the later turns that some cases have.
    subscription: bool = False  # One pays through the gateway, so its figures are list prices that are not billed.


class JudgeDesign(Record):
    provider: str
    model: str
    bound: Bound  # Each attempt sets its worst case aside.
    max_requests: Positive  # Without `retries`, only requests that cost nothing are followed by another.


class GraderDesign(Record):
    name: str  # In an amendment, after its number and a colon.
    plugin: str
    version: str
    required: bool
    cases: tuple[tuple[Count, Count], ...] | None = None  # Half-open ranges of case numbers; None for all.
    runs_study_code: bool = False
    judge: JudgeDesign | None = None
    should_fire: tuple[tuple[Count, Count], ...] | None = None  # For a trigger's grader. The other cases should not.

    @property
    def plain_name(self) -> str:
        return self.name.rpartition(":")[2]

    def applies_to(self, case: int) -> bool:
        if self.cases is None:
            return True
        after = bisect_right(self.cases, case, key=lambda span: span[0])
        return after > 0 and case < self.cases[after - 1][1]


class Amendment(Record):
    """A whole other set of graders. One that has not changed keeps its earlier name, and so its grades."""

    graders: tuple[GraderDesign, ...]
    draft_blob: Digest
    file_blobs: tuple[Digest, ...] = ()


class ScoreOutcome(Record):
    """A grader's score, which the verdict is about instead of passing."""

    grader: str
    name: str
    worst: SignedDecimalText
    best: SignedDecimalText


class MedianRule(Record):
    shift_points: DecimalText = "5"
    iqr_points: DecimalText = "10"
    repetitions: Positive = 3


class Analysis(Record):
    version: Positive
    scope: Scope
    alpha: DecimalText
    margin: DecimalText | None = None
    stopping: Stopping = Stopping.FIXED
    boundary: DecimalText | None = None  # Of the five looks.
    effect: DecimalText | None = None  # Planned. Under anytime stopping, ruling it out ends the trial.
    score: ScoreOutcome | None = None
    gates: tuple[Gate, ...] = ()  # None given means `better`.
    median_rule: MedianRule | None = None
    measure: Measure | None = None  # The verdict is about the ratio of the arms' totals of it.
    extensions: Count = 0
    # With it, a run that the cap ends is analysed as far as it got, and for good if that is at least so many blocks.
    least_blocks: Positive | None = None
    holdout: DecimalText | None = None  # The plan has only the cases on one side of it.
    sections: tuple[Positive, ...] = ()  # Of an ablation: each one's size in bytes. Its arms are the design's rows.


class QuestionDesign(Record):
    """The log gives labels as positions in `values`."""

    name: str
    type: QuestionType
    values: tuple[str, ...]
    good: tuple[Count, ...] = ()  # The answers that count for an arm. A scale has none.
    lower_is_better: bool = False
    per_item: bool = False
    if_empty: Count | None = None  # What an output with an empty list counts as.
    allow_unresolved: bool = False
    predicted: bool = False  # The model answers it too, in a field of its output.
    judges: tuple[str, ...] = ()
    primary: bool = False


class ReviewDesign(Record):
    raters: Positive
    questions: tuple[QuestionDesign, ...]


class Design(Record):
    name: str
    round: Positive
    content: Digest  # Of the study's settings, cases and texts together.
    mode: Mode
    cases: Positive
    repetitions: Positive
    seed: Count
    arms: tuple[ArmDesign, ...]  # The control comes first.
    graders: tuple[GraderDesign, ...]
    analysis: Analysis
    strict: bool = False
    runs_study_code: bool = False
    rehearsal: Digest | None = None  # Of the script that stands in for the provider.
    review: ReviewDesign | None = None
    rules: Positive = 1  # The version of the rules by which its entries are decided.
    retries: Count = 0  # New attempts that a unit may get by itself. Above 0, failed requests may be paid for again.
    turns: Positive = 1  # The most that the user takes in any case.
    exploratory: bool = False  # It may reuse other plans' results, and so gives no verdict.

    @property
    def primary_question(self) -> QuestionDesign | None:
        """The verdict is about this instead of the grades."""
        return next((each for each in self.review.questions if each.primary), None) if self.review else None

    @property
    def is_on_held_out_cases(self) -> bool:
        return self.analysis.holdout is not None and not (self.exploratory or self.analysis.sections)

    @property
    def digest(self) -> str:
        return hashlib.sha256(canonical_json(self)).hexdigest()

    @property
    def blocks(self) -> int:
        """A block is one case and repetition. Unit `u` is arm `u % arms` of block `u // arms`."""
        return self.cases * self.repetitions

    @property
    def pairs_per_block(self) -> int:
        """In the analysis, where general scope takes a whole case as one observation."""
        return self.repetitions if self.analysis.scope is Scope.GENERAL else 1

    @property
    def analysis_blocks(self) -> int:
        return self.blocks // self.pairs_per_block

    @property
    def units(self) -> int:
        return self.blocks * len(self.arms)

    @property
    def free(self) -> bool:
        has_judges = any(each.judge for each in self.graders)
        return (self.mode is Mode.STUB and not has_judges) or self.rehearsal is not None

    @property
    def unmetered(self) -> bool:
        return any(arm.unmetered for arm in self.arms)

    @property
    def uses_subscription(self) -> bool:
        return any(arm.subscription for arm in self.arms)

    @property
    def needs_authorization(self) -> bool:
        return self.runs_study_code or not self.free

    def models(self, graders: Iterable[GraderDesign]) -> set[tuple[str, str]]:
        """Those of its arms and of these graders, each with its provider."""
        judges = {(each.judge.provider, each.judge.model) for each in graders if each.judge}
        return judges | {(arm.provider or "", model) for arm in self.arms for model in arm.models}

    def arm_of(self, unit: int) -> ArmDesign:
        return self.arms[unit % len(self.arms)]

    def units_of(self, block: int) -> range:
        return range(block * len(self.arms), (block + 1) * len(self.arms))
