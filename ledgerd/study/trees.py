"""Reads files and folders that are to be placed in workspaces."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from ledgerd.errors import BadInput, KeyPath
from ledgerd.study.folder import Folder
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.files import File, Tree

MAX_TREE_FILES = 20_000
MAX_TOTAL_BYTES = 128 * 2**20
MAX_DEPTH = 40
# Each workspace gets a repository of its own, and the others differ from one machine to the next.
SKIPPED = (".git", ".DS_Store", "__pycache__")


def workspace_path(written: str, key: KeyPath = ()) -> PurePosixPath:
    path = PurePosixPath(written)
    leaves = path.is_absolute() or ".." in path.parts or written.startswith("~") or "\\" in written
    if leaves or not written or not written.isprintable() or ".git" in map(str.lower, path.parts):
        raise BadInput(f"`{written}` leaves the workspace, or enters .git. Use a plain relative path.", key=key)
    return path


def merged(*trees: Tree, key: KeyPath = ()) -> Tree:
    """Later trees replace the files of earlier ones."""
    tree = {path: file for each in trees for path, file in each.items()}
    for path in tree:
        for parent in map(str, PurePosixPath(path).parents):
            if parent in tree:
                raise BadInput(f"`{parent}` would be both a file and a folder in the workspace.", key=key)
    return tree


def entries_of(tree: Tree, contents: Mapping[str, bytes], below: str = "") -> Iterator[Entry]:
    for name, file in tree.items():
        if file.link is None:
            yield Entry(below + name, data=contents[file.sha256], executable=file.executable)
        else:
            yield Entry(below + name, "link", link=file.link)


def leaves_its_tree(path: str, file: File) -> bool:
    return os.path.normpath(PurePosixPath(path).parent / (file.link or "")).split("/")[0] in ("", "..")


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

    def read(self, source: str, place: str, key: KeyPath = (), *, for_agent: bool = True) -> Tree:
        """`source` is a file or folder of the study, and `place` its path in the workspace."""
        root, target = self._folder.locate(source, key), workspace_path(place, key)
        if for_agent:
            self.sources.setdefault(root, (source, key))
        if not root.is_dir():
            return {str(target if target.name else root.name): self._file(source, key)}
        tree = {}
        for relative in self._walk(root, PurePosixPath(), source, key):
            name = f"{source}/{relative}"
            file = self._link(root, relative, name, key) if (root / relative).is_symlink() else self._file(name, key)
            tree[str(workspace_path(str(target / relative), key))] = file
            if len(tree) > MAX_TREE_FILES:
                advice = "For a large project, name its `repository` and a `commit` in case.toml instead."
                raise BadInput(f"`{source}` has more than the limit of {MAX_TREE_FILES:,} files. {advice}", key=key)
        return tree

    def _walk(self, root: Path, below: PurePosixPath, source: str, key: KeyPath) -> list[PurePosixPath]:
        if len(below.parts) > MAX_DEPTH:
            raise BadInput(f"`{source}` nests deeper than the limit of {MAX_DEPTH} folders.", key=key)
        found = []
        for name in self._folder.list(str(PurePosixPath(source) / below), key):
            if name not in SKIPPED:
                is_folder = stat.S_ISDIR((root / below / name).lstat().st_mode)
                found += self._walk(root, below / name, source, key) if is_folder else [below / name]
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


def require_placeable(trees: list[Tree], contents: dict[str, bytes]) -> None:
    """The daemon writes these files, so it takes no client's word for their paths."""
    for tree in trees:
        for path, file in merged(tree).items():
            is_plain = str(workspace_path(path)) == path != "."
            if not is_plain or leaves_its_tree(path, file) or (file.link is None and file.sha256 not in contents):
                raise BadInput(f"the file `{path}` cannot be placed in a workspace.")
    if any(hashlib.sha256(data).hexdigest() != digest for digest, data in contents.items()):
        raise BadInput("a file does not match its digest.")
