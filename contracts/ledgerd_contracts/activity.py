"""The interface of an activity reader: from an attempt's tool calls to what each did, for `trialctl why`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from ledgerd_contracts.spans import Span


class Activity(Struct, frozen=True):
    """What one call did. With nothing set, it counts as a tool call and no more."""

    read: tuple[str, ...] = ()  # Paths, absolute or from the workspace.
    edited: tuple[str, ...] = ()
    searched: bool = False
    ran_tests: bool = False
    is_command: bool = False
    failed: bool | None = None  # None where the trace does not show how it ended.
    skills: tuple[str, ...] = ()
    subagent: str | None = None
    mcp_tool: str | None = None
    other_tool: str | None = None  # Its name, if nothing else here describes it.


class ActivityReader(ABC):
    name: ClassVar[str]  # Of the host whose calls it reads. The one named `usual` reads those of all other hosts.

    @abstractmethod
    def read(self, calls: Sequence[Span], test_commands: Sequence[str]) -> list[Activity]:
        """`test_commands` are those that grade the case. One reader is given many attempts, one after another."""
