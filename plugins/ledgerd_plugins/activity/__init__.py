"""What tool calls did, for hosts whose tools have the usual names. See docs/why.md."""

from collections.abc import Sequence

from ledgerd_contracts import Span
from ledgerd_contracts.activity import Activity, ActivityReader


class UsualActivity(ActivityReader):
    name = "usual"

    def __init__(self) -> None:
        from ledgerd_plugins.activity.calls import Calls  # The shell's grammar is slow to load.

        self._calls = Calls()

    def read(self, calls: Sequence[Span], test_commands: Sequence[str]) -> list[Activity]:
        return self._calls.read(calls, test_commands)
