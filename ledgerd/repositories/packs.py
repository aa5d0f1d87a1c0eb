"""A repository's history as it is sent and stored: git packs, cut into pieces.

A plan's digest covers its cases' commits, and those pin all content. The packs stay outside it, since git packs the
same objects differently from one day to the next.
"""

from collections.abc import Iterator, Sequence
from typing import IO, Annotated

from msgspec import Meta

from ledgerd.repositories.git import Git, GitError, lines_in
from ledgerd_contracts.cases import CommitId
from ledgerd_contracts.records import Record

PIECE_BYTES = 4 * 2**20
MAX_PACK_BYTES = 8 * 2**30
MAX_FILES = 500_000

Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
TagName = Annotated[str, Meta(pattern=r"^[^\x00-\x20\x7f]{1,1000}\Z")]


class Pack(Record):
    tips: tuple[CommitId, ...]  # With the packs before it, it holds their whole history.
    pieces: Annotated[tuple[Sha256, ...], Meta(min_length=1, max_length=MAX_PACK_BYTES // PIECE_BYTES)]


class Repository(Record):
    commits: Annotated[tuple[CommitId, ...], Meta(min_length=1)]  # At which the plan's cases start.
    packs: Annotated[tuple[Pack, ...], Meta(min_length=1, max_length=1000)]
    shallow: tuple[CommitId, ...] = ()
    tags: dict[TagName, CommitId] = {}

    @property
    def tips(self) -> list[str]:
        return [tip for pack in self.packs for tip in pack.tips]


def pieces_of(repositories: Sequence[Repository]) -> list[str]:
    return [piece for each in repositories for pack in each.packs for piece in pack.pieces]


def write_pack(git: Git, commits: Sequence[str], without: Sequence[str], file: IO[bytes]) -> None:
    """The history of the commits, less that of `without`, and no other object. Raises GitError."""
    revisions = lines_in([*commits, *(f"^{each}" for each in without)])
    # To a file of ours: given a name, git would write a draft into the repository.
    git.run("pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q", stdin=revisions, to=file)


def split(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(PIECE_BYTES), b"")


def beyond(git: Git, commits: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the commits have any history that the others lack."""
    return bool(git.run("rev-list", "-1", "--stdin", stdin=lines_in([*commits, *(f"^{each}" for each in others)])))


def best_stored(git: Git, commits: Sequence[str], stored: Sequence[Repository]) -> Repository | None:
    """The latest whose packs a new plan can build on. Another branch's would bring that into its export."""
    for repository in reversed(stored):
        try:
            is_same_line = not beyond(git, commits, repository.tips) or not beyond(
                git, repository.tips, [*commits, *filter(None, [git.commit_of("HEAD")])]
            )
        except GitError:  # Its commits are unknown here.
            continue
        if is_same_line and list(repository.shallow) == git.shallow_commits:
            return repository
    return None


def skeleton(commit: str, refs: dict[str, str], shallow: Sequence[str], bare: bool = False) -> dict[str, bytes]:
    """The files of a repository with no objects yet, in the hash format of `commit`."""
    is_sha256 = len(commit) == 64
    settings = f"[core]\nrepositoryformatversion = {int(is_sha256)}\nbare = {str(bare).lower()}\n"
    files = {
        "HEAD": b"ref: refs/heads/main\n",
        "config": (settings + "[extensions]\nobjectformat = sha256\n" * is_sha256).encode(),
        "packed-refs": lines_in(f"{target} {name}" for name, target in sorted(refs.items())),
    }
    return files | ({"shallow": lines_in(shallow)} if shallow else {})
