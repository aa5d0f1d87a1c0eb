"""Proofs about a stored log, and the receipt that carries one."""

from collections.abc import Sequence

from ledgerd.core.envelope import to_base64
from ledgerd.log.merkle import TILE_LEAVES, Frontier, SubtreeRoot, leaf_hash, node_hash
from ledgerd.log.store import Reader


def subtree_roots(reader: Reader, tiles: Sequence[bytes]) -> SubtreeRoot:
    """Large subtrees come from the tiles in memory, so a proof reads only a few hundred entries."""

    def root(start: int, end: int) -> bytes:
        if end - start > TILE_LEAVES:
            middle = start + (1 << ((end - start - 1).bit_length() - 1))
            return node_hash(root(start, middle), root(middle, end))
        if end - start == TILE_LEAVES:
            return tiles[start // TILE_LEAVES]
        tree = Frontier()
        for entry in reader.entries(start, end - start):
            tree.add(leaf_hash(entry))
        return tree.root()

    return root


def receipt(index: int, proof: Sequence[bytes], note: str) -> str:
    """In the C2SP tlog-proof format."""
    return "\n".join(["c2sp.org/tlog-proof@v1", f"index {index}", *map(to_base64, proof), "", note])
