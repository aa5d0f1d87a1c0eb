"""Who holds a key, and when two names are one person's."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

from ledgerd_contracts.codes import Role

OWNERS_ROLES = frozenset(Role) - {Role.WORKER}
READING_ROLES = frozenset({Role.ADMIN, Role.APPROVER, Role.SUBMITTER, Role.AUDITOR})


@dataclass
class Holder:
    key: str  # Its id.
    name: str
    roles: frozenset[Role]
    since_ms: int
    is_owner: bool = False
    revoked: bool = False

    @cached_property
    def plain_name(self) -> str:
        return plain_name(self.name)

    def is_same_person(self, other: "Holder") -> bool:
        return (self.is_owner and other.is_owner) or same_name(self.name, other.name)


def plain_words(name: str) -> list[str]:
    """Without case, punctuation, or the accents of Latin letters."""
    unaccented = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", name).casefold())
    return "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in unaccented).split()


def plain_name(name: str) -> str:
    return "".join(sorted(plain_words(name))) or name


def same_name(one: str, other: str) -> bool:
    """`Rater One`, `rater-one`, `RaterOne` and `One, Rater` are the same."""
    return plain_name(one) == plain_name(other) or "".join(plain_words(one)) == "".join(plain_words(other)) != ""


def rater_key(name: str) -> str:
    """The order of words counts, since Li Wei and Wei Li are two people, but `Li, Wei` is Wei Li.

    The labelling page decides the same way, in review/assets/raters.js.
    """
    family, _, given = unicodedata.normalize("NFKD", name).partition(",")
    return "".join(plain_words(f"{given} {family}")) or "".join((family + given).split())


def same_rater(one: str, other: str) -> bool:
    return rater_key(one) == rater_key(other)
