"""Which cases a study keeps for its verdict, and never explores on."""

import unicodedata
from enum import Enum, auto
from fractions import Fraction
from hashlib import sha256

from msgspec.structs import replace

from ledgerd.study.draft import Draft
from ledgerd.text.figures import decimal_text


class Side(Enum):
    HELD_OUT = auto()
    EXPLORED = auto()
    BOTH = auto()


def is_held_out(study_name: str, case_id: str, share: float) -> bool:
    """Each case draws for itself, so no other case moves it, and a larger share only adds to those held out."""
    text = unicodedata.normalize("NFC", f"holdout:{study_name}:{case_id}")  # macOS may spell a folder's name otherwise.
    draw = int.from_bytes(sha256(text.encode()).digest()[:8])
    return Fraction(draw, 2**64) < Fraction(decimal_text(share))


def is_on(side: Side, study_name: str, case_id: str, share: float | None) -> bool:
    return not share or side is Side.BOTH or is_held_out(study_name, case_id, share) == (side is Side.HELD_OUT)


def without_held_out(draft: Draft, share: float) -> Draft:
    """Exploring names no case that is held out now, though an earlier round may have had it."""
    return replace(
        draft, cases=[case for case in draft.cases if is_on(Side.EXPLORED, draft.settings.holdout_name, case.id, share)]
    )


def first_on_the_wrong_side(draft: Draft) -> int | None:
    settings = draft.settings
    side = Side.EXPLORED if settings.exploratory or settings.ablation else Side.HELD_OUT
    on_it = (is_on(side, settings.holdout_name, case.id, settings.analysis.holdout) for case in draft.cases)
    return next((index for index, is_right in enumerate(on_it) if not is_right), None)
