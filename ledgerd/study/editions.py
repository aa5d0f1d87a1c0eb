"""What each edition of `study.toml` takes as its defaults. A study without the key is of the first."""

from typing import NamedTuple

from ledgerd.errors import BadInput

LATEST = 2


class Difference(NamedTuple):
    subject: str
    first: str
    second: str


# Every default in which the editions differ. So far they agree.
DIFFERENCES: tuple[Difference, ...] = ()


def require_known(edition: int) -> None:
    if edition > LATEST:
        raise BadInput(f"this ledgerd knows editions 1 and {LATEST}. Write one, or upgrade it.", key=("edition",))


def note_about(edition: int) -> list[str]:
    changes = "; ".join(f"{each.subject} from {each.first} to {each.second}" for each in DIFFERENCES)
    note = f"This study is of edition 1. With edition {LATEST}, " + (
        f"these would change: {changes}." if changes else "none of its defaults would change."
    )
    return [note] * (edition < LATEST)
