"""Finds the commits and merged branches that change both source and tests, each change once."""

import hashlib
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from ledgerd.errors import BadInput
from ledgerd.repositories.git import Git, GitError
from ledgerd_contracts.project_files import is_dependency_file, is_prose, is_runner_configuration, is_test
from trialctl.mining.commits import Commit, Commits, holds_many_changes, is_sync

MAX_SOURCE_FILES = 15
MAX_TEST_FILES = 100
MAX_ADDED_LINES = 400
MAX_REMOVED_LINES = 1000
TOO_LARGE = "too large"

_NOT_SOURCE = re.compile(
    r"""(^|/)\.
    |^(docs?|examples?|bench(marks?)?|ci|changelog\.d|changes|news(fragments)?)/
    |^[^/]*\.(json5?|ya?ml|xml|in)$
    |\.(toml|ini|cfg|lock|png|jpe?g|gif|svg|ico|pdf)$
    |\.(config|bench)\.\w+$
    |(^|/)(Dockerfile[^/]*|Jenkinsfile|CODEOWNERS|NOTICE|COPYING|py\.typed)$""",
    re.X,
)
_BOT = re.compile(r"\[bot\]|^(dependabot|renovate|greenkeeper|github.actions|pre-commit.ci)\b|[ _-]bot <", re.I)
_REVERT = re.compile(r"\A(\w+(\(.*?\))?: )?(revert(s|ed)?|reapply|reland)\b|^This reverts commit ", re.I | re.M)

# How far back a restored piece of code is looked for. The whole of a long history would take seconds for each change.
SEARCHED_COMMITS = 1000
COMPARED_COMMITS = 30  # Of those that change the same files.
_TELLING_LENGTH = 12
_COMMIT = re.compile(rb"(?m)^[0-9a-f]{40,64}$")
_DIFF = ("diff-tree", "-r", "-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Change:
    commit: str  # Where the agent starts.
    solution: str
    messages: tuple[str, ...]  # The solution's own, then those of its branch that describe it, oldest first.
    source_paths: tuple[str, ...]
    test_paths: tuple[str, ...]  # Added or changed.


@dataclass
class Rejection:
    solution: str
    reason: str
    kind: str  # A fixed phrase, by which a summary counts them.


def is_source(path: str) -> bool:
    others = (is_test, is_prose, is_dependency_file, is_runner_configuration, _NOT_SOURCE.search)
    return not any(matches(path) for matches in others)


def changes(git: Git, since: str | None) -> Generator[Change | Rejection, None, None]:
    """From HEAD back to `since`, which is left out, newest first. A merge stands for the commits of its branch."""
    start = git.commit_of(since) if since else None
    if since and not start:
        raise BadInput(f"`{since}` is no commit, branch or tag of this repository.")
    if not (head := git.commit_of("HEAD")):
        return
    counted: set[str] = set()
    patches: set[bytes] = set()
    with closing(Commits(git, head, start)) as commits:
        for commit in (each for each in commits if each.id not in counted):
            is_merge = len(commit.parents) > 1
            branch = commits.branch_of(commit) if is_merge and not is_sync(commit) else []
            if is_merge and (not branch or holds_many_changes(branch)):
                reason = "It joins two lines of work, whose commits are looked at one by one."
                yield Rejection(commit.id, reason, "merge that syncs branches")
                continue
            found = _change(git, commits, commit, branch)
            if isinstance(found, Change):
                found = _objection(git, found, patches) or found
            # The commits of a branch that is too large may each be a fair task.
            if isinstance(found, Change) or found.kind != TOO_LARGE:
                counted.update(each.id for each in branch)
            yield found


def _change(git: Git, commits: Commits, commit: Commit, branch: Sequence[Commit]) -> Change | Rejection:
    if not commit.parents and commit.id in git.shallow_commits:
        return Rejection(commit.id, "The clone is shallow, and lacks the commit before it.", "shallow boundary")
    if not commit.parents:
        return Rejection(commit.id, "It is a first commit, so there is nothing to start from.", "root commit")
    authored = branch or [commit]
    if all(_BOT.search(each.author) for each in authored):
        return Rejection(commit.id, "A bot made it.", "made by a bot")
    paths = commits.changed_paths(commit)
    source = tuple(filter(is_source, paths))
    tests = tuple(path for path, is_there in paths.items() if is_there and is_test(path))
    if not source and tests:
        return Rejection(commit.id, "It changes tests but no source.", "only tests")
    if not source:
        return Rejection(commit.id, "It changes no source.", "no source")
    if not tests:
        return Rejection(commit.id, "It adds or changes no test.", "no tests")
    if _REVERT.search(commit.message) or all(_REVERT.search(each.message) for each in authored):
        return Rejection(commit.id, "It is a revert, so its answer is in the history.", "revert")
    if len(source) > MAX_SOURCE_FILES or len(tests) > MAX_TEST_FILES:
        return Rejection(commit.id, f"It changes {len(source):,} source and {len(tests):,} test files.", TOO_LARGE)
    if re.match(r"(?i)\W*back-?port\b", commit.subject):
        return Rejection(commit.id, "It is a backport, which repeats another change.", "duplicate")
    return Change(commit.parents[0], commit.id, (commit.message, *_messages(commits, branch)), source, tests)


def _messages(commits: Commits, branch: Sequence[Commit]) -> list[str]:
    """Those about the source. The others would ask for work on docs, CI or tests, so they only make up for silence."""
    plain = [each for each in branch if len(each.parents) == 1]
    about_source = [each.message for each in plain if any(map(is_source, commits.changed_paths(each)))]
    is_enough = any(len(each.split()) >= 5 for each in about_source)
    return about_source if is_enough else [each.message for each in plain]


def _objection(git: Git, change: Change, seen: set[bytes]) -> Rejection | None:
    try:
        patch = patch_of(git, change.commit, change.solution, change.source_paths)
        if len(patch.added) > MAX_ADDED_LINES or len(patch.removed) > MAX_REMOVED_LINES:
            reason = f"It adds {len(patch.added):,} lines of source and removes {len(patch.removed):,}."
            return Rejection(change.solution, reason, TOO_LARGE)
        if not patch.added and not patch.removed:
            return Rejection(change.solution, "It changes no line of source.", "no source")
        if patch.digest in seen:
            return Rejection(change.solution, "A later commit makes the same change.", "duplicate")
        seen.add(patch.digest)
        if restores_earlier_code(git, change.commit, patch, change.source_paths):
            return Rejection(change.solution, "It restores code that an agent could find in the history.", "revert")
    except GitError as error:
        return unreadable(change, error)
    return None


def unreadable(change: Change, error: GitError) -> Rejection:
    return Rejection(change.solution, f"Its files cannot be read, as in a partial clone: {error}.", "unreadable")


@dataclass(frozen=True)
class Patch:
    added: list[bytes]  # Stripped, and without blank lines.
    removed: list[bytes]
    blobs: set[bytes]  # The ids of its files afterwards.
    digest: bytes  # The same for a cherry-pick.


def patch_of(git: Git, before: str, after: str, paths: Sequence[str]) -> Patch:
    return _parsed(git.run(*_DIFF, "-M", before, after, "--", *_literally(paths)))


def restores_earlier_code(git: Git, start: str, patch: Patch, paths: Sequence[str]) -> bool:
    """Every file becomes what it once was, or nearly all the new lines are ones that a single commit removed."""
    earlier = git.run("rev-list", "--no-merges", f"--max-count={SEARCHED_COMMITS}", start, "--")
    among = ("--stdin", "--no-renames", "--", *_literally(paths))
    listing = git.run("diff-tree", "-r", *among, stdin=earlier)
    if patch.blobs and patch.blobs <= set(re.findall(rb"(?m)^:\d+ \d+ (\w+)", listing)):
        return True
    new = {line for line in patch.added if len(line) >= _TELLING_LENGTH} - set(patch.removed)
    if len(new) < 3:
        return False
    latest = b"".join(each + b"\n" for each in _COMMIT.findall(listing)[:COMPARED_COMMITS])
    others = map(_parsed, _COMMIT.split(git.run(*_DIFF, *among, stdin=latest)))
    return any(len(new & (set(each.removed) - set(each.added))) >= 0.8 * len(new) for each in others)


def _literally(paths: Sequence[str]) -> list[str]:
    return [f":(top,literal){path}" for path in paths]


def _parsed(diff: bytes) -> Patch:
    def lines(sign: bytes) -> list[bytes]:
        found = re.findall(rb"(?m)^[%b](?![+-]{2} (?:\"?[ab]/|/dev/null))(.*)" % sign, diff)
        return list(filter(None, map(bytes.strip, found)))

    blobs = {each for each in re.findall(rb"(?m)^index \w+\.\.(\w+)", diff) if each.strip(b"0")}
    added, removed = lines(b"+"), lines(b"-")
    files = re.findall(rb"(?m)^diff --git .*", diff)
    return Patch(added, removed, blobs, hashlib.sha256(repr((files, added, removed)).encode()).digest())
