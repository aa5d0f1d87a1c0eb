"""Reads files and folders that are to be placed in workspaces."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from ledgerd.errors import BadInput, KeyPath
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.files import File, Tree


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


def require_placeable(trees: list[Tree], contents: dict[str, bytes]) -> None:
    """The daemon writes these files, so it takes no client's word for their paths."""
    for tree in trees:
        for path, file in merged(tree).items():
            is_plain = str(workspace_path(path)) == path != "."
            if not is_plain or leaves_its_tree(path, file) or (file.link is None and file.sha256 not in contents):
                raise BadInput(f"the file `{path}` cannot be placed in a workspace.")
    if any(hashlib.sha256(data).hexdigest() != digest for digest, data in contents.items()):
        raise BadInput("a file does not match its digest.")
