"""Gives a workspace a repository with one commit's history. Made from a pack of just that, it has no future."""

import asyncio
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ledgerd.environments.instance import EnvironmentInstance
from ledgerd.repositories.git import Git, lines_in
from ledgerd.repositories.packs import skeleton, write_pack
from ledgerd_contracts.environments import Entry

# A copy has other inodes and ctimes, for which git would read every file again.
_SETTINGS = b"""[core]
checkStat = minimal
trustCtime = false
logAllRefUpdates = true
[gc]
auto = 0
[remote "origin"]
url = ../origin.git
fetch = +refs/heads/*:refs/remotes/origin/*
[branch "main"]
remote = origin
merge = refs/heads/main
"""
# What a set-up changed in a file is kept, unless the file differs between the two commits.
MOVE = """
if [ "$1" != "$2" ]; then
    git index-pack .git/objects/pack/pack-later.pack > /dev/null
    git read-tree -m -u "$1" "$2" 2> /dev/null || {
        git diff-tree -r -z --name-only --diff-filter=a "$1" "$2" | git checkout-index -f -u -z --stdin &&
        git read-tree -m -u "$1" "$2"
    } 2> /dev/null || git read-tree --reset -u "$2"
fi
"""


async def check_out(instance: EnvironmentInstance, git: Git, commit: str, files_too: bool = True) -> None:
    """In place of any repository that is there."""
    await instance.put("workspace", [Entry(".git", "absent")])
    await _put_pack(instance, git, "first", commit, [])
    await put_refs(instance, git, commit)
    reading = "git read-tree --reset -u HEAD" if files_too else "git read-tree HEAD; git update-index -q --refresh || :"
    await instance.script(f"git index-pack .git/objects/pack/pack-first.pack; {reading}")


async def put_history(instance: EnvironmentInstance, git: Git, base: str, commit: str) -> dict[str, str]:
    """For a copy of the image made at `base`, in which MOVE must run next. Gives the refs."""
    if base != commit:
        await _put_pack(instance, git, "later", commit, [base])
    return await put_refs(instance, git, commit)


async def put_refs(instance: EnvironmentInstance, git: Git, commit: str) -> dict[str, str]:
    def facts() -> tuple[dict[str, str], list[str]]:
        cut = git.shallow_commits and set(git.shallow_commits) & set(git.text("rev-list", commit).split())
        return git.tags_in([commit]), sorted(cut)

    tags, shallow = await asyncio.to_thread(facts)
    refs = {"refs/heads/main": commit} | {f"refs/tags/{name}": target for name, target in tags.items()}
    own = skeleton(commit, refs | {"refs/remotes/origin/main": commit}, shallow)
    own["config"] += _SETTINGS
    origin = skeleton(commit, {"refs/heads/main": commit}, shallow, bare=True)
    origin["objects/info/alternates"] = lines_in([f"../../{PurePosixPath(instance.place.workspace).name}/.git/objects"])
    await instance.put("workspace", _entries(".git/", own))
    await instance.put("origin.git", _entries("", origin))
    return refs


def _entries(prefix: str, files: dict[str, bytes]) -> Iterator[Entry]:
    yield from (Entry(f"{prefix}refs/{name}", "folder") for name in ("heads", "tags"))
    yield from (Entry(prefix + name, data=data) for name, data in files.items())


async def _put_pack(instance: EnvironmentInstance, git: Git, name: str, commit: str, without: Sequence[str]) -> None:
    with tempfile.NamedTemporaryFile() as file:
        await asyncio.to_thread(write_pack, git, [commit], without, file)
        await instance.put("workspace", [Entry(f".git/objects/pack/pack-{name}.pack", data=Path(file.name))])
