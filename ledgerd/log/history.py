"""Reads a log's bytes, and checks the chain, the tree and the signatures on the way."""

from collections.abc import Collection, Iterable, Iterator

from ledgerd.log.chain import Chain, Damage, Entry
from ledgerd.log.notes import BadNote, Checkpoint, VerifierKey
from ledgerd_contracts.entries import Opened, Restored


class History:
    def __init__(self, sizes: Collection[int] = ()) -> None:
        """It keeps the tree's root at each of these sizes."""
        self.chain = Chain()
        self.roots: dict[int, bytes] = {}
        self._sizes = sizes
        self.key_text = ""

    def read(self, entries: Iterable[bytes]) -> Iterator[Entry]:
        """Yields each entry as it is read. Raises Damage."""
        chain, tree = self.chain, self.chain.tree
        for data in entries:
            before = (tree.size, tree.root()) if data.endswith(b'"type":"RESTORE","v":1}') else None
            entry = chain.read(data)
            if type(entry.event) is Restored:
                self._check_cited(entry.seq, entry.event.checkpoint, before)
                self.key_text = entry.event.verifier_key
            elif type(entry.event) is Opened and not entry.seq:
                self.key_text = entry.event.verifier_key
            if tree.size in self._sizes:
                self.roots[tree.size] = tree.root()
            yield entry

    def _check_cited(self, seq: int, note: str, before: tuple[int, bytes] | None) -> None:
        try:
            cited = Checkpoint.open(note, self.verifier_key())
        except BadNote as error:
            raise Damage("signature", seq, f"cites a backup's checkpoint that is not valid: {error}") from None
        if (cited.size, cited.root) != before:
            raise Damage("tree", seq, "cites a checkpoint of other entries than those before it")

    def verifier_key(self) -> VerifierKey:
        if not self.chain.tree.size:
            raise Damage("chain", 0, "is missing: the log is empty")
        try:
            return VerifierKey.parse(self.key_text)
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
        return checkpoint
