"""Clears away the instances of worker processes that died, and never those of a live one on the same machine.

Each process marks its instances with its own id, and holds a lock on a file of that name for as long as it lives.
"""

import fcntl
import os
import secrets
import socket
import threading
from hashlib import sha256
from pathlib import Path

from ledgerd.config import Config
from ledgerd.environments.selection import remove_leftovers
from ledgerd.home import Home, private_folder
from ledgerd.registry import Registry

_registering = threading.Lock()
_ids: dict[int, str] = {}  # By process id, since a worker may be forked from a process that has imported this.


def process_id() -> str:
    return _ids.setdefault(os.getpid(), secrets.token_hex(16))


def own_prefix() -> str:
    return f"worker-{process_id()[:12]}-"


def _folder(home: Home) -> Path:
    """Machines may share a home, and each can clear only its own."""
    return home.path / "workers" / sha256(socket.gethostname().encode()).hexdigest()[:16]


def register(home: Home) -> None:
    """Before the process starts any instance."""
    with _registering:
        if not (file := _folder(home) / own_prefix()).exists():
            private_folder(home.path)
            # Locked before it has its name, or another worker could take it for a dead one's.
            draft = private_folder(file.parent) / f".{file.name}"
            fcntl.flock(os.open(draft, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
            draft.rename(file)


async def clear_those_of_the_dead(home: Home, config: Config, registry: Registry) -> None:
    for file in _folder(home).glob("worker-*"):
        # Where locks belong to the process, as on NFS, closing its own file would give its lock up.
        if file.name == own_prefix():
            continue
        try:
            with file.open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                await remove_leftovers(home, config, registry, file.name)
                file.unlink()
        except (BlockingIOError, FileNotFoundError):
            continue
