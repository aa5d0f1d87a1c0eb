"""A workspace as its agent left it, from the fixture and the stored changes."""

import io
import os
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ledgerd.run.agents.changes import printable_path
from ledgerd.run.agents.fixtures import place_files, start_repository
from ledgerd_contracts.files import Tree


@dataclass
class FinalWorkspace:
    fixture: Tree
    contents: Mapping[str, bytes]
    archive: bytes

    @cached_property
    def files(self) -> dict[str, bytes | None]:
        """Outside .git. A link has no content."""
        files = {path: self.contents.get(file.sha256) for path, file in self.fixture.items()}
        for member, data in self._members:
            if member.isfile() or member.issym():
                files[member.name] = data if member.isfile() else None
            else:
                files.pop(member.name, None)
        return {printable_path(path): data for path, data in files.items() if path.partition("/")[0] != ".git"}

    def restore(self, workspace: Path, judge: Tree, judge_contents: Mapping[str, bytes]) -> None:
        place_files(workspace, self.fixture, self.contents)
        start_repository(workspace)
        for member, data in self._members:
            path = workspace / member.name
            # Below a link there can only be marks for deleted files, and following it would delete elsewhere.
            if os.path.realpath(path.parent) == str(path.parent) and path.parent.is_dir() and path.name != "..":
                _clear(path)
                _write(path, member, data)
        # Whatever the agent left under this name must not pass for the tests.
        _clear(workspace / "judge")
        place_files(workspace / "judge", judge, judge_contents)

    @cached_property
    def _members(self) -> list[tuple[tarfile.TarInfo, bytes]]:
        if not self.archive:
            return []
        with tarfile.open(fileobj=io.BytesIO(self.archive)) as archive:
            return [
                (each, file.read() if each.isfile() and (file := archive.extractfile(each)) else b"")
                for each in archive
            ]


def _clear(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        shutil.rmtree(path)


def _write(path: Path, member: tarfile.TarInfo, data: bytes) -> None:
    if member.isdir():
        path.mkdir()
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.isfile():
        path.write_bytes(data)
        path.chmod(member.mode)
