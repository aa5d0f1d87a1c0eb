"""Stores a trial as a plan, and gets it back."""

from collections.abc import Sequence
from hashlib import sha256

import msgspec

from ledgerd.config import Config
from ledgerd.core import governance
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput
from ledgerd.log.blobs import BlobSource, DamagedBlob, WithheldBlob
from ledgerd.log.ledger import Ledger
from ledgerd.plans.differences import version_changes
from ledgerd.plans.trial import Trial, resolve
from ledgerd.registry import Registry
from ledgerd.repositories.packs import Repository
from ledgerd.scripted.script import Script
from ledgerd.study.draft import Draft, Settings, Treatment, frozen_bytes
from ledgerd_contracts import Case
from ledgerd_contracts.entries import Frozen, GitState


class Drift(Exception):
    """What would run now is not what was frozen."""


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


def stored_cases(reader: BlobSource, frozen: Frozen) -> list[Case]:
    return msgspec.json.decode(reader.blob(frozen.cases_blob), type=list[Case])


def stored_draft(reader: BlobSource, frozen: Frozen) -> Draft:
    """Without the contents of its files."""
    return Draft(
        msgspec.json.decode(reader.blob(frozen.settings_blob), type=Settings),
        stored_cases(reader, frozen),
        [msgspec.json.decode(reader.blob(digest), type=Treatment) for digest in frozen.arm_blobs],
    )


def stored_script(reader: BlobSource, frozen: Frozen) -> Script | None:
    return msgspec.json.decode(reader.blob(frozen.script_blob), type=Script) if frozen.script_blob else None


def stored_contents(reader: BlobSource, blobs: tuple[str, ...]) -> dict[str, bytes]:
    return {sha256(data).hexdigest(): data for data in map(reader.blob, blobs)}


def thaw(reader: BlobSource, frozen: Frozen, config: Config, registry: Registry) -> Trial:
    """Raises Drift unless the stored study, with today's plugins, gives the very same plan."""
    try:
        script, draft = stored_script(reader, frozen), stored_draft(reader, frozen)
        draft.contents.update(stored_contents(reader, frozen.file_blobs))
        trial = resolve(draft, script, config, registry, frozen.design.graders)
    except (DamagedBlob, BadInput) as error:
        raise Drift(str(error)) from None
    if trial.design != frozen.design:
        raise Drift("; ".join(version_changes(frozen.design, trial.design)) or "its settings now mean otherwise")
    return trial
