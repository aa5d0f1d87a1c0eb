"""One task of a study."""

from typing import Annotated, Any

from msgspec import Meta

from ledgerd_contracts.files import Tree
from ledgerd_contracts.records import Record

CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?\Z")]


class Checkout(Record):
    """Where the agent starts in a repository. It gets the history up to there."""

    commit: CommitId
    setup_commit: CommitId | None = None  # An ancestor with the same dependency files, at which set-up may run.
    instructions: Tree = {}  # Its top-level CLAUDE.md and the like, on which it depends whether a host loads an arm's.


class Case(Record):
    """Column names are in lower case, with `input` read as `prompt` and `target` as `expected`."""

    id: str
    columns: dict[str, Any]
    workspace: Tree = {}
    judge: Tree = {}
    checkout: Checkout | None = None  # In place of `workspace`.
    hidden: Tree = {}  # Tests, laid over the workspace for graders' commands,
    hidden_deletions: tuple[str, ...] = ()  # and the old ones that are taken away.
