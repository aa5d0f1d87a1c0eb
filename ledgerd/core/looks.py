"""Early stopping. A look fixes the outcomes of a prefix of the frozen order, never of whatever arrived first."""

from collections.abc import Sequence

from ledgerd.core.decision import Decision
from ledgerd.core.state import LedgerState, PlanState
from ledgerd_contracts import entries
from ledgerd_contracts.codes import Call, Reason, Stopping
from ledgerd_contracts.plans import Design

LOOKS = 5


def blocks_at(look: int, blocks: int, stopping: Stopping) -> int:
    """Looks count from 1. A block here is the analysis's: a pair, or in general scope a whole case."""
    return -(-look * blocks // LOOKS) if stopping is Stopping.FIVE_LOOKS else look


def units_at(look: int, design: Design) -> int:
    return blocks_at(look, design.analysis_blocks, design.analysis.stopping) * design.units // design.analysis_blocks


def is_due(plan: PlanState) -> bool:
    if plan.design.analysis.stopping is Stopping.FIXED or plan.concluded:
        return False
    # From the end, where the units that are still running are.
    return all(map(plan.is_resolved, reversed(range(len(plan.looked_at), units_at(len(plan.looks) + 1, plan.design)))))


def look(state: LedgerState, at_ms: int, plan: PlanState, calls: Sequence[Call]) -> Decision:
    """The calls follow from the frozen analysis, which an auditor works out again."""
    if not is_due(plan) or len(calls) != len(plan.design.arms) - 1:
        return Reason.INVALID_TRANSITION
    return [entries.Looked(plan.digest, units_at(len(plan.looks) + 1, plan.design), tuple(calls))]
