"""The lines that a change adds and removes, and whether the history already holds them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ledgerd.repositories.git import Git

# How far back a restored piece of code is looked for. The whole of a long history would take seconds for each change.
SEARCHED_COMMITS = 1000
COMPARED_COMMITS = 30  # Of those that change the same files.
_TELLING_LENGTH = 12
_COMMIT = re.compile(rb"(?m)^[0-9a-f]{40,64}$")
_DIFF = ("diff-tree", "-r", "-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv")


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
