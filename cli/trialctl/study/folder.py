"""Reads a study's files: only in its folder or repository, only ordinary files, and only while they hold still."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from ledgerd.errors import BadInput, KeyPath
from ledgerd.study.trees import leaves_its_tree, workspace_path
from ledgerd.text.toml import decode_text
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.files import File, Tree

MAX_FILE_BYTES = 64 * 2**20

MAX_TREE_FILES = 20_000
MAX_TOTAL_BYTES = 128 * 2**20
MAX_DEPTH = 40
# Each workspace gets a repository of its own, and the others differ from one machine to the next.
SKIPPED = (".git", ".DS_Store", "__pycache__")

Filter = Callable[[str, bool], bool]  # Is given a relative path, and whether that is a folder.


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

    def names_read(self) -> Sequence[str]:
        """Of files and listed folders, as they were asked for."""
        return [*self._seen]

    def files_read(self) -> set[Path]:
        return {path for name in self._seen if (path := Path(os.path.realpath(self.root / name))).is_file()}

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


class Contents:
    """The files that a study will send, each once."""

    def __init__(self) -> None:
        self._bytes = 0
        self.contents: dict[str, bytes] = {}

    def add(self, entry: Entry, key: KeyPath = ()) -> File:
        workspace_path(entry.path, key)
        data = entry.data if isinstance(entry.data, bytes) else b""
        return File(link=entry.link) if entry.kind == "link" else self._stored(entry.path, data, entry.executable, key)

    def add_changes(self, changes: Sequence[Entry]) -> tuple[Tree, tuple[str, ...]]:
        """Gives the files, and the paths that are deleted."""
        tree = {each.path: self.add(each) for each in changes if each.kind != "absent"}
        placeable = {path: file for path, file in tree.items() if not leaves_its_tree(path, file)}
        return placeable, tuple(str(workspace_path(each.path)) for each in changes if each.kind == "absent")

    def _stored(self, name: str, data: bytes, executable: bool, key: KeyPath) -> File:
        digest = hashlib.sha256(data).hexdigest()
        self._bytes += 0 if digest in self.contents else len(data)
        self.contents.setdefault(digest, data)
        if self._bytes > MAX_TOTAL_BYTES or len(self.contents) > MAX_TREE_FILES:
            limits = f"{MAX_TOTAL_BYTES >> 20} MB and {MAX_TREE_FILES:,} different files"
            raise BadInput(f"with `{name}`, the study passes its limit of {limits}.", key=key)
        return File(digest, executable)


class Trees(Contents):
    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder
        self.sources: dict[Path, tuple[str, KeyPath]] = {}  # Of all that an agent will see.

    def read(
        self, source: str, place: str, key: KeyPath = (), *, for_agent: bool = True, only: Filter = lambda *_: True
    ) -> Tree:
        """`source` is a file or folder of the study, and `place` its path in the workspace."""
        root, target = self._folder.locate(source, key), workspace_path(place, key)
        if for_agent:
            self.sources.setdefault(root, (source, key))
        if not root.is_dir():
            return {str(target if target.name else root.name): self._file(source, key)}
        tree = {}
        for relative in self._walk(root, PurePosixPath(), source, key, only):
            name = f"{source}/{relative}"
            file = self._link(root, relative, name, key) if (root / relative).is_symlink() else self._file(name, key)
            tree[str(workspace_path(str(target / relative), key))] = file
            if len(tree) > MAX_TREE_FILES:
                advice = "For a large project, name its `repository` and a `commit` in case.toml instead."
                raise BadInput(f"`{source}` has more than the limit of {MAX_TREE_FILES:,} files. {advice}", key=key)
        return tree

    def _walk(self, root: Path, below: PurePosixPath, source: str, key: KeyPath, only: Filter) -> list[PurePosixPath]:
        if len(below.parts) > MAX_DEPTH:
            raise BadInput(f"`{source}` nests deeper than the limit of {MAX_DEPTH} folders.", key=key)
        found = []
        for name in self._folder.list(str(PurePosixPath(source) / below), key):
            if name not in SKIPPED:
                is_folder = stat.S_ISDIR((root / below / name).lstat().st_mode)
                if only(str(below / name), is_folder):
                    found += self._walk(root, below / name, source, key, only) if is_folder else [below / name]
        return found

    def _link(self, root: Path, relative: PurePosixPath, name: str, key: KeyPath) -> File:
        path = root / relative
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(root):
            raise BadInput(f"the link `{name}` leads out of its folder. Replace it with a copy.", key=key)
        return File(link=os.path.relpath(target, path.parent))

    def _file(self, name: str, key: KeyPath) -> File:
        data = self._folder.read(name, key)
        return self._stored(name, data, bool(self._folder.locate(name).stat().st_mode & stat.S_IXUSR), key)

    def require_unseen(self, judge_only: Path) -> None:
        for root, (source, key) in self.sources.items():
            if root.is_relative_to(judge_only) or judge_only.is_relative_to(root):
                name = judge_only.relative_to(self._folder.root)
                raise BadInput(f"`{source}` would show the agent `{name}`, which only graders may see.", key=key)
