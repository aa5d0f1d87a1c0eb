"""What every reader of cases gives: rows of named columns, each with the place where it stands."""

from typing import Any, NamedTuple

from ledgerd.errors import BadInput

USUAL_COLUMNS = ("id", "prompt", "expected")
# Of a case that starts from a commit.
GRADERS_ONLY = frozenset({"solution", "patch", "test_patch", "fail_to_pass", "pass_to_pass"})

Columns = dict[str, Any]


class Place(NamedTuple):
    file: str
    line: int | None = None
    part: str = ""  # Where a line does not tell: a sheet's row, or an item of an array.

    @property
    def name(self) -> str:
        return self.part or f"line {self.line}"

    def locate(self, error: BadInput) -> BadInput:
        error.file, error.line = self.file, self.line
        if self.part:
            error.message = f"{self.part}: {error.message}"
        return error

    def refusal(self, message: str) -> BadInput:
        return self.locate(BadInput(message))


def without_repeats(pairs: list[tuple[str, Any]]) -> Columns:
    columns: Columns = {}
    for name, value in pairs:
        if name in columns:
            raise ValueError(f"it has a duplicate key: two are both read as `{name}`")
        columns[name] = value
    return columns
