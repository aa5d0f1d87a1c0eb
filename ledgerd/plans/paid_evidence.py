"""Whether a changed study would pay again for evidence that an earlier plan has."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from ledgerd.core.state import PlanState
from ledgerd.log.blobs import BlobSource, DamagedBlob
from ledgerd.plans.amendments import amended_content, changes_beyond_grading
from ledgerd.plans.stored import stored_draft
from ledgerd.plans.trial import Trial
from ledgerd.registry import Registry
from ledgerd.text.figures import count, short
from ledgerd_contracts.codes import Mode, State
from ledgerd_contracts.plans import Design


@dataclass(frozen=True)
class Repeat:
    """A plan whose agents did just what the new one's would do."""

    plan: str
    warning: str
    is_regradable: bool = False
    is_applied: bool = False


def repeat_of(reader: BlobSource, trial: Trial, others: Iterable[PlanState], registry: Registry) -> Repeat | None:
    """One that can be regraded if there is one, and otherwise the first of `others`."""
    found: list[Repeat] = []
    for plan in others if _is_paid(trial.design) else ():
        if _is_paid(plan.design) and plan.unit_counts[State.SUCCEEDED] and _may_match(plan.design, trial.design):
            with suppress(DamagedBlob):  # What is redacted cannot be regraded.
                found += filter(None, [_compared(reader, trial, plan, registry)])
    return min(found, key=lambda each: (not each.is_applied, not each.is_regradable), default=None)


def _is_paid(design: Design) -> bool:
    return not design.free and design.mode is not Mode.STUB


def _may_match(old: Design, new: Design) -> bool:
    """Spares reading the stored study."""
    return old.content != new.content and (old.round, old.cases) == (new.round, new.cases)


def _compared(reader: BlobSource, trial: Trial, plan: PlanState, registry: Registry) -> Repeat | None:
    frozen, draft, name = stored_draft(reader, plan.frozen), trial.draft, short(plan.digest)
    with_old_analysis = replace(draft, settings=replace(draft.settings, analysis=frozen.settings.analysis))
    if changes_beyond_grading(reader, plan, frozen, with_old_analysis, trial.graders, registry):
        return None
    pays = f"As a new plan, this pays for all {count(trial.design.units, 'unit')} again."
    if draft.settings.analysis != frozen.settings.analysis:
        what = "[analysis] has" if with_old_analysis.digest == frozen.digest else "[analysis] and the grading have"
        why = "An analysis is frozen before its results are seen, so the new one cannot be applied to them."
        return Repeat(plan.digest, f"Only {what} changed since plan {name}, which has run. {pays} {why}")
    is_applied = amended_content(reader, plan) == draft.digest
    has = "has been regraded with it already" if is_applied else "has stored evidence that `regrade` can grade again"
    return Repeat(plan.digest, f"Only the grading has changed since plan {name}, which {has}. {pays}", True, is_applied)
