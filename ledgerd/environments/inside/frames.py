"""What passes between the daemon and a container's supervisor, over the container's standard input and output.

A frame is two lengths, a JSON list whose first item is its kind, and then bytes.
"""

import json

ROOT = "/.ledgerd"  # All that ledgerd adds to an image.
GATEWAY_PORT = 47831  # In a network of its own. Unusual, so that an agent's own servers can have the usual ones.
HEAD_BYTES = 8
PIECE_BYTES = 2**20  # Of a file. Small, since the supervisor's memory counts towards the container's.
WINDOW_BYTES = 2**19  # What either side may send on one connection before the other has passed it on.
CHUNK_BYTES = 2**16


def frame(message: list[object], data: bytes = b"") -> bytes:
    text = json.dumps(message).encode()  # In ASCII, which keeps names that are not UTF-8.
    return len(text).to_bytes(4, "big") + len(data).to_bytes(4, "big") + text + data


def lengths(head: bytes) -> tuple[int, int]:
    return int.from_bytes(head[:4], "big"), int.from_bytes(head[4:HEAD_BYTES], "big")
