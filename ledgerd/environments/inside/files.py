"""Files in a folder that an agent has had: it may have left links, pipes and odd permissions anywhere.

Entries and stamps are plain tuples here, with the fields of the contracts' `Entry` and `Stamp`.
"""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator
    from typing import Any

    Row = tuple[Any, ...]

MAX_PATH_BYTES = 3000  # As in the contracts, which no image has.
SYSTEM = ""  # As a root, the whole file system.
_KINDS = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}


def put(root: str, entries: Iterable[Row], owner: tuple[int, int] | None = None) -> None:
    _require_folder(root)
    folders = {""}  # Known to be real ones.
    dated = []
    for name, kind, data, executable, link, status in entries:
        if {"", ".", ".."} & set(name.split("/")):
            raise OSError(0, f"{name!r} is no plain relative path")
        path = f"{root}/{name}"
        if not _reach(root, name.rpartition("/")[0], folders, kind != "absent", owner):
            continue
        if (mode := _mode(path)) == stat.S_IFDIR and kind != "folder":
            remove_folder(path)
            folders = {""}
        elif mode not in (None, stat.S_IFDIR):
            os.unlink(path)
        if kind == "absent":
            continue
        if kind != "folder" or mode != stat.S_IFDIR:
            _create(path, kind, data, executable, link, owner)
        if status:
            set_status(path, kind, status)
            dated += [(name, status[3])] * (kind == "folder")
    for name, seconds in dated:  # Filling a folder has changed its time.
        if _reach(root, name, folders):
            os.utime(f"{root}/{name}", (seconds, seconds))


def _create(path: str, kind: str, data: Any, executable: bool, link: str, owner: tuple[int, int] | None) -> None:
    if kind == "folder":
        os.mkdir(path)
    elif kind == "link":
        os.symlink(link, path)
    else:
        if isinstance(data, os.PathLike):
            import shutil

            shutil.copyfile(data, path)
        else:
            with open(path, "xb") as file:
                file.write(data)
        os.chmod(path, 0o755 if executable else 0o644)
    if owner:
        os.lchown(path, *owner)


def set_status(path: str, kind: str, status: Row) -> None:
    mode, user, group, seconds = status
    os.lchown(path, user, group)  # First, since it clears the set-id bits.
    if kind != "link":
        os.chmod(path, mode)
    os.utime(path, (seconds, seconds), follow_symlinks=False)


def remove_folder(path: str) -> None:
    """As `ledgerd.files.remove_folder`, which no image has."""
    script = 'exec 2> /dev/null; rm -rf -- "$0" || { chmod -R -- u+rwX "$0"; rm -rf -- "$0"; }'
    os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", script, path], {"PATH": os.defpath}), 0)


def _reach(root: str, folder: str, known: set[str], make: bool = False, owner: tuple[int, int] | None = None) -> bool:
    """Whether the way there holds only real folders."""
    unknown = []
    while folder not in known:  # From below, or each entry of a deep tree would walk the whole way again.
        unknown.append(folder)
        folder = folder.rpartition("/")[0]
    for below in reversed(unknown):
        if (mode := _mode(f"{root}/{below}")) != stat.S_IFDIR:
            if not make:
                return False
            if mode is not None:
                os.unlink(f"{root}/{below}")
            _create(f"{root}/{below}", "folder", b"", False, "", owner)
        known.add(below)
    return True


def _mode(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except FileNotFoundError:
        return None


def _require_folder(root: str) -> None:
    if root != SYSTEM:
        if _mode(root) != stat.S_IFDIR:
            raise OSError(0, "it was replaced")
        _unlock(root, os.lstat(root).st_mode, stat.S_IRWXU)


def _unlock(path: str, mode: int, needed: int) -> None:
    """In a container nothing is locked to us, and a mode may be part of the agent's work."""
    if mode & needed != needed and not os.access(path, needed >> 6):
        os.chmod(path, stat.S_IMODE(mode) | needed)


def walk(root: str, below: str, skip: Collection[str]) -> Iterator[tuple[str, Row]]:
    _require_folder(root)
    folders = [f"{below}/" if below else ""] if _reach(root, below, {""}) else []
    for folder in folders:
        with os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                if (name := folder + entry.name) in skip:
                    continue
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:  # An image's own services may be at work.
                    continue
                mode, version = status.st_mode, hash((status.st_ino, status.st_ctime_ns))
                if stat.S_ISDIR(mode):
                    _unlock(entry.path, mode, stat.S_IRWXU)
                    folders += [f"{name}/"] * (len(os.fsencode(name)) <= MAX_PATH_BYTES)
                yield (
                    name,
                    (_KINDS.get(stat.S_IFMT(mode), "absent"), bool(mode & stat.S_IXUSR), status.st_size, version),
                )


def take(root: str, paths: Iterable[str], most_bytes: int = -1) -> Iterator[Row]:
    folders = {""}
    for name in paths:
        path = f"{root}/{name}"
        mode = _mode(path) if _reach(root, name.rpartition("/")[0], folders) else None
        if (kind := _KINDS.get(mode or 0)) is None:
            yield name, "absent", b"", False, "", None
            continue
        found = os.lstat(path)
        status = (stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid, int(found.st_mtime))
        if kind == "file":
            _unlock(path, found.st_mode, stat.S_IRUSR)
        data = read(path, 0, most_bytes) if kind == "file" else b""
        link = os.readlink(path) if kind == "link" else ""
        executable = kind == "file" and bool(found.st_mode & stat.S_IXUSR)
        yield name, kind, data, executable, link, status if root == SYSTEM else None


def read(path: str, offset: int, most_bytes: int) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        file.seek(offset)
        return file.read(most_bytes)
