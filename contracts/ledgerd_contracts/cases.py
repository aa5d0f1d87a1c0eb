"""One task of a study."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ledgerd_contracts.files import Tree
from ledgerd_contracts.images import Image, Limits
from ledgerd_contracts.records import Record
from ledgerd_contracts.tasks import ContainerTask

CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?\Z")]
_FOLLOW_UP = re.compile(r"follow[ _-]?ups?[ _-]?([0-9]{0,4})")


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
    image: Image | None = None  # In place of the study's.
    limits: Limits = Limits()  # Where `[host]` sets none.
    task: ContainerTask | None = None  # Its agent works on the whole container, and gets no repository.

    def follow_ups(self, shown: Collection[str] = ()) -> list[Any]:
        """The user's later turns: a list in `follow_ups`, or `follow_up_1` and so on, unless a prompt shows those."""
        matches = (_FOLLOW_UP.fullmatch(name) for name in self.columns if name not in shown)
        turns = []
        for _, name in sorted((int(match[1] or 0), match[0]) for match in matches if match):
            value = self.columns[name]
            if isinstance(value, str):
                with suppress(ValueError):  # As a spreadsheet's cell holds a list.
                    value = msgspec.json.decode(value, type=list[str])
            turns += value if isinstance(value, list) else [value]
        return [each for each in turns if each is not None and str(each).strip()]
