"""What an agent did to a task's whole container.

A stored path is relative where it lies in the working folder, as in any workspace, and absolute elsewhere.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from ledgerd.workspaces.changes import Changes, archive_of, printable_path
from ledgerd.workspaces.tasks import MAX_CHANGED_BYTES, MAX_CHANGED_ENTRIES
from ledgerd_contracts.environments import Entry, Instance, Stamp
from ledgerd_contracts.files import FileChange

MAX_ARCHIVE_BYTES = 180 * 2**20  # A worker must be able to upload it, and an export to hold it.
# An agent must not supply its own tests or reward. /solution is there only when `check` runs it.
_NOT_THE_AGENTS = ("tests", "logs/verifier", "solution")
_CACHES = ("var/cache/apt", "var/lib/apt/lists", "var/cache/apk", "var/cache/dnf", "var/cache/yum")
_IN_THE_HOME = (
    *(".cache/pip", ".cache/uv", ".cache/go-build", ".cache/pypoetry/cache", ".npm/_cacache", ".npm/_logs"),
    *(".claude", ".claude.json", ".cache/claude-cli-nodejs", ".codex", ".gemini"),
    *(f"{folder}/opencode" for folder in (".cache", ".config", ".local/share", ".local/state")),
)
# The CLIs' scratch files, and the ids of processes that a fresh container does not have.
_PASSING = re.compile(r"tmp/(claude-[0-9]+|node-compile-cache)(/|$)|run/.*\.pid$")


class TooLarge(OSError):
    """Grading a part of the agent's work would blame it for our limit."""


class ContainerSnapshot:
    def __init__(self, instance: Instance, hosts_files: Collection[str] = ()) -> None:
        """By the time of `compare`, `hosts_files` names what the host has put in the home, such as a login."""
        self._hosts_files = hosts_files
        self._instance, self._home = instance, instance.path("home")
        self._skipped = {*_NOT_THE_AGENTS, *_CACHES, *self._in_the_home(_IN_THE_HOME)}
        self._before = dict(instance.walk("system", skip=self._skipped))

    def compare(self) -> Changes:
        """Raises TooLarge, or another OSError."""
        left_out = self._skipped | set(self._in_the_home(self._hosts_files))
        changed: dict[str, Stamp] = {}
        gone, size = self._before.keys() - left_out, 0
        for path, stamp in self._instance.walk("system", skip=left_out):
            gone.discard(path)
            if stamp != self._before.get(path) and not _PASSING.match(path):
                changed[path] = stamp
                size += stamp.size * (stamp.kind == "file")
                if size > MAX_CHANGED_BYTES or len(changed) > MAX_CHANGED_ENTRIES:
                    limits = f"{MAX_CHANGED_BYTES >> 20} MB or {MAX_CHANGED_ENTRIES:,} files"
                    raise TooLarge(f"it changed more than {limits}, most of them in {_fullest(changed)}")
        topmost = [Entry(path, "absent") for path in sorted(gone) if posixpath.dirname(path) not in gone]
        links: dict[str, str] = {}

        def entries() -> Iterator[Entry]:
            for source in (topmost, self._instance.take("system", changed)):
                for entry in source:
                    links.update({entry.path: printable_path(entry.link)} if entry.kind == "link" else {})
                    yield entry._replace(path=self._stored(entry.path))

        if len(archive := archive_of(entries())) > MAX_ARCHIVE_BYTES:
            limit = f"{MAX_ARCHIVE_BYTES >> 20} MB when compressed"
            raise TooLarge(f"its changes are more than {limit}, most of them in {_fullest(changed)}")
        files = [
            FileChange(self._shown(path), "changed" if path in self._before else "created", links.get(path))
            for path, stamp in changed.items()
            if stamp.kind in ("file", "link")
        ]
        files += [FileChange(self._shown(path), "deleted") for path in gone if self._before[path].kind != "folder"]
        return Changes(sorted(files, key=lambda each: (each.path.startswith("/"), each.path)), [], archive)

    def _in_the_home(self, names: Iterable[str]) -> Iterator[str]:
        return (f"{self._home}/{name}".lstrip("/") for name in names)

    def _stored(self, path: str) -> str:
        return f"/{path}".removeprefix(self._instance.path("workspace").rstrip("/") + "/")

    def _shown(self, path: str) -> str:
        return printable_path(self._stored(path))


def _fullest(changed: dict[str, Stamp]) -> str:
    sizes: dict[str, int] = {}
    for path, stamp in changed.items():
        folder = "/".join(path.split("/")[:-1][:3])
        sizes[folder] = sizes.get(folder, 0) + max(stamp.size, 4096)
    return printable_path("/" + max(sizes, key=sizes.__getitem__))[:200]
