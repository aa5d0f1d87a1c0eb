"""The interface of a grader: the thing that judges an attempt's evidence."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic

from ledgerd_contracts.codes import Outcome
from ledgerd_contracts.evidence import Evidence
from ledgerd_contracts.files import Tree
from ledgerd_contracts.hosts import OptionsT
from ledgerd_contracts.options import Options
from ledgerd_contracts.records import Record


class Case(Record):
    """Column names are in lower case, with `input` read as `prompt` and `target` as `expected`."""

    id: str
    columns: dict[str, Any]
    workspace: Tree = {}
    judge: Tree = {}


class Grade(Record):
    outcome: Outcome
    reason: str = ""


class Grader(ABC, Generic[OptionsT]):
    """Its constructor may raise SetupError. `grade` runs in threads, several at once, and is told no arm."""

    name: ClassVar[str]
    version: ClassVar[str]  # Frozen in the plan. Change it when any grade could change.
    options_type: ClassVar[type[Options]] = Options

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    def check(self, case: Case) -> None:
        """Raise SetupError if this case cannot be graded. Called at freeze."""

    @abstractmethod
    def grade(self, case: Case, evidence: Evidence) -> Grade: ...


GraderClass = type[Grader[Any]]
