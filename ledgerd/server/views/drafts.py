"""Where each rater's draft is kept, and which keys reach it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec

from ledgerd.core.people import Holder, plain_name, rater_key, same_rater
from ledgerd.files import replacing
from ledgerd.home import private_folder
from ledgerd.review.drafts import Draft
from ledgerd.server.app import App
from ledgerd_contracts.codes import Role
from ledgerd_contracts.reviews import Answers, LabelsFile
from ledgerd_contracts.views import LabellingOrder

_WRITING = threading.RLock()


def is_organizer(holder: Holder | None) -> bool:
    return holder is None or Role.SUBMITTER in holder.roles


def _pseudonym_of(holder: Holder | None, rater: str) -> str:
    """Anybody can type any name, so what a member saves under another name than their own is theirs alone."""
    return "" if holder is None or is_organizer(holder) or same_rater(holder.name, rater) else rater_key(holder.name)


class StoredDraft:
    """A rater's draft, as this key finds it. Its methods wait for the disk, so call them in a thread."""

    def __init__(self, app: App, packet: str, holder: Holder | None, order: LabellingOrder) -> None:
        self._folder, self._packet, self._order = app.services.home.drafts, packet, order
        member = _pseudonym_of(holder, order.rater)
        self._file = self._path(member, rater_key(order.rater)).with_suffix(".json")
        holders = [None, *app.services.ledger.state.holders.values()]
        self._keys = [each.key if each else "" for each in holders if _pseudonym_of(each, order.rater) == member]

    def read(self) -> Draft:
        with _WRITING:
            if self._file.exists():
                return msgspec.json.decode(self._file.read_bytes(), type=Draft)
            draft = Draft()
            for _, saved in self._earlier():
                draft.add(saved)
            return draft

    def as_file(self) -> LabelsFile:
        return self.read().as_file(self._packet, self._order.rater, self._order.adjudication)

    @contextmanager
    def editing(self) -> Iterator[Draft]:
        with _WRITING:
            draft = self.read()
            before = draft.revision
            yield draft
            if draft.revision != before:
                private_folder(self._folder)
                with replacing(self._file) as file:
                    file.write_bytes(msgspec.json.encode(draft))

    def discard(self, handed_in: Answers) -> None:
        """It stays if a file with other answers was handed in."""
        with _WRITING:
            if self.read().is_within(handed_in):
                for path in [*(path for path, _ in self._earlier()), self._file]:
                    path.unlink(missing_ok=True)

    def _path(self, whose: str, name: str) -> Path:
        named = [self._packet, whose, name, self._order.adjudication]
        return self._folder / sha256(msgspec.json.encode(named)).hexdigest()

    def _earlier(self) -> Iterator[tuple[Path, LabelsFile]]:
        """Earlier releases kept a labels file for each key that asked for a link. The newest comes first."""
        for path in sorted(self._folder.glob("[0-9a-f]" * 64), key=lambda each: -each.stat().st_mtime_ns):
            saved = msgspec.json.decode(path.read_bytes(), type=LabelsFile)
            is_theirs = saved.rater and same_rater(saved.rater, self._order.rater)
            if is_theirs and any(path == self._path(key, plain_name(saved.rater or "")) for key in self._keys):
                yield path, saved
