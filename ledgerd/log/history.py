"""Reads a whole log, checking the chain, the rules, the tree and its signature on the way."""

from collections.abc import Iterable

from ledgerd.core.replay import Replay, RuleBroken
from ledgerd.core.state import LedgerState
from ledgerd.log.chain import Chain, Damage, Entry
from ledgerd.log.notes import BadNote, Checkpoint, VerifierKey
from ledgerd_contracts.entries import Restored


class History:
    def __init__(self) -> None:
        self.chain = Chain()
        self._replay = Replay()

    @property
    def state(self) -> LedgerState:
        return self._replay.state

    def read(self, entries: Iterable[bytes]) -> Iterable[Entry]:
        """Yields each entry as it is read. Raises Damage."""
        broken_rule = None
        for data in entries:
            before = (self.chain.tree.size, self.chain.tree.root()) if b'"type":"RESTORE"' in data else None
            entry = self.chain.read(data)
            if isinstance(entry.event, Restored) and not broken_rule:
                self._check_cited(entry.seq, entry.event.checkpoint, before)
            # Raised one entry late: if the chain breaks too, the edit is the more telling finding.
            if broken_rule:
                raise broken_rule
            try:
                self._replay.apply(entry.at_ms, entry.event)
            except RuleBroken as error:
                broken_rule = Damage("rules", entry.seq, f"breaks the rule of {error}")
            yield entry
        if broken_rule:
            raise broken_rule

    def _check_cited(self, seq: int, note: str, before: tuple[int, bytes] | None) -> None:
        try:
            cited = Checkpoint.open(note, self.verifier_key())
        except BadNote as error:
            raise Damage("signature", seq, f"cites a backup's checkpoint that is not valid: {error}") from None
        if (cited.size, cited.root) != before:
            raise Damage("tree", seq, "cites a checkpoint of other entries than those before it")

    def verifier_key(self) -> VerifierKey:
        if not self.state.size:
            raise Damage("chain", 0, "is missing: the log is empty")
        try:
            return VerifierKey.parse(self.state.verifier_key)
        except BadNote as error:
            raise Damage("signature", 0, f"holds a bad key: {error}") from None

    def check_head(self, note: str | None, key: VerifierKey) -> Checkpoint:
        """Raises Damage unless the note is this key's signature over exactly the entries read."""
        try:
            checkpoint = Checkpoint.open(note or "", key)
        except BadNote as error:
            raise Damage("signature", None, f"the checkpoint is not valid: {error}") from None
        size = self.chain.tree.size
        if checkpoint.size > size:
            raise Damage("tree", size, f"is missing: the signed checkpoint covers {checkpoint.size} entries")
        if checkpoint.size < size:
            raise Damage("tree", checkpoint.size, "is not covered by the signed checkpoint")
        if checkpoint.root != self.chain.tree.root():
            problem = "was changed, alone or with the chain before it: the tree's root is not the signed one"
            raise Damage("tree", size - 1, problem)
        try:
            self._replay.finish()
        except RuleBroken as error:
            raise Damage("rules", size - 1, f"breaks the rule of {error}") from None
        return checkpoint
