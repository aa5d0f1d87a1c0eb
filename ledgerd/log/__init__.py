"""The chain, its Merkle tree, signed checkpoints, blobs and their SQLite store."""
