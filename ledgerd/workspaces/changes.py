"""What an agent did to its workspace. Call this only once its processes are gone."""

import errno
import io
import os
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

from ledgerd.environments.instance import EnvironmentInstance
from ledgerd.repositories.git import Git, fields, lines_in
from ledgerd.repositories.packs import skeleton
from ledgerd.workspaces.start import USUALLY_IGNORED, Layout, StartingState
from ledgerd_contracts import Program, Truncation
from ledgerd_contracts.environments import MAX_PATH_BYTES, Entry, Instance, Kind, Stamp
from ledgerd_contracts.files import Commit, FileChange, RefChange

MAX_NEW_ENTRIES = 100_000
MAX_UNSORTED_ENTRIES = 1_000_000  # Before the ignored ones are taken out.
MAX_STORED_BYTES = 32 * 2**20
MAX_COMMITS = 1000
USUAL_PATH_CHARACTERS = 200  # A longer path counts as several entries.
_TOO_MANY = f"only the first {MAX_NEW_ENTRIES:,} new entries were kept"
_AN_AGENT_CAN_CAUSE = (0, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOENT, errno.ENOTDIR)
COMPARED_AT_ONCE_BYTES = 16 * 2**20
_READ_GIT = f"""
refs() {{ git --git-dir="$2" for-each-ref --format="$1 %(objectname) %(refname)"; }}
refs workspace .git && refs origin ../origin.git &&
git --git-dir=.git --no-replace-objects log --no-show-signature -{MAX_COMMITS} \
    --format='commit %H %s' --all --not "$0"
"""
_HAS_STATUS = "as-found"  # In place of an owner's name, for a member whose mode, owner and time are to be put back.
_MEMBER_TYPES: dict[Kind, bytes] = {
    "file": tarfile.REGTYPE,
    "link": tarfile.SYMTYPE,
    "folder": tarfile.DIRTYPE,
    "absent": tarfile.FIFOTYPE,
}

GitChanges = tuple[list[RefChange], list[Commit], list[Truncation]]


@dataclass
class Changes:
    files: list[FileChange] = field(default_factory=list)
    truncations: list[Truncation] = field(default_factory=list)
    archive: bytes = b""  # What is new or changed, .git included. A named pipe marks each path that is gone.

    def note(self, left_out: str) -> None:
        self.truncations = [*dict.fromkeys([*self.truncations, Truncation("files", left_out)])]


class Snapshot:
    """Of a workspace before its agent starts. It reads only the files that were written to since."""

    def __init__(self, instance: Instance, start: StartingState, layout: Layout) -> None:
        self._instance, self._start, self._generated = instance, start, layout.generated
        self._before = dict(instance.walk("workspace", skip=self._generated or ()))
        # The rules as they were, so that the agent cannot hide its work by adding one.
        rules = [path for path in self._before if path.endswith(".gitignore")] if self._generated is not None else []
        self._ignore_files = list(instance.take("workspace", rules))
        small = [path for path in layout.edited if path in self._before and self._before[path].size < MAX_STORED_BYTES]
        self._edited = {each.path: each for each in instance.take("workspace", small)}

    def compare(self) -> Changes:
        """What passes a limit is left out, and the rest is still kept. Raises OSError for the machine's own faults."""
        changes = Changes()
        try:
            touched, gone = self._touched(changes)
            changed = self._really_changed(touched, changes)
            changes.files = sorted(self._file_changes(changed, gone), key=lambda each: each.path)
            changes.archive = archive_of(self._kept(changed, gone, changes))
        except OSError as error:
            if error.errno not in _AN_AGENT_CAN_CAUSE:
                raise
            changes.note(f"the workspace cannot be read whole: {error.strerror or error}")
        return changes

    def _touched(self, changes: Changes) -> tuple[dict[str, Stamp], list[str]]:
        """Also gives what is gone."""
        touched, left = {}, set(self._before)
        room = MAX_NEW_ENTRIES if self._generated is None else MAX_UNSORTED_ENTRIES
        for path, stamp in self._instance.walk("workspace", skip=self._generated or ()):
            old = self._before.get(path)
            left.discard(path)
            if old == stamp or (old and old.kind == stamp.kind == "folder"):
                continue
            if old is None and (room := room - 1 - len(path) // USUAL_PATH_CHARACTERS) < 0:
                changes.note(_TOO_MANY)
            else:
                touched[path] = stamp
        return touched, [path for path in self._before if path in left] if left else []

    def _really_changed(self, touched: dict[str, Stamp], changes: Changes) -> dict[str, Stamp]:
        new = {path: stamp for path, stamp in touched.items() if path not in self._before and not _in_git(path)}
        unchanged = (
            _ignored({path: each.kind for path, each in new.items()}, self._ignore_files)
            if new and self._generated is not None
            else set()
        )
        if len(new) - len(unchanged) > MAX_NEW_ENTRIES:
            changes.note(_TOO_MANY)
        if any(len(os.fsencode(path)) > MAX_PATH_BYTES for path in new.keys() - unchanged):
            changes.note(f"what lies below paths of {MAX_PATH_BYTES:,} bytes was left out")
        unchanged.update(islice((path for path in new if path not in unchanged), MAX_NEW_ENTRIES, None))
        alike = {
            path: stamp.size
            for path, stamp in touched.items()
            if (old := self._before.get(path)) and old[:3] == stamp[:3] and not _in_git(path)
        }
        for paths in _batches(alike):
            now = self._instance.take("workspace", paths)
            for entry, original in zip(now, self._start.originals(paths), strict=True):
                content = os.fsencode(entry.link) if entry.kind == "link" else entry.data
                if entry == self._edited[entry.path] if entry.path in self._edited else content == original:
                    unchanged.add(entry.path)
        return {path: stamp for path, stamp in touched.items() if path not in unchanged}

    def _file_changes(self, changed: Mapping[str, Stamp], gone: Iterable[str]) -> Iterator[FileChange]:
        links = self._instance.take("workspace", [path for path, stamp in changed.items() if stamp.kind == "link"])
        targets = {each.path: printable_path(each.link) for each in links}
        for path, stamp in changed.items():
            if not _in_git(path) and stamp.kind != "folder":
                yield FileChange(
                    printable_path(path), "changed" if path in self._before else "created", targets.get(path)
                )
        replaced = (path for path, stamp in changed.items() if stamp.kind == "folder" and path in self._before)
        for path in (*replaced, *gone):
            if not _in_git(path) and self._before[path].kind != "folder":
                yield FileChange(printable_path(path), "deleted")

    def _kept(self, changed: Mapping[str, Stamp], gone: list[str], changes: Changes) -> Iterator[Entry]:
        sizes = {path: stamp.size * (stamp.kind == "file") for path, stamp in changed.items()}
        # A long history that was only repacked must not cost the agent its files. Its refs are in the evidence.
        has_own_room = self._start.git is not None
        drops_git = has_own_room and sum(size for path, size in sizes.items() if _in_git(path)) > MAX_STORED_BYTES
        kept = {path for path in sizes if has_own_room and _in_git(path) and not drops_git}
        lost, room = [], MAX_STORED_BYTES
        # The smallest first: edits to the project's own files, and only then whatever was built or downloaded.
        for path in sorted(sizes, key=lambda each: (_in_git(each), sizes[each])):
            if has_own_room and _in_git(path):
                continue
            if sizes[path] <= room:
                kept.add(path)
                room -= sizes[path]
            else:
                lost.append(path)
        if lost:
            names = printable_path(lost[-1])[:200] + f" and {len(lost) - 1:,} more" * (len(lost) > 1)
            changes.note(f"only {MAX_STORED_BYTES >> 20} MB were kept, which leaves out {names}")
        yield from self._instance.take("workspace", [path for path in sizes if path in kept])
        # A file that was left out must not be graded as it was before the agent changed it.
        yield from (Entry(path, "absent") for path in (*lost, *gone) if not (drops_git and _in_git(path)))


def _in_git(path: str) -> bool:
    return path == ".git" or path.startswith(".git/")


def _batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for path, size in sizes.items():
        if batch and total + size > COMPARED_AT_ONCE_BYTES:
            yield batch
            batch, total = [], 0
        if size <= 4 * COMPARED_AT_ONCE_BYTES:
            batch.append(path)
            total += size
    yield from [batch] * bool(batch)


def as_recorded(start: StartingState, changes: Sequence[Entry]) -> list[Entry]:
    """Of these changes, those that would count if an agent made them."""
    paths = start.paths()
    new: dict[str, Kind] = {each.path: each.kind for each in changes if each.path not in paths}
    names = [path for path in paths if path.endswith(".gitignore")] if new and start.recipe else []
    rules = [Entry(path, data=data or b"") for path, data in zip(names, start.originals(names), strict=True)]
    ignored = _ignored(new, rules) if new and start.recipe else set()
    return [each for each in changes if each.path not in ignored]


def _ignored(new: Mapping[str, Kind], ignore_files: Collection[Entry]) -> set[str]:
    """Asks a git of our own, which sees nothing of the agent's but the paths."""
    files = {f".git/{name}": data for name, data in skeleton("", {}, ()).items()}
    files |= {".git/info/exclude": lines_in(USUALLY_IGNORED), ".git/objects/none": b"", ".git/refs/none.lock": b""}
    files |= {each.path: each.data for each in ignore_files if each.kind == "file" and isinstance(each.data, bytes)}
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        git = Git(Path(folder), {"HOME": folder, "XDG_CONFIG_HOME": folder, "GIT_CONFIG_NOSYSTEM": "1"})
        asked = lines_in((f"./{path}{'/' * (kind == 'folder')}" for path, kind in new.items()), b"\0")
        said = git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))
    found = {path[2:].rstrip("/") for path in fields(said)}
    # `out/*` matches the name `out/`, and leaves room for a later `!out/kept`.
    above: set[str] = set()
    for path in new.keys() - found:
        while (path := path.rpartition("/")[0]) and path not in above:
            above.add(path)
    return found - above


def printable_path(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def archive_of(entries: Iterable[Entry]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for entry in entries:
            data, member = entry.data if isinstance(entry.data, bytes) else b"", tarfile.TarInfo(entry.path)
            member.type, member.size, member.linkname = _MEMBER_TYPES[entry.kind], len(data), entry.link
            member.mode = 0o755 if entry.executable or entry.kind == "folder" else 0o644
            if entry.status:
                member.uname, (member.mode, member.uid, member.gid, member.mtime) = _HAS_STATUS, entry.status
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def rewritten(entries: Iterable[Entry], rewrite: Callable[[bytes], bytes]) -> Iterator[Entry]:
    for entry in entries:
        path, link = (os.fsdecode(rewrite(os.fsencode(each))) for each in (entry.path, entry.link))
        yield entry._replace(path=path, link=link, data=rewrite(entry.data) if isinstance(entry.data, bytes) else b"")


def entries_in(archive: bytes) -> list[Entry]:
    if not archive:
        return []
    kinds = {member_type: kind for kind, member_type in _MEMBER_TYPES.items()}
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return [
            Entry(
                each.name,
                kinds.get(each.type, "absent"),
                file.read() if each.isfile() and (file := opened.extractfile(each)) else b"",
                bool(each.mode & 0o100),
                each.linkname,
                (each.mode, each.uid, each.gid, int(each.mtime)) if each.uname == _HAS_STATUS else None,
            )
            for each in opened
        ]


async def git_changes(instance: EnvironmentInstance, refs: Mapping[str, str]) -> GitChanges:
    """Asks git from inside the sandbox: the repository's settings are the agent's by now."""
    variables, first = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_NO_LAZY_FETCH": "1"}, refs["refs/heads/main"]
    output = await instance.execute(Program(["/bin/sh", "-c", _READ_GIT, first], variables))
    rows = [line.data.decode(errors="replace").split(" ", 2) for line in output.lines]
    rows = [row for row in rows if len(row) == 3]
    commits = [Commit(commit, subject[:200]) for kind, commit, subject in reversed(rows) if kind == "commit"]
    if output.exit_code != 0 or output.truncations:
        return [], commits, [Truncation("git", f"the repository cannot be read: {output.stderr.strip()[-200:]}")]
    changes = []
    befores: dict[Literal["workspace", "origin"], Mapping[str, str]] = {
        "workspace": refs,
        "origin": {"refs/heads/main": first},
    }
    for repository, before in befores.items():
        after = {
            name: commit for kind, commit, name in rows if kind == repository and not name.startswith("refs/remotes/")
        }
        moved = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
        changes += [RefChange(repository, name, before.get(name), after.get(name)) for name in moved]
    return changes, commits, []
