"""Checks an export's whole claim, from its bytes to its verdict, with no daemon and no network."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec

from ledgerd.audit.archive import CHECKPOINT, MANIFEST, MAX_SMALL_BYTES, REPORT, Archive, opened
from ledgerd.audit.contents import Contents, report_bytes, report_of
from ledgerd.audit.findings import Trust, Verification
from ledgerd.audit.logs import check_log, check_witnesses, note_withheld
from ledgerd.audit.regrading import Regrade, check_grades
from ledgerd.audit.reviews import check_review
from ledgerd.core.state import LedgerState, PlanState
from ledgerd.log.blobs import DamagedBlob, WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.plans.freezing import stored_draft, stored_ids
from ledgerd.study.texts import without_repeats
from ledgerd_contracts import Evidence

TOLERANCE = 1e-9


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
        _check_against_blobs(archive, contents, plan)
    else:
        found.notes.append("It has no evidence, so the grades are taken as the log gives them.")
    found.passed.append("blobs")
    check_review(archive, plan, header.evidence, found)
    manifest = contents.manifest(plan)
    if archive.size_of(MANIFEST) != len(manifest) or archive.read(MANIFEST, len(manifest)) != manifest:
        raise Damage("manifest", None, f"{MANIFEST} does not follow from the log")
    report = report_of(state, plan, note, archive)
    _check_report(archive, report_bytes(report))
    found.passed += ["manifest", "verdict"]
    found.plan, found.headline, found.other_plans = plan.digest, report.headline, report.other_plans
    if regrade:
        check_grades(archive, contents, plan, regrade, found)
    elif header.evidence:
        found.notes.append("The graders were not run again. --regrade does that.")


def _check_blobs(archive: Archive, contents: Contents, state: LedgerState, found: Verification) -> None:
    needed = contents.blobs(state, archive.header.evidence)
    for digest in sorted(archive.blob_names() - needed.keys()):
        raise Damage("blobs", None, f"blob {digest[:12]} is none that this plan's entries name")
    for digest, seq in needed.items():
        if digest not in state.withheld and not archive.has_intact(digest):
            raise Damage("blobs", seq, f"cannot be checked: its {DamagedBlob(digest)}")
    note_withheld(state, needed, found)


def _check_against_blobs(archive: Archive, contents: Contents, plan: PlanState) -> None:
    """Whoever holds the ledger's key can name other blobs, but cannot change the digest that was authorized."""
    seq = contents.plan_seq
    try:
        with suppress(WithheldBlob):
            draft = stored_draft(archive, plan.frozen)
            if draft.digest != plan.design.content or stored_ids(archive, plan.frozen) != [
                each.id for each in draft.cases
            ]:
                raise Damage("blobs", seq, "names another study than the one that its plan's digest covers")
        for seq, result in contents.results.values():
            with suppress(WithheldBlob):
                failure = (
                    msgspec.json.decode(archive.blob(result.evidence_blob), type=Evidence).failure
                    if result.evidence_blob
                    else None
                )
                if result.evidence_blob and (failure and failure.cause) != result.cause:
                    raise Damage("blobs", seq, "gives another ending than its evidence does")
    except (ValueError, RecursionError) as error:
        raise Damage("blobs", seq, f"names a blob that cannot be read: {error}") from None


def _check_report(archive: Archive, recomputed: bytes) -> None:
    try:
        given = json.loads(
            archive.read(REPORT, 2 * len(recomputed) + MAX_SMALL_BYTES), object_pairs_hook=without_repeats
        )
    except (ValueError, RecursionError) as error:
        raise archive.refusal(f"{REPORT} is not valid JSON ({error})") from None
    if difference := _first_difference(given, json.loads(recomputed), ""):
        raise Damage("verdict", None, f"{REPORT} does not follow from the log: {difference}")


def _first_difference(given: object, ours: object, path: str) -> str | None:
    if isinstance(given, dict) and isinstance(ours, dict) and given.keys() == ours.keys():
        parts = ((given[key], ours[key], f"{path}/{key}") for key in ours)
        return next(filter(None, (_first_difference(*part) for part in parts)), None)
    if isinstance(given, dict) and isinstance(ours, dict):
        return f"{path}/{str(min(given.keys() ^ ours.keys()))[:160]} is in only one of them"
    if isinstance(given, list) and isinstance(ours, list) and len(given) == len(ours):
        return _first_difference(dict(enumerate(given)), dict(enumerate(ours)), path)
    if isinstance(ours, float) and isinstance(given, int | float) and not isinstance(given, bool):
        same = ours - TOLERANCE <= given <= ours + TOLERANCE
    else:
        same = type(given) is type(ours) and given == ours
    return None if same else f"{path or 'it'} is {str(given)[:160]}, and the log gives {str(ours)[:160]}"
