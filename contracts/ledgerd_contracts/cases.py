"""One task of a study."""

from typing import Any

from ledgerd_contracts.files import Tree
from ledgerd_contracts.records import Record


class Case(Record):
    """Column names are in lower case, with `input` read as `prompt` and `target` as `expected`."""

    id: str
    columns: dict[str, Any]
    workspace: Tree = {}
    judge: Tree = {}
