"""Files that a study places in a workspace, and what an agent did to them."""

from typing import Literal

from ledgerd_contracts.records import Record


class File(Record):
    """Content, named by its plain SHA-256, or else a link that stays within its own tree."""

    sha256: str = ""
    executable: bool = False
    link: str | None = None


Tree = dict[str, File]  # By relative path, with forward slashes.


class FileChange(Record):
    path: str
    change: Literal["created", "changed", "deleted"]
    link: str | None = None  # Where it points, if the agent left a link. It is never followed.


class RefChange(Record):
    repository: Literal["workspace", "origin"]  # A change in origin is a push.
    name: str
    before: str | None
    after: str | None


class Commit(Record):
    id: str
    subject: str


class WorkspaceChanges(Record):
    files: tuple[FileChange, ...] = ()
    refs: tuple[RefChange, ...] = ()
    commits: tuple[Commit, ...] = ()
