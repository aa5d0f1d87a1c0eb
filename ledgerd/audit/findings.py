"""What a verification is asked to trust, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from ledgerd.log.chain import Damage
from ledgerd.log.notes import VerifierKey
from ledgerd_contracts.reports import RelatedPlan


@dataclass(frozen=True)
class Trust:
    key: VerifierKey | None = None
    earlier: Sequence[str] = ()  # Checkpoints that the log must extend.
    witnesses: Sequence[VerifierKey] = ()


class Verification(msgspec.Struct):
    ok: bool = True
    entries: int | None = None  # With the key and signers, known once the log has passed.
    passed: list[str] = []
    notes: list[str] = []  # What was not checked, and what else an auditor should know.
    verifier_key: str | None = None
    key_was_given: bool = False
    signers: list[str] = []
    withheld: list[str] = []
    plan: str | None = None
    headline: str | None = None
    other_plans: list[RelatedPlan] = []
    failed_check: str | None = None
    failed_entry: int | None = None
    problem: str | None = None

    def fail(self, damage: Damage) -> None:
        self.ok, self.failed_check, self.failed_entry, self.problem = False, damage.check, damage.seq, str(damage)
