"""All that the log implies about one plan's blinded review."""

from dataclasses import dataclass, field

from ledgerd_contracts.codes import ReviewStage
from ledgerd_contracts.commands import LabelsOrder
from ledgerd_contracts.entries import Packed, Rating


@dataclass(frozen=True, slots=True)
class HandedIn:
    order: LabelsOrder
    labels_blob: str
    signer: str
    seq: int
    wider_access: bool


@dataclass(slots=True)
class ReviewState:
    packed: Packed
    seq: int
    raters_wanted: int
    raters: list[HandedIn] = field(default_factory=list)
    adjudication: HandedIn | None = None
    ratings: dict[int, dict[str, tuple[Rating, ...]]] = field(default_factory=dict)  # By unit.
    unblinded_seq: int = 0

    @property
    def is_final(self) -> bool:
        return len(self.ratings) == self.packed.outputs

    @property
    def stage(self) -> ReviewStage:
        if self.is_final:
            return ReviewStage.FINAL
        if self.adjudication:
            return ReviewStage.ADJUDICATED
        return ReviewStage.LABELLING if len(self.raters) < self.raters_wanted else ReviewStage.LABELLED

    @property
    def handed_in(self) -> list[HandedIn]:
        return [*self.raters, *filter(None, [self.adjudication])]

    @property
    def blobs(self) -> list[str]:
        """Nobody is given these until it is final."""
        return [self.packed.packet_blob, self.packed.map_blob, *(each.labels_blob for each in self.handed_in)]
