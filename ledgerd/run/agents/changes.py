"""What an agent did to its workspace. Call this only once its processes are gone. No link is ever followed."""

import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ledgerd.run.agents.workplace import Workplace
from ledgerd_contracts import Program, Truncation
from ledgerd_contracts.files import Commit, FileChange, RefChange

MAX_ENTRIES = 100_000
MAX_STORED_BYTES = 32 * 2**20
MAX_COMMITS = 1000
_READ_GIT = f"""
refs() {{ git --git-dir="$2" for-each-ref --format="$1 %(objectname) %(refname)"; }}
refs workspace .git && refs origin ../origin.git &&
git --git-dir=.git --no-replace-objects log --no-show-signature -{MAX_COMMITS} \
    --format='commit %H %s' --all --not "$0"
"""


class Entry(NamedTuple):
    mode: int
    size: int
    content: str  # A digest, or a link's target.


Snapshot = dict[str, Entry]
GitChanges = tuple[list[RefChange], list[Commit], list[Truncation]]


@dataclass
class Difference:
    files: list[FileChange] = field(default_factory=list)
    truncations: list[Truncation] = field(default_factory=list)
    archive: bytes = b""


def snapshot(workspace: Path) -> Snapshot:
    return {name: _entry(workspace / name, status) for name, status in _walk(workspace)}


def compare(workspace: Path, before: Snapshot, scrub: Callable[[bytes], bytes]) -> Difference:
    """The archive holds what is new or changed, .git included, and marks each deleted file with a named pipe."""
    difference, buffer, left, room = Difference(), io.BytesIO(), dict(before), MAX_STORED_BYTES
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        try:
            for name, status in _walk(workspace):
                path, old = workspace / name, left.pop(name, None)
                if old and _is_same(old, path, status):
                    continue
                link = str(path.readlink()) if stat.S_ISLNK(status.st_mode) else None
                if not stat.S_ISDIR(status.st_mode):
                    _note(difference, name, "changed" if old else "created", link)
                elif old and not stat.S_ISDIR(old.mode):
                    _note(difference, name, "deleted")
                if stat.S_ISREG(status.st_mode) and status.st_size > room:
                    difference.truncations[:] = [Truncation("files", f"only {MAX_STORED_BYTES >> 20} MB were kept")]
                else:
                    room -= _store(archive, name, path, status, link, scrub)
        except OSError as error:
            difference.truncations.append(Truncation("files", f"the workspace cannot be read whole: {error.strerror}"))
            left = {}
        for name, old in left.items():
            _add(archive, name, tarfile.FIFOTYPE)
            if not stat.S_ISDIR(old.mode):
                _note(difference, name, "deleted")
    difference.files.sort(key=lambda each: each.path)
    difference.archive = buffer.getvalue()
    return difference


def _walk(workspace: Path) -> Iterator[tuple[str, os.stat_result]]:
    folders, count = [""], 0
    if not stat.S_ISDIR(workspace.lstat().st_mode):
        raise OSError(0, "it was replaced")
    while folders:
        below = folders.pop()
        (workspace / below).chmod(0o755)
        with os.scandir(workspace / below) as entries:
            for entry in entries:
                if (count := count + 1) > MAX_ENTRIES:
                    raise OSError(0, f"it has more than {MAX_ENTRIES:,} entries")
                yield below + entry.name, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{below}{entry.name}/")


def _entry(path: Path, status: os.stat_result) -> Entry:
    content = str(path.readlink()) if stat.S_ISLNK(status.st_mode) else ""
    if stat.S_ISREG(status.st_mode):
        with _opened(path, status) as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    return Entry(stat.S_IFMT(status.st_mode) | status.st_mode & stat.S_IXUSR, status.st_size, content)


def _is_same(old: Entry, path: Path, status: os.stat_result) -> bool:
    if stat.S_ISDIR(status.st_mode) or old.size != status.st_size:
        return stat.S_ISDIR(old.mode) and stat.S_ISDIR(status.st_mode)
    new = _entry(path, status)
    return (old.mode, old.content) == (new.mode, new.content)


def _opened(path: Path, status: os.stat_result) -> io.BufferedReader:
    if not status.st_mode & stat.S_IRUSR:
        path.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRUSR)
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _note(
    difference: Difference, name: str, change: Literal["created", "changed", "deleted"], link: str | None = None
) -> None:
    if name.partition("/")[0] != ".git":
        difference.files.append(FileChange(printable_path(name), change, link and printable_path(link)))


def printable_path(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _store(
    archive: tarfile.TarFile,
    name: str,
    path: Path,
    status: os.stat_result,
    link: str | None,
    scrub: Callable[[bytes], bytes],
) -> int:
    if stat.S_ISREG(status.st_mode):
        with _opened(path, status) as file:
            _add(archive, name, tarfile.REGTYPE, scrub(file.read(status.st_size)), bool(status.st_mode & stat.S_IXUSR))
        return status.st_size
    if link is not None:
        _add(archive, name, tarfile.SYMTYPE, link=link)
    else:
        _add(archive, name, tarfile.DIRTYPE if stat.S_ISDIR(status.st_mode) else tarfile.FIFOTYPE, executable=True)
    return 0


def _add(
    archive: tarfile.TarFile, name: str, kind: bytes, data: bytes = b"", executable: bool = False, link: str = ""
) -> None:
    member = tarfile.TarInfo(name)
    member.type, member.size, member.linkname, member.mode = kind, len(data), link, 0o755 if executable else 0o644
    archive.addfile(member, io.BytesIO(data))


async def git_changes(workplace: Workplace, first: str) -> GitChanges:
    """Asks git from inside the sandbox: the repository's settings are the agent's by now."""
    variables = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_NO_LAZY_FETCH": "1"}
    output = await workplace.execute(Program(["/bin/sh", "-c", _READ_GIT, first], variables))
    rows = [line.data.decode(errors="replace").split(" ", 2) for line in output.lines]
    rows = [row for row in rows if len(row) == 3]
    commits = [Commit(commit, subject[:200]) for kind, commit, subject in reversed(rows) if kind == "commit"]
    if output.exit_code != 0 or output.truncations:
        return [], commits, [Truncation("git", f"the repository cannot be read: {output.stderr.strip()[-200:]}")]
    changes = []
    repositories: tuple[Literal["workspace", "origin"], ...] = ("workspace", "origin")
    for repository in repositories:
        before = {"refs/heads/main": first}
        after = {
            name: commit for kind, commit, name in rows if kind == repository and not name.startswith("refs/remotes/")
        }
        moved = sorted(name for name in before | after if before.get(name) != after.get(name))
        changes += [RefChange(repository, name, before.get(name), after.get(name)) for name in moved]
    return changes, commits, []
