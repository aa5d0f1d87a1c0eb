"""A study's rounds of exploration. Every figure here is exploratory."""

from msgspec import Struct

from ledgerd_contracts.codes import CostBasis
from ledgerd_contracts.reports import Comparison


class RoundCandidate(Struct, frozen=True):
    comparison: Comparison
    pass_rate: float | None
    per_attempt_microusd: int | None
    changes: list[str]  # Each a heading, with any changed lines below it.
    changed_from: int | None  # The round whose candidate these start from, or None for the control.
    gained: list[str]  # The cases in which it did better than in that round,
    lost: list[str]  # and those in which it did worse.


class Round(Struct, frozen=True):
    number: int
    plan: str
    frozen_ms: int
    finished: bool
    cases: int
    units: int
    reused: int
    charged_microusd: int
    held_microusd: int
    cost_basis: CostBasis
    changes: list[str]  # To the rest of the study, since the round before.
    candidates: dict[str, RoundCandidate]


class Rounds(Struct, frozen=True):
    name: str
    plan: str  # The one that was asked about.
    headline: str
    exploratory: bool
    rehearsal: bool
    holdout: float | None
    rounds: list[Round]


class ArmTexts(Struct, frozen=True):
    """All that an arm was given, uncut."""

    texts: dict[str, bytes]  # Its instructions, prompt template and inlined skill, and its files by path.
    own: list[str]  # Those that differ from the control's.
    withheld: list[str]
