"""A supervisor's answers about files. Each takes the frame's bytes first, and gives a value and bytes."""

from __future__ import annotations

import os

from ledgerd.environments.inside import files
from ledgerd.environments.inside.frames import PIECE_BYTES, ROOT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Answer = tuple[object, bytes]

STAMPS_AT_ONCE = 4000
_SET_ASIDE = ".before-ledgerd"
_NOT_THE_IMAGES = ("proc", "sys", "dev", ROOT[1:], ".dockerenv")


class Transfers:
    def __init__(self, folders: dict[str, str], owner: tuple[int, int]) -> None:
        self._roots = {name: path.rstrip("/") for name, path in folders.items()} | {"system": files.SYSTEM}
        self._owner = owner if owner != (0, 0) else None
        self._walks: list[Iterator[object]] = []
        self._has_workspace = False
        self._borrowed: dict[str, int] = {}
        self._first_in_tmp = set(os.listdir(folders["tmp"]))

    def put(self, data: bytes, folder: str, rows: list[list[Any]]) -> Answer:
        if folder in ("workspace", "origin.git") and not self._has_workspace:
            self._claim_workspace()
        entries, offset = [], 0
        for path, kind, size, executable, link, status in rows:
            entries.append((path, kind, data[offset : offset + size], executable, link, status))
            offset += size
        files.put(self._roots[folder], entries, None if folder == "system" else self._owner)
        return None, b""

    def append(self, data: bytes, folder: str, path: str, status: list[int] | None) -> Answer:
        with open(place := f"{self._roots[folder]}/{path}", "ab") as file:
            file.write(data)
        if status:
            files.set_status(place, "file", tuple(status))
        return None, b""

    def walk(self, _: bytes, folder: str, below: str, skip: list[str]) -> Answer:
        root = self._roots[folder]
        if root == files.SYSTEM:
            with open("/proc/self/mountinfo", encoding="utf-8", errors="replace") as mounts:
                places = [line.split()[4] for line in mounts]
            skip = [*skip, *_NOT_THE_IMAGES, *(each[1:] for each in places if not os.path.isdir(each))]
        is_there = folder != "origin.git" or os.path.lexists(root)
        self._walks.append(files.walk(root, below, set(skip)) if is_there else iter(()))
        return len(self._walks) - 1, b""

    def stamps(self, _: bytes, walk: int) -> Answer:
        return [each for _, each in zip(range(STAMPS_AT_ONCE), self._walks[walk], strict=False)], b""

    def take(self, _: bytes, folder: str, paths: list[str]) -> Answer:
        """As many as fit. A file of PIECE_BYTES may go on."""
        rows, contents = [], bytearray()
        for path, kind, data, *rest in files.take(self._roots[folder], paths, PIECE_BYTES):
            rows.append([path, kind, len(data), *rest])
            contents += data
            if len(contents) >= PIECE_BYTES:
                break
        return rows, bytes(contents)

    def read(self, _: bytes, folder: str, path: str, offset: int) -> Answer:
        return None, files.read(f"{self._roots[folder]}/{path}", offset, PIECE_BYTES)

    def borrow(self, _: bytes, source: str) -> Answer:
        """Shows the files below `source` at their own paths, until `tidy`."""
        for folder, _folders, names in os.walk(source):
            os.makedirs(place := folder.removeprefix(source) or "/", exist_ok=True)
            for path in (os.path.join(place, name) for name in names):
                if os.path.lexists(path):
                    os.rename(path, path + _SET_ASIDE)
                os.rename(source + path, path)
                self._borrowed[path] = os.lstat(path).st_mtime_ns
        files.remove_folder(source)
        return None, b""

    def tidy(self, _: bytes) -> Answer:
        """Before it is saved. A borrowed file that the set-up has written anew, as certificates are, stays."""
        for path, written_ns in self._borrowed.items():
            is_ours = os.path.lexists(path) and os.lstat(path).st_mtime_ns == written_ns
            if is_ours:
                os.unlink(path)
            if os.path.lexists(path + _SET_ASIDE):
                os.rename(path + _SET_ASIDE, path) if is_ours else os.unlink(path + _SET_ASIDE)
        tmp, kept = self._roots["tmp"], [f"{each}/" for each in self._roots.values()]
        new = set(os.listdir(tmp)) - self._first_in_tmp
        unused = [name for name in new if not any(each.startswith(f"{tmp}/{name}/") for each in kept)]
        files.put(tmp, [(name, "absent", b"", False, "", None) for name in unused])
        return None, b""

    def _claim_workspace(self) -> None:
        """COPY leaves files to root whatever the USER, and git trusts no folder of another's. It is done once."""
        self._has_workspace, workspace, origin = True, self._roots["workspace"], self._roots["origin.git"]
        if workspace != files.SYSTEM and not os.path.lexists(origin):
            os.mkdir(origin)
            below = [f"{workspace}/{path}" for path, _ in files.walk(workspace, "", ())] if self._owner else []
            for path in (origin, workspace, *below):
                if os.lstat(path).st_uid != (owner := self._owner or (0, 0))[0]:
                    os.lchown(path, *owner)
