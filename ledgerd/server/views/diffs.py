"""An attempt's diff, from what the ledger has stored."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from ledgerd.core.state import AttemptState, PlanState
from ledgerd.log.blobs import BlobSource, DamagedBlob
from ledgerd.plans.stored import stored_checkouts, stored_contents, stored_draft
from ledgerd.repositories.cache import Repositories
from ledgerd.study.ablation import given_to
from ledgerd.study.draft import Draft
from ledgerd.workspaces.changes import entries_in
from ledgerd.workspaces.diffs import file_diffs
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts.entries import Frozen
from ledgerd_contracts.files import FileChange
from ledgerd_contracts.views import AttemptView, FileDiff, UnitDetail


def changes_of(attempt: AttemptView) -> tuple[FileChange, ...]:
    return attempt.evidence.workspace.files if attempt.evidence and attempt.evidence.workspace else ()


def with_diffs(reader: BlobSource, plan: PlanState, detail: UnitDetail, cache: Path) -> UnitDetail:
    diffs = Diffs(reader, plan, cache)
    attempts = [replace(each, diff=diffs.of(plan.attempts[each.attempt], changes_of(each))) for each in detail.attempts]
    return replace(detail, attempts=attempts)


class Diffs:
    """Of one plan's attempts. It may have to unpack a repository, so use it in a thread."""

    def __init__(self, reader: BlobSource, plan: PlanState, cache: Path) -> None:
        self._reader, self._plan, self._cache = reader, plan, cache

    @cached_property
    def _draft(self) -> Draft:
        return stored_draft(self._reader, self._plan.frozen)

    @cached_property
    def contents(self) -> Mapping[str, bytes]:
        """Of the study's files, by their SHA-256. Raises DamagedBlob."""
        return _Contents(self._reader, self._plan.frozen, self._draft)

    @cached_property
    def _repositories(self) -> Repositories:
        return stored_checkouts(self._reader, self._plan.frozen, self._draft, self._cache)

    def of(self, attempt: AttemptState, changes: Sequence[FileChange]) -> list[FileDiff]:
        if not changes:
            return []
        try:
            case = self._draft.cases[self._plan.case_of(attempt.unit)]
            treatment, contents = given_to(self._draft, self._plan, attempt.unit, self.contents)
            git = self._repositories[case.checkout.commit] if case.checkout else None
            archive = self._reader.blob(attempt.workspace_blob) if attempt.workspace_blob else b""
            return file_diffs(StartingState(case, treatment, contents, git), changes, entries_in(archive))
        except (DamagedBlob, OSError) as error:
            return [FileDiff(each.path, each.change, "", note=f"it cannot be compared: {error}") for each in changes]


class _Contents(Mapping[str, bytes]):
    """A study's files by their SHA-256. It reads only those that are asked for."""

    def __init__(self, reader: BlobSource, frozen: Frozen, draft: Draft) -> None:
        self._reader, self._frozen = reader, frozen
        named = {file.sha256 for tree in draft.trees() for file in tree.values() if file.link is None}
        self._blobs = dict(zip(sorted(named), frozen.file_blobs, strict=False))  # The order in which they were frozen.

    def __getitem__(self, digest: str) -> bytes:
        if digest in self._blobs and sha256(data := self._reader.blob(self._blobs[digest])).hexdigest() == digest:
            return data
        return self._all[digest]

    @cached_property
    def _all(self) -> dict[str, bytes]:
        return stored_contents(self._reader, self._frozen.file_blobs)

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
