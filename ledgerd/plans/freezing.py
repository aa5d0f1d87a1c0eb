"""Stores a trial as a plan, and gets it back."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from ledgerd.config import Config
from ledgerd.core import governance
from ledgerd.core.state import PlanState
from ledgerd.core.versions import ANALYSES, UnknownVersion
from ledgerd.errors import BadInput
from ledgerd.log.blobs import BlobSource, DamagedBlob, WithheldBlob
from ledgerd.log.ledger import Ledger
from ledgerd.plans.differences import version_changes
from ledgerd.plans.trial import Trial, resolve
from ledgerd.registry import Registry
from ledgerd.repositories.cache import Repositories, open_stored
from ledgerd.repositories.packs import Repository
from ledgerd.scripted.script import Script
from ledgerd.study.draft import Draft, Settings, Treatment, digest_of, frozen_bytes
from ledgerd_contracts import Case
from ledgerd_contracts.entries import Frozen, GitState


class Drift(Exception):
    """What would run now is not what was frozen."""


class Swapped(DamagedBlob):
    """Whoever holds the ledger's key can name other blobs in a plan, but cannot change the digest that was signed."""

    def __init__(self, part: str) -> None:
        Exception.__init__(self, f"stored study differs from its plan's digest, in {part}")


def freeze(
    ledger: Ledger,
    trial: Trial,
    git: GitState | None,
    submitter: str | None,
    repositories: Sequence[Repository] = (),
    pack_blobs: Sequence[str] = (),
) -> PlanState:
    digest = trial.design.digest
    if digest not in ledger.state.plans:
        frozen = Frozen(
            plan=digest,
            design=trial.design,
            settings_blob=ledger.put(frozen_bytes(trial.draft.settings)),
            cases_blob=ledger.put(frozen_bytes(trial.draft.cases)),
            ids_blob=ledger.put(frozen_bytes([case.id for case in trial.draft.cases])),
            arm_blobs=tuple(ledger.put(frozen_bytes(each)) for each in trial.draft.treatments),
            script_blob=None if trial.script is None else ledger.put(frozen_bytes(trial.script)),
            git=git,
            file_blobs=tuple(ledger.put(data) for _, data in sorted(trial.draft.contents.items())),
            submitter=submitter,
            repositories_blob=ledger.put(frozen_bytes(repositories)) if repositories else None,
            pack_blobs=tuple(pack_blobs),
        )
        ledger.record(governance.freeze, frozen)
    return ledger.state.plans[digest]


def stored_ids(reader: BlobSource, frozen: Frozen) -> list[str]:
    try:
        return msgspec.json.decode(reader.blob(frozen.ids_blob), type=list[str])
    except WithheldBlob:
        return [f"withheld-{number + 1}" for number in range(frozen.design.cases)]


def stored_draft(reader: BlobSource, frozen: Frozen) -> Draft:
    """Without the contents of its files. Raises DamagedBlob unless it is the study that the plan's digest covers."""
    settings, cases, *arms = (
        msgspec.Raw(reader.blob(each)) for each in (frozen.settings_blob, frozen.cases_blob, *frozen.arm_blobs)
    )
    # The very bytes, so that no other text can decode to the same study.
    if digest_of({"settings": settings, "cases": cases, "treatments": arms}) != frozen.design.content:
        raise Swapped("its settings, cases or arms")
    draft = Draft(
        msgspec.json.decode(settings, type=Settings),
        msgspec.json.decode(cases, type=list[Case]),
        [msgspec.json.decode(each, type=Treatment) for each in arms],
    )
    with suppress(WithheldBlob):
        if reader.blob(frozen.ids_blob) != frozen_bytes([case.id for case in draft.cases]):
            raise Swapped("the ids of its cases")
    return draft


def stored_script(reader: BlobSource, frozen: Frozen) -> Script | None:
    data = reader.blob(frozen.script_blob) if frozen.script_blob else None
    if frozen.design.rehearsal != (None if data is None else sha256(data).hexdigest()):
        raise Swapped("its rehearsal's script")
    return None if data is None else msgspec.json.decode(data, type=Script)


def stored_contents(reader: BlobSource, blobs: tuple[str, ...]) -> dict[str, bytes]:
    return {sha256(data).hexdigest(): data for data in map(reader.blob, blobs)}


def stored_study(reader: BlobSource, frozen: Frozen) -> Draft:
    """With the contents of its files."""
    return msgspec.structs.replace(stored_draft(reader, frozen), contents=stored_contents(reader, frozen.file_blobs))


def stored_checkouts(reader: BlobSource, frozen: Frozen, draft: Draft, cache: Path) -> Repositories:
    """Unpacks its repositories, which git holds to the cases' commits. Raises DamagedBlob or OSError."""
    try:
        repositories = open_stored(reader, frozen, cache)
    except (ValueError, RecursionError):
        raise Swapped("the list of its repositories") from None
    if repositories.keys() != {case.checkout.commit for case in draft.cases if case.checkout}:
        raise Swapped("the commits of its repositories")
    return repositories


def stored_trial(reader: BlobSource, frozen: Frozen, config: Config, registry: Registry) -> Trial:
    """Raises Drift unless the stored study, with today's plugins, gives the very same plan."""
    try:
        ANALYSES.require(frozen.design.analysis.version)
        script, draft = stored_script(reader, frozen), stored_study(reader, frozen)
        trial = resolve(draft, script, config, registry, frozen.design)
    except UnknownVersion as error:
        raise Drift(f"{error}. Upgrade ledgerd") from None
    except (DamagedBlob, BadInput) as error:
        raise Drift(str(error)) from None
    if trial.design != frozen.design:
        raise Drift("; ".join(version_changes(frozen.design, trial.design)) or "its settings now mean otherwise")
    return trial
