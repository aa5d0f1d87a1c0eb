"""The two ways in which a plan with fixed stopping changes its size: the cap ends it, or it is extended.

Neither looks at which arm is ahead. A cap ends it at a prefix of the frozen order, by what the arms spent together.
"""

import copy
import dataclasses

import msgspec

from ledgerd.core.outcomes import reading_of
from ledgerd.core.section_design import MOST_SECTIONS, rows_for
from ledgerd.core.state import PlanState, RunState
from ledgerd_contracts.codes import Cause, Reason, State, Stopping
from ledgerd_contracts.plans import Design

MAX_EXTENSIONS = 1


def is_well_formed(design: Design) -> bool:
    analysis = design.analysis
    if design.exploratory and (analysis.extensions or design.review or not analysis.least_blocks):
        return False
    if analysis.sections and not _has_its_rows(design):
        return False
    if analysis.version == 1 or design.rules == 1 or analysis.stopping is not Stopping.FIXED:
        return not (analysis.extensions or analysis.least_blocks or analysis.measure)
    return analysis.extensions <= (0 if design.review else MAX_EXTENSIONS)  # A review has only one packet.


def _has_its_rows(design: Design) -> bool:
    """An ablation is analysed once, by sections."""
    analysis, sections = design.analysis, len(design.analysis.sections)
    is_plain = analysis.stopping is Stopping.FIXED and not (analysis.extensions or analysis.measure or design.review)
    return is_plain and 2 <= sections <= MOST_SECTIONS and len(design.arms) == rows_for(sections)


def _step(plan: PlanState) -> int:
    """Units in a block of the analysis: a pair, or in general scope all the repetitions that a case runs in a row."""
    return plan.frozen.design.pairs_per_block * len(plan.design.arms)


def _least_units(plan: PlanState) -> int:
    """Up to here no new verdict is possible, so that stopping is no look."""
    before = plan.unextended.counted_units if plan.unextended else 0
    return before + (plan.design.analysis.least_blocks or 0) * _step(plan)


def note_cap(plan: PlanState, cap_microusd: int) -> None:
    """Before a new authorization replaces the old. Whoever has seen results could choose where the cap ends them."""
    earlier = plan.authorization
    has_ended = plan.concluded or plan.blocks_begun == plan.design.blocks
    if earlier is None or has_ended or not plan.design.analysis.least_blocks or plan.design.exploratory:
        return
    if cap_microusd != earlier.max_microusd and sum(map(plan.is_resolved, plan.latest)) >= _least_units(plan):
        plan.late_caps_microusd = [*(plan.late_caps_microusd or [earlier.max_microusd]), cap_microusd]


def was_cap_lowered(plan: PlanState) -> bool:
    return bool(plan.late_caps_microusd) and plan.late_caps_microusd[-1] < max(plan.late_caps_microusd)


def _is_unpaid(plan: PlanState, run: RunState, unit: int) -> bool:
    """One that met another fault, or that an earlier run left cut short for good, is missing and stays in."""
    attempts = plan.attempts_of(unit)
    if any(each.cause is not Cause.CAP_REACHED for each in attempts):
        return False
    return plan.is_waiting(unit) or attempts[-1].number >= run.first_attempt


def after_run(plan: PlanState, run: RunState) -> None:
    if run.stop is not Reason.SPENDING_CAP or not plan.design.analysis.least_blocks or plan.concluded:
        return
    if plan.authorization is None or plan.open_attempts or plan.ungraded() or was_cap_lowered(plan):
        return
    before = plan.unextended.counted_units if plan.unextended else 0
    unpaid = next((unit for unit in range(before, plan.design.units) if _is_unpaid(plan, run, unit)), None)
    if unpaid is not None:
        units = unpaid - unpaid % _step(plan)
        # A round has no verdict to protect, so more money may always go on with it.
        plan.concluded = units >= _least_units(plan) and not plan.design.exploratory
        plan.afforded_units = units if plan.concluded else before or units
        plan.left_at_cap_microusd = plan.authorization.max_microusd - plan.committed_microusd


def unfit_for_extension(plan: PlanState) -> Reason | None:
    """That its verdict is INCONCLUSIVE follows from the analysis, which the daemon and an auditor each work out."""
    if not plan.design.analysis.extensions:
        return Reason.NO_EXTENSION
    if plan.unextended:
        return Reason.ALREADY_EXTENDED
    if plan.run:
        return Reason.RUN_IN_PROGRESS
    return Reason.UNITS_WAITING if plan.has_work() else None


def extend(plan: PlanState) -> None:
    readings = [reading_of(plan, unit) for unit in range(plan.counted_units)]
    latest = {unit: copy.copy(each) for unit, each in plan.latest.items()}  # A worker's late result changes one.
    plan.unextended = dataclasses.replace(plan, latest=latest, looked_at=readings)
    plan.unit_counts[State.PENDING] += plan.design.units
    plan.design = msgspec.structs.replace(plan.design, repetitions=2 * plan.design.repetitions)
    plan.concluded, plan.afforded_units, plan.last_stop, plan.late_caps_microusd = False, 0, None, []
    plan.forget_order()
