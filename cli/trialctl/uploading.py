"""Sends the daemon the history that a study's cases start from, less what it has already."""

import tempfile
from collections import defaultdict

from ledgerd.errors import BadInput
from ledgerd.repositories import packs
from ledgerd.repositories.cache import Repositories
from ledgerd.repositories.git import Git, GitError
from ledgerd.repositories.packs import Pack, Repository
from ledgerd.terminal import tell
from trialctl.client import Client

WORTH_TELLING_BYTES = 20 * 2**20


def upload(client: Client, repositories: Repositories) -> list[Repository]:
    commits: defaultdict[Git, list[str]] = defaultdict(list)
    for commit, git in sorted(repositories.items()):
        commits[git].append(commit)
    stored = client.repositories()
    return [_upload(client, git, own, stored) for git, own in commits.items()]


def _upload(client: Client, git: Git, commits: list[str], stored: list[Repository]) -> Repository:
    try:
        earlier = packs.best_stored(git, commits, stored)
        kept, tips = (list(earlier.packs), earlier.tips) if earlier else ([], [])
        if packs.beyond(git, commits, tips):
            kept.append(Pack(tuple(commits), _send_pack(client, git, commits, tips)))
        return Repository(tuple(commits), tuple(kept), tuple(git.shallow_commits), git.tags_in(commits))
    except GitError as error:
        advice = "If it is a partial clone, clone it again without --filter."
        raise BadInput(f"its history cannot be read whole: {error}. {advice}", file=str(git.path)) from None


def _send_pack(client: Client, git: Git, commits: list[str], without: list[str]) -> tuple[str, ...]:
    with tempfile.TemporaryFile() as file:
        packs.write_pack(git, commits, without, file)
        if (size := file.seek(0, 2)) > packs.MAX_PACK_BYTES:
            message = f"its history is larger than the limit of {packs.MAX_PACK_BYTES >> 30} GB."
            raise BadInput(f"{message} Use a clone made with --depth.", file=str(git.path))
        if size > WORTH_TELLING_BYTES:
            tell(f"Storing {size >> 20:,} MB of the history of {git.path.name}. Later plans will reuse it.")
        return tuple(map(client.store_piece, packs.split(file)))
