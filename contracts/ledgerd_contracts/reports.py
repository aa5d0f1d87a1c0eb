"""A plan's report. Rates and differences are fractions; differences are candidate minus control."""

from msgspec import Struct

from ledgerd_contracts.codes import Isolation, Scope, Verdict
from ledgerd_contracts.entries import GitState


class GraderReport(Struct, frozen=True):
    required: bool
    model_labelled: bool
    passed: int
    failed: int
    errors: int
    scores: dict[str, float]  # Means, over the units that have each.


class ArmReport(Struct, frozen=True):
    passed: int
    failed: int
    missing: int
    retried: int
    pass_rate: float | None  # Among the units that are not missing.
    interval: tuple[float, float] | None  # Wilson's, descriptive, and for frozen scope only.
    failed_causes: dict[str, int]  # Failures that no grader judged, such as a timeout.
    missing_causes: dict[str, int]
    charged_microusd: int
    held_microusd: int
    served_models: list[str]
    delivery: dict[str, int]  # Attempts, by how far the arm's own text got.
    unmetered: bool  # A subscription paid, so the costs here say nothing.
    confounded: bool
    graders: dict[str, GraderReport]


class Comparison(Struct, frozen=True):
    arm: str
    control: str
    blocks: int
    estimate: float  # The middle of `estimate_range`, whose ends differ only when units are missing.
    estimate_range: tuple[float, float]
    lower: float
    upper: float
    alpha: float  # Of this interval, after any correction for several candidates.
    p: float
    adjusted_p: float
    verdict: Verdict
    non_inferior: bool | None
    verdict_without_retries: Verdict | None = None


class AmendedReport(Struct, frozen=True):
    """The same evidence under graders that were chosen after it was seen."""

    number: int
    arms: dict[str, ArmReport]
    comparisons: list[Comparison]


class RelatedPlan(Struct, frozen=True):
    plan: str
    name: str
    round: int
    shares: list[str]
    rehearsal: bool
    finished: bool
    attempts: int
    verdicts: dict[str, Verdict]


class Report(Struct, frozen=True):
    headline: str
    plan: str
    name: str
    round: int
    rehearsal: bool
    finished: bool
    scope: Scope
    margin: float | None
    analysis_version: int
    cases: int
    repetitions: int
    arms: dict[str, ArmReport]
    comparisons: list[Comparison]
    charged_microusd: int
    held_microusd: int
    cap_microusd: int | None
    git: GitState | None
    isolation: Isolation | None  # The weakest that was used, for agents.
    void_promises: list[str]
    amendments: list[AmendedReport]
    other_plans: list[RelatedPlan]
