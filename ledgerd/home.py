"""The daemon's folder, and the lock that keeps it to one daemon."""

import fcntl
import os
import stat
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import platformdirs

from ledgerd.errors import BadInput, DiskFailed, Refusal

MAX_SOCKET_PATH_BYTES = 100
_OWN_FILES = ("ledgerd.", "tls.pem", "cosigned.", "id_ed25519", "remote.")

# Longer than a client holds the lock when it only looks.
PATIENCE_S = 0.3


def private_folder(path: Path) -> Path:
    """Make the folder if need be, and close it to other users."""
    try:
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise BadInput(f"cannot use this folder: {error.strerror}.", file=str(path)) from None
    return path


def folder_from_environment(variable: str, application: str) -> Path:
    return Path(os.environ.get(variable) or platformdirs.user_data_path(application)).expanduser().absolute()


def client_folder() -> Path:
    return folder_from_environment("TRIALCTL_HOME", "trialctl")


def require_replaceable(file: Path) -> None:
    """A typo after -o must not cost a ledger or a key."""
    if str(file) == "-":
        raise BadInput("`-o -` names no file. Where a result can go to stdout, leave -o out.")
    folder, name = os.path.split(os.path.realpath(file))
    homes = [os.path.realpath(each) for each in (Home.from_environment().path, client_folder())]
    if name.startswith(("ledger.db", "ledger.key")) or (folder in homes and name.startswith(_OWN_FILES)):
        raise BadInput(
            "this is one of ledgerd's own files, so nothing was written. Choose another name.", file=str(file)
        )


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(folder_from_environment("LEDGERD_HOME", "ledgerd"))

    @property
    def config(self) -> Path:
        return self.path / "ledgerd.toml"

    @property
    def database(self) -> Path:
        return self.path / "ledger.db"

    @property
    def key(self) -> Path:
        return self.path / "ledger.key"

    @property
    def lock(self) -> Path:
        return self.path / "ledgerd.lock"

    @property
    def log(self) -> Path:
        return self.path / "ledgerd.log"

    @property
    def socket(self) -> Path:
        return self.path / "ledgerd.sock"

    @property
    def certificate(self) -> Path:
        return self.path / "tls.pem"

    @property
    def cache(self) -> Path:
        """All in it can be made again."""
        return self.path / "cache"

    @property
    def drafts(self) -> Path:
        return self.path / "drafts"

    @property
    def visits(self) -> Path:
        return self.path / "ledgerd.visits"

    @property
    def cosigned(self) -> Path:
        return self.path / "cosigned.checkpoint"

    def last_cosigned(self) -> str:
        return self.cosigned.read_bytes().decode(errors="replace") if self.cosigned.exists() else ""

    @cached_property
    def socket_address(self) -> str:
        """The socket's path, or a short way to it where the kernel would find the path too long."""
        if len(os.fsencode(self.socket)) <= MAX_SOCKET_PATH_BYTES:
            return str(self.socket)
        if sys.platform == "linux":
            return f"/proc/self/fd/{os.open(private_folder(self.path), os.O_PATH)}/{self.socket.name}"
        return f"{_short_link(private_folder(self.path))}/{self.socket.name}"


def _short_link(folder: Path) -> Path:
    """Not in TMPDIR, which on a Mac takes half of the room that a socket's path has."""
    links = Path(f"/tmp/ledgerd-{os.getuid()}")
    link = links / sha256(os.fsencode(folder)).hexdigest()[:16]
    with suppress(OSError):
        links.mkdir(mode=0o700, exist_ok=True)
        # Whoever could change the link could pass for the daemon.
        if (status := links.lstat()).st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700:
            with suppress(FileExistsError):
                link.symlink_to(folder)
            return link
    message = f"this path is too long for a socket, and {links} is not yours alone. Set a shorter LEDGERD_HOME."
    raise BadInput(message, file=str(folder))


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
