"""Writes one plan's export. The same ledger gives the same bytes."""

import zipfile
from collections.abc import Iterable
from typing import IO

from ledgerd.audit.archive import BLOBS, CHECKPOINT, EVENTS, FORMAT_VERSION, HEADER, MANIFEST, REPORT
from ledgerd.audit.contents import Contents, report_bytes, report_of
from ledgerd.audit.findings import Trust, Verification
from ledgerd.audit.logs import check_log
from ledgerd.errors import CheckFailed
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.chain import Damage
from ledgerd.log.notes import claimed_size
from ledgerd.log.store import Reader
from ledgerd_contracts.exports import ExportHeader
from ledgerd_contracts.records import canonical_json


def write_export(reader: Reader, plan: str, note: str, with_evidence: bool, file: IO[bytes]) -> None:
    """Up to the checkpoint given, so a run may go on meanwhile."""
    contents, size = Contents(plan), claimed_size(note)
    try:
        with zipfile.ZipFile(file, "w") as archive:
            state = check_log(reader.entries(0, size), note, Trust(), Verification(), contents.see)
            reader.withheld = state.withheld
            _add(archive, HEADER, [canonical_json(ExportHeader(FORMAT_VERSION, plan, with_evidence)), b"\n"])
            _add(archive, CHECKPOINT, [note.encode()])
            _add(archive, EVENTS, (entry + b"\n" for entry in reader.entries(0, size)))
            _add(archive, MANIFEST, [contents.manifest(state.plans[plan])])
            _add(archive, REPORT, [report_bytes(report_of(state, state.plans[plan], note, reader))])
            for digest in sorted(contents.blobs(state, with_evidence).keys() - state.withheld.keys()):
                blob = reader.salted_blob(digest)
                _add(archive, BLOBS + digest, [blob.salt, blob.data])
    except (Damage, DamagedBlob) as error:
        raise CheckFailed(f"Nothing was exported, because the ledger is damaged: {error}.", code="damaged") from None


def _add(archive: zipfile.ZipFile, name: str, parts: Iterable[bytes]) -> None:
    member = zipfile.ZipInfo(name)  # Dated 1980.
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    with archive.open(member, "w", force_zip64=name == EVENTS) as written:
        written.writelines(parts)
