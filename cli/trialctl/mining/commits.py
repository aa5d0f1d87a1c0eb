"""The graph of commits, read only as far back as it is needed, and what each merge in it is for."""

import heapq
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ledgerd.repositories.git import Git, fields, lines_in

MAX_BRANCH_COMMITS = 30
_DIFFS_AT_ONCE = 256

_LINE_OF_WORK = r"(stable|develop|development|devel|next|staging|maint(enance)?|releases?([/_-]\S*)?|v?\d+(\.(\d+|x))+)"
_LONG_LIVED = rf"(main|master|trunk|dev|upstream|{_LINE_OF_WORK})"
_SYNC = re.compile(
    rf"""merged?\ (remote(-tracking)?\ branch|tag|branches)\b
    |merge\ branch\ '(?P<pulled>[^']+)'\ of\ \S+(\ into\ (?P=pulled))?$
    |(merged?|sync)\ (back\ |in\ |with\ |from\ )?(branch\ )?['"`]?((origin|upstream)/)?{_LONG_LIVED}(['"`\s,]|\.?$)
    # People often send a single change from their fork's main branch, so that name says nothing here.
    |merge\ pull\ request\ \S+\ from\ [^/\s]+/{_LINE_OF_WORK}$""",
    re.I | re.X,
)
_PULL_REQUEST = re.compile(r"^Merge pull request #(\d+)|\(#(\d+)\)$")


class Commit(NamedTuple):
    position: int  # Newest first, and each before its parents.
    id: str
    parents: tuple[str, ...]
    author: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()


class Commits:
    def __init__(self, git: Git, head: str, since: str | None) -> None:
        self._git = git
        options = ("-z", "--date-order", "--encoding=UTF-8", "--format=%H %P%n%an <%ae>%n%B")
        self._output = git.stream("log", *options, head, *([f"^{since}"] if since else []), "--")
        self._unread = self._read()
        self._order: list[Commit] = []
        self._by_id: dict[str, Commit] = {}
        self._paths: dict[str, dict[str, bool]] = {}

    def close(self) -> None:
        self._output.close()

    def __iter__(self) -> Iterator[Commit]:
        for position in itertools.count():
            if not self._has(position):
                return
            yield self._order[position]

    def branch_of(self, merge: Commit) -> list[Commit]:
        """What its second parent has and its first lacks, oldest first."""
        is_new = {merge.parents[1]: True, merge.parents[0]: False}
        queue = sorted(each for each in map(self._find, is_new) if each)
        waiting = {each.id for each in queue if is_new[each.id]}
        found = []
        while waiting:
            commit = heapq.heappop(queue)
            if is_new[commit.id]:
                waiting.remove(commit.id)
                found.append(commit)
            for parent in filter(None, map(self._find, commit.parents)):
                if parent.id not in is_new:
                    heapq.heappush(queue, parent)
                is_new[parent.id] = is_new.get(parent.id, True) and is_new[commit.id]
                (waiting.add if is_new[parent.id] else waiting.discard)(parent.id)
        return found[::-1]

    def changed_paths(self, commit: Commit) -> dict[str, bool]:
        """Against its first parent, with whether each is there afterwards."""
        if commit.id not in self._paths:
            self._has(commit.position + _DIFFS_AT_ONCE)
            if len(self._paths) > 16 * _DIFFS_AT_ONCE:
                self._paths.clear()
            self._paths |= self._diff(self._order[commit.position : commit.position + _DIFFS_AT_ONCE])
        return self._paths[commit.id]

    def _diff(self, commits: list[Commit]) -> dict[str, dict[str, bool]]:
        pairs = lines_in(f"{each.id} {each.parents[0]}" for each in commits if each.parents)
        parts = iter(fields(self._git.run("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=pairs)))
        found: dict[str, dict[str, bool]] = {each.id: {} for each in commits}
        paths: dict[str, bool] = {}
        for part in parts:
            if part.startswith(":"):
                paths[next(parts)] = not part.endswith("D")
            else:
                paths = found[part]
        return found

    def _has(self, position: int) -> bool:
        while position >= len(self._order) and next(self._unread, None):
            pass
        return position < len(self._order)

    def _find(self, commit: str) -> Commit | None:
        while commit not in self._by_id and next(self._unread, None):
            pass
        return self._by_id.get(commit)

    def _read(self) -> Iterator[Commit]:
        rest = b""
        for piece in self._output:
            *records, rest = (rest + piece).split(b"\0")
            for record in records:
                ids, author, message = record.decode(errors="replace").split("\n", 2)
                own, *parents = ids.split()
                commit = Commit(len(self._order), own, tuple(parents), author, message.strip())
                self._order.append(commit)
                self._by_id[own] = commit
                yield commit


def is_sync(merge: Commit) -> bool:
    """It says that it brings one line of work up to date with another."""
    return len(merge.parents) > 2 or _SYNC.match(merge.subject) is not None


def holds_many_changes(branch: list[Commit]) -> bool:
    """Whatever it is called, a branch into which others were merged is no single change."""
    requests = {found[0] for each in branch if (found := _PULL_REQUEST.search(each.subject))}
    merges = [each for each in branch if len(each.parents) > 1 and not is_sync(each)]
    inside = {each.id for each in branch}
    return len(branch) > MAX_BRANCH_COMMITS or len(requests) > 1 or any(each.parents[1] in inside for each in merges)
