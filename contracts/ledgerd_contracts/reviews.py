"""The documents of a blinded review."""

from ledgerd_contracts.codes import QuestionType, RaterKind
from ledgerd_contracts.records import Count, Digest, Positive, Record

UNRESOLVED = "unresolved"

Answers = dict[str, dict[str, str]]  # By the id of an output or item, then by question.


class Question(Record):
    name: str
    ask: str
    type: QuestionType
    values: tuple[str, ...]
    allow_unresolved: bool = False
    each: str | None = None  # The list whose items it is about.

    @property
    def allowed(self) -> tuple[str, ...]:
        return (*self.values, UNRESOLVED) if self.allow_unresolved else self.values


class Item(Record):
    id: str
    of: str  # Its list.
    text: str


class BlindOutput(Record):
    id: str
    task: str
    text: str
    changes: dict[str, str] = {}  # A diff for each file that an agent changed.
    items: tuple[Item, ...] = ()


class Packet(Record):
    """All that a rater gets. An adjudicator's has only the outputs in dispute, and the labels given, unnamed."""

    format: Positive
    digest: str  # SHA-256 of the raters' packet as compact, key-sorted JSON, with "" here.
    guide: str
    questions: tuple[Question, ...]
    outputs: tuple[BlindOutput, ...]
    disputes: dict[str, dict[str, tuple[str, ...]]] = {}


class ArmMap(Record):
    salt: str
    units: dict[str, Count]  # By output id, in no telling order.


class Labels(Record):
    """As stored and signed for. The salt keeps its public hash from giving it away."""

    salt: str
    answers: Answers


class LabelsFile(Record):
    """What the labelling page saves. Each row has an `id`, and a value under each question's name."""

    labels: list[dict[str, str | bool | int | float | None]]
    packet: Digest | None = None
    rater: str | None = None
    kind: RaterKind | None = None
    blind: bool | None = None
    adjudication: bool = False
