"""Lets a submission leave out what an earlier plan has stored."""

import msgspec
from msgspec.structs import replace

from ledgerd.errors import BadInput
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.ledger import Ledger
from ledgerd.study.draft import Submission
from ledgerd_contracts import Case


class Stored:
    """Only studies' files and cases: by its hash, anyone could otherwise fetch a rater's sealed labels."""

    def __init__(self, ledger: Ledger) -> None:
        frozen = [plan.frozen for plan in ledger.state.plans.values()]
        self._ledger = ledger
        self._allowed = {digest for each in frozen for digest in (each.cases_blob, *each.file_blobs)}

    def get(self, sha256: str) -> bytes | None:
        try:
            digest = self._ledger.digest_of_content(bytes.fromhex(sha256))
            return self._ledger.reader.blob(digest) if digest and digest in self._allowed else None
        except (DamagedBlob, ValueError):
            return None


def completed(ledger: Ledger, submission: Submission) -> Submission:
    stored, draft = Stored(ledger), submission.draft
    if submission.cases_sha256:
        try:
            draft = replace(
                draft, cases=msgspec.json.decode(stored.get(submission.cases_sha256) or b"", type=list[Case])
            )
        except (ValueError, RecursionError):
            raise BadInput("The daemon does not have the cases that the submission names. Send them.") from None
    for sha256 in {file.sha256 for tree in draft.trees() for file in tree.values()} - draft.contents.keys():
        if (data := stored.get(sha256)) is not None:
            draft.contents[sha256] = data
    return replace(submission, draft=draft, cases_sha256=None)
