"""One daemon per home. The lock, unlike a socket or a pid file, cannot outlive its process."""

import fcntl
import os
import time

from ledgerd.errors import DiskFailed, Refusal
from ledgerd.home import Home, private_folder

# Longer than a client holds the lock when it only looks.
PATIENCE_S = 0.3


def hold_lock(home: Home) -> int:
    """Held until the process ends."""
    private_folder(home.path)
    descriptor = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + PATIENCE_S
    while not _try_lock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            raise Refusal(f"A daemon already serves {home.path}. Stop it with: ledgerd stop", code="already_running")
        time.sleep(0.02)
    try:
        os.ftruncate(descriptor, 0)
        os.write(descriptor, b"%d\n" % os.getpid())
    except OSError as error:
        raise DiskFailed(home.path, error.strerror) from None
    return descriptor


def lock_holder(home: Home) -> int | None:
    """The daemon's process id; 0 in the moment before it has written it; None if there is no daemon."""
    try:
        with home.lock.open("rb") as file:
            return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else int(file.read() or 0)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
