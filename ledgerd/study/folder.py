"""Reads a study's files: only in its folder or repository, only ordinary files, and only while they hold still."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledgerd.errors import BadInput, KeyPath
from ledgerd.toml import decode_text

MAX_FILE_BYTES = 64 * 2**20


class Folder:
    def __init__(self, path: Path) -> None:
        self._given = path
        self.root = Path(os.path.realpath(path))
        self._seen: dict[str, tuple[int, ...]] = {}
        self._repositories: list[Path] = []
        self.read_outside: set[Path] = set()

    @contextmanager
    def reaching(self, repositories: Iterable[Path]) -> Iterator[None]:
        """Meanwhile, names may lead to the files of these too. A home that is a repository holds too much else."""
        self._repositories = [each for each in repositories if not Path.home().is_relative_to(each)]
        try:
            yield
        finally:
            self._repositories = []

    def label(self, name: str) -> str:
        """The file's name as the user would type it."""
        return str(self._given / name)

    def locate(self, name: str, key: KeyPath = ()) -> Path:
        path = Path(os.path.realpath(self.root / name)) if "\0" not in name else Path()
        if path.is_relative_to(self.root):
            return path
        if ".git" in path.parts or not any(map(path.is_relative_to, self._repositories)):
            place = "the study's folder" + " and its repository" * bool(self._repositories)
            raise BadInput(f"`{name}` leads out of {place}. Copy it into the folder.", key=key)
        self.read_outside.add(path)
        return path

    def has(self, name: str) -> bool:
        with suppress(BadInput, OSError):
            return self.locate(name).is_file()
        return False

    def read(self, name: str, key: KeyPath = ()) -> bytes:
        try:
            # Opening a device can already have effects.
            if not stat.S_ISREG(self.locate(name, key).stat().st_mode):
                raise BadInput(f"`{name}` is not an ordinary file.", key=key)
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            descriptor = os.open(self.locate(name, key), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            raise BadInput(f"cannot read `{name}`: {error.strerror}.", key=key) from None
        try:
            before = os.fstat(descriptor)
            if not stat.S_ISREG(before.st_mode):
                raise BadInput(f"`{name}` is not an ordinary file.", key=key)
            if before.st_size > MAX_FILE_BYTES:
                raise BadInput(f"`{name}` is larger than the limit of {MAX_FILE_BYTES >> 20} MB.", key=key)
            with open(descriptor, "rb", closefd=False) as file:
                data = file.read(before.st_size)
        finally:
            os.close(descriptor)
        self._seen.setdefault(name, _version(before))
        self._require_unchanged(name)
        return data

    def list(self, name: str, key: KeyPath = ()) -> list[str]:
        path = self.locate(name, key)
        try:
            self._seen.setdefault(name, _version(path.stat()))
            return sorted(each.name for each in path.iterdir())
        except OSError as error:
            raise BadInput(f"cannot read `{name}`: {error.strerror}.", key=key) from None

    def text(self, name: str, key: KeyPath = ()) -> str:
        return decode_text(self.read(name, key), self.label(name))

    def require_unchanged(self) -> None:
        """Call after the last read, so that the files read were all there at one moment."""
        for name in self._seen:
            self._require_unchanged(name)

    def _require_unchanged(self, name: str) -> None:
        try:
            unchanged = _version((self.root / name).stat()) == self._seen[name]
        except OSError:
            unchanged = False
        if not unchanged:
            message = "this file changed while the study was being read. Try again once it is saved."
            raise BadInput(message, file=self.label(name))


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
