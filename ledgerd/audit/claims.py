"""Checks an export's whole claim, from its bytes to its verdict, with no daemon and no network."""

import json
from pathlib import Path

import msgspec

from ledgerd.audit.archive import CHECKPOINT, MANIFEST, MAX_SMALL_BYTES, REPORT, Archive, opened
from ledgerd.audit.contents import Contents, report_bytes, report_of
from ledgerd.audit.figures import compare_reports
from ledgerd.audit.findings import Trust, Verification
from ledgerd.audit.logs import check_log, check_witnesses, note_withheld
from ledgerd.audit.regrading import Regrade, check_grades
from ledgerd.audit.reviews import check_review
from ledgerd.audit.studies import check_studies
from ledgerd.core.state import LedgerState
from ledgerd.log.blobs import DamagedBlob, WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.study.texts import without_repeats
from ledgerd_contracts import Evidence
from ledgerd_contracts.reports import Report


def verify_export(file: Path, trust: Trust, regrade: Regrade | None) -> Verification:
    """Raises BadInput for what is no export at all."""
    found = Verification(key_was_given=trust.key is not None)
    with opened(file) as archive:
        try:
            _verify(archive, trust, regrade, found)
        except Damage as damage:
            found.fail(damage)
    return found


def _verify(archive: Archive, trust: Trust, regrade: Regrade | None, found: Verification) -> None:
    header, note = archive.header, archive.read(CHECKPOINT).decode(errors="replace")
    if regrade and not header.evidence:
        raise archive.refusal("it was made with --no-evidence, so there is nothing to regrade")
    contents = Contents(header.plan)
    state = check_log(archive.entries(), note, trust, found, contents.see)
    check_witnesses(note, trust, found)
    if header.plan not in state.plans:
        raise Damage("verdict", None, f"the log has no plan {header.plan[:12]}")
    plan, archive.withheld = state.plans[header.plan], state.withheld
    _check_blobs(archive, contents, state, found)
    if header.evidence:
        check_studies(archive, [plan], found)
        _check_endings(archive, contents)
    else:
        found.notes.append(
            "It has no evidence, so its study and case ids were not checked, and the grades are the log's."
        )
    found.passed.append("blobs")
    check_review(archive, plan, header.evidence, found)
    manifest = contents.manifest(plan)
    if archive.size_of(MANIFEST) != len(manifest) or archive.read(MANIFEST, len(manifest)) != manifest:
        raise Damage("manifest", None, f"{MANIFEST} does not follow from the log")
    report = report_of(state, plan, note, archive)
    _check_report(archive, report, found)
    found.passed += ["manifest", "verdict"]
    found.plan, found.headline, found.other_plans = plan.digest, report.headline, report.other_plans
    if regrade:
        check_grades(archive, contents, plan, regrade, found)
    elif header.evidence:
        found.notes.append("The graders were not run again. --regrade does that.")


def _check_blobs(archive: Archive, contents: Contents, state: LedgerState, found: Verification) -> None:
    needed = contents.blobs(state, archive.header.evidence)
    for digest in sorted(archive.blob_names() - (needed.keys() - state.withheld.keys())):
        raise Damage("blobs", None, f"blob {digest[:12]} was redacted, or is none that this plan's entries name")
    for digest, seq in needed.items():
        if digest not in state.withheld and not archive.has_intact(digest):
            raise Damage("blobs", seq, f"cannot be checked: its {DamagedBlob(digest)}")
    note_withheld(state, needed, found)


def _check_endings(archive: Archive, contents: Contents) -> None:
    for seq, result in (each for each in contents.results.values() if each[1].evidence_blob):
        try:
            failure = msgspec.json.decode(archive.blob(result.evidence_blob or ""), type=Evidence).failure
        except WithheldBlob:
            continue
        except (ValueError, RecursionError) as error:
            raise Damage("blobs", seq, f"names a blob that cannot be read: {error}") from None
        if (failure and failure.cause) != result.cause:
            raise Damage("blobs", seq, "gives another ending than its evidence does")


def _check_report(archive: Archive, report: Report, found: Verification) -> None:
    limit = 2 * len(report_bytes(report)) + MAX_SMALL_BYTES
    try:
        given = json.loads(archive.read(REPORT, limit), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise archive.refusal(f"{REPORT} is not valid JSON ({error})") from None
    found.notes += compare_reports(given, report)
