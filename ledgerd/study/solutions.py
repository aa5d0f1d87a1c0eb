"""A case's known solution. It stays on the user's machine, for `trialctl check`."""

import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ledgerd.repositories.git import EXECUTABLE, LINK, SUBMODULE, Git, TreeEntry
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.project_files import is_runner_configuration, is_test, paths_named_by


@dataclass(frozen=True)
class Solution:
    paths: frozenset[str]
    changes: Callable[[], list[Entry]]  # Read only when they are needed. Raises GitError.


def split_commit(git: Git, commit: str, solution: str, test_command: str) -> tuple[list[Entry], Solution]:
    """Gives the hidden tests, with the runner's configuration, and the rest of the change."""
    changed = git.differences(commit, solution)
    scripts = {path for path in paths_named_by(test_command) if re.search("test|check|spec|verify", path, re.I)}
    hidden = {path for path in changed if is_test(path) or is_runner_configuration(path) or path in scripts}
    rest = {path: entry for path, entry in changed.items() if path not in hidden}
    tests = _entries(git, {path: entry for path, entry in changed.items() if path in hidden})
    return tests, Solution(frozenset(rest), lambda: _entries(git, rest))


def solution_in(patch: str, git: Git, commit: str) -> Solution:
    paths = re.findall(r"^(?:--- a|\+\+\+ b)/([^\t\n]+)", patch, re.M)
    return Solution(frozenset(paths), lambda: patched(git, commit, patch))


def patched(git: Git, commit: str, patch: str) -> list[Entry]:
    """What the patch makes of the commit's files. Its index and objects go to a scratch folder. Raises GitError."""
    objects = git.path / git.text("rev-parse", "--git-path", "objects")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "objects/info").mkdir(parents=True)
        Path(folder, "objects/info/alternates").write_text(f"{objects.resolve()}\n")
        scratch = Git(git.path, {"GIT_INDEX_FILE": f"{folder}/index", "GIT_OBJECT_DIRECTORY": f"{folder}/objects"})
        plain = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
        scratch.run(*plain, "read-tree", commit)
        scratch.run(*plain, "apply", "--cached", "--whitespace=nowarn", stdin=patch.rstrip("\n").encode() + b"\n")
        return _entries(scratch, scratch.differences(commit, scratch.text(*plain, "write-tree")))


def _entries(git: Git, changed: Mapping[str, TreeEntry | None]) -> list[Entry]:
    """Deletions come first, since a folder may take a file's place."""
    files = {path: entry for path, entry in changed.items() if entry and entry.mode != SUBMODULE}
    entries = [Entry(path, "absent") for path, entry in changed.items() if entry is None]
    for (path, entry), data in zip(files.items(), git.blobs([each.id for each in files.values()]), strict=True):
        if data is None:
            raise OSError(f"the clone lacks the content of {path}. If it is a partial one, clone it without --filter")
        is_link = entry.mode == LINK
        link = Entry(path, "link", link=data.decode(errors="replace")) if is_link else None
        entries.append(link or Entry(path, data=data, executable=entry.mode == EXECUTABLE))
    return entries
