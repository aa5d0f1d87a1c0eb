"""Holds a log's entries to the rules, and gives the state that they imply."""

from collections.abc import Iterable

from ledgerd.core.replay import Replay, RuleBroken
from ledgerd.core.state import LedgerState
from ledgerd.log.chain import Damage, Entry, decode_entry, unreadable


class Conduct:
    """A broken rule waits for `check`: if the chain is broken too, the edit is the more telling finding."""

    def __init__(self) -> None:
        self._replay = Replay()
        self._broken: Damage | None = None

    @property
    def state(self) -> LedgerState:
        return self._replay.state

    def see(self, entry: Entry) -> None:
        try:
            if self._broken is None:
                self._replay.apply(entry.at_ms, entry.event)
        except RuleBroken as error:
            self._broken = _breach(entry.seq, error)

    def read(self, entries: Iterable[bytes]) -> None:
        """Instead of `see`, while another process checks the chain."""
        apply = self._replay.apply
        for seq, data in enumerate(entries):
            try:
                frame = decode_entry(data)
            except (ValueError, RecursionError) as error:
                self._broken = unreadable(seq, error)
                return
            try:
                apply(frame.at_ms, frame.body)
            except RuleBroken as error:
                self._broken = _breach(seq, error)
                return

    def check(self) -> None:
        if self._broken:
            raise self._broken

    def check_end(self, size: int) -> None:
        try:
            self._replay.finish()
        except RuleBroken as error:
            raise _breach(size - 1, error) from None


def _breach(seq: int, error: RuleBroken) -> Damage:
    return Damage("rules", seq, f"breaks the rule of {error}")
