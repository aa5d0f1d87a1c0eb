"""Ports for servers that must be told one before they start."""

import socket
import sys
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """Linux gives a bound port to nobody who asks for any, and yet lets a server with SO_REUSEADDR listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # Elsewhere it would keep that server out too.
            holder.close()
        yield port
