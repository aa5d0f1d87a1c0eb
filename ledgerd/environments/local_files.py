"""Files in a folder that an agent has had: it may have left links, pipes and odd permissions anywhere."""

import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ledgerd.files import remove_folder
from ledgerd_contracts.environments import MAX_PATH_BYTES, Entry, Kind, Stamp

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}


def put(root: Path, entries: Iterable[Entry]) -> None:
    _require_folder(root)
    folders = {""}  # Known to be real ones.
    for entry in entries:
        if {"", ".", ".."} & set(entry.path.split("/")):
            raise OSError(0, f"{entry.path!r} is no plain relative path")
        path = root / entry.path
        if not _reach(root, entry.path.rpartition("/")[0], folders, make=entry.kind != "absent"):
            continue
        if _mode(path) == stat.S_IFDIR:
            if entry.kind == "folder":
                continue
            remove_folder(path)
            folders = {""}
        path.unlink(missing_ok=True)
        _create(path, entry)


def _create(path: Path, entry: Entry) -> None:
    if entry.kind == "folder":
        path.mkdir()
    elif entry.kind == "link":
        path.symlink_to(entry.link)
    elif entry.kind == "file":
        if isinstance(entry.data, Path):
            shutil.copyfile(entry.data, path)
        else:
            path.write_bytes(entry.data)
        path.chmod(0o755 if entry.executable else 0o644)


def _reach(root: Path, folder: str, known: set[str], make: bool = False) -> bool:
    """Whether the way there holds only real folders."""
    below = ""
    for name in folder.split("/") if folder not in known else ():
        below = f"{below}/{name}" if below else name
        if below not in known and _mode(root / below) != stat.S_IFDIR:
            if not make:
                return False
            (root / below).unlink(missing_ok=True)
            (root / below).mkdir()
        known.add(below)
    return True


def _mode(path: Path) -> int | None:
    try:
        return stat.S_IFMT(path.lstat().st_mode)
    except FileNotFoundError:
        return None


def _require_folder(root: Path) -> None:
    if _mode(root) != stat.S_IFDIR:
        raise OSError(0, "it was replaced")
    root.chmod(0o755)


def walk(root: Path, below: str, skip: Collection[str]) -> Iterator[tuple[str, Stamp]]:
    _require_folder(root)
    folders = deque([f"{below}/" if below else ""] if _reach(root, below, {""}) else [])
    while folders:
        with os.scandir(f"{root}/{(folder := folders.popleft())}") as entries:
            for entry in entries:
                if (name := folder + entry.name) in skip:
                    continue
                status = entry.stat(follow_symlinks=False)
                mode, version = status.st_mode, hash((status.st_ino, status.st_ctime_ns))
                if stat.S_ISDIR(mode):
                    if mode & stat.S_IRWXU != stat.S_IRWXU:
                        Path(entry.path).chmod(0o755)
                    folders += [f"{name}/"] * (len(os.fsencode(name)) <= MAX_PATH_BYTES)
                kind = _KINDS.get(stat.S_IFMT(mode), "absent")
                yield name, Stamp(kind, bool(mode & stat.S_IXUSR), status.st_size, version)


def take(root: Path, paths: Iterable[str]) -> Iterator[Entry]:
    folders = {""}
    for name in paths:
        path = root / name
        mode = _mode(path) if _reach(root, name.rpartition("/")[0], folders) else None
        if mode == stat.S_IFREG:
            if not (permissions := stat.S_IMODE(path.lstat().st_mode)) & stat.S_IRUSR:
                path.chmod(permissions | stat.S_IRUSR)
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                yield Entry(name, "file", file.read(), bool(permissions & stat.S_IXUSR))
        else:
            yield Entry(
                name, _KINDS.get(mode or 0, "absent"), link=str(path.readlink()) if mode == stat.S_IFLNK else ""
            )
