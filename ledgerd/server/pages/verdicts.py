"""What the pages say of each plan's verdict, or of why it has none."""

import asyncio
import copy
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ledgerd.analysis.comparisons import compare
from ledgerd.analysis.findings import change, points_range
from ledgerd.analysis.latest_grades import latest_sample
from ledgerd.analysis.report import headline_of
from ledgerd.analysis.sample import Sample
from ledgerd.analysis.section_effects import section_reports
from ledgerd.core.state import PlanState
from ledgerd.server.api import as_problem
from ledgerd.text.figures import count
from ledgerd_contracts.codes import ReviewStage, Verdict
from ledgerd_contracts.reports import Comparison
from ledgerd_contracts.views import Status

PATIENCE_S = 0.5  # What takes longer shows at a later update.


@dataclass(frozen=True)
class Line:
    verdict: Verdict
    detail: str


@dataclass(frozen=True)
class Summary:
    lines: list[Line] = field(default_factory=list)
    note: str = ""  # Why there is no verdict, or what qualifies it.
    headline: str = ""


PENDING = Summary(note="being worked out")


class Verdicts:
    """Each analysis is done once for a state of its plan, only when a page shows it, and off the event loop."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[int, asyncio.Task[Summary]]] = {}
        self._turn = asyncio.Lock()

    async def of(self, plans: Iterable[tuple[PlanState, Status]]) -> dict[str, Summary]:
        found, tasks = {}, {}
        for plan, status in plans:
            if reason := _why_none(status):
                found[plan.digest] = Summary(note=reason)
                continue
            kept = self._kept.get(plan.digest)
            if kept is None or kept[0] != plan.last_seq:
                kept = self._kept[plan.digest] = plan.last_seq, asyncio.create_task(self._work_out(plan, plan.last_seq))
            tasks[plan.digest] = kept[1]
        if unfinished := [each for each in tasks.values() if not each.done()]:
            await asyncio.wait(unfinished, timeout=PATIENCE_S)
        return found | {digest: each.result() if each.done() else PENDING for digest, each in tasks.items()}

    async def _work_out(self, plan: PlanState, seq: int) -> Summary:
        """If the plan changes meanwhile, the thread may have read half of each state, so its answer is dropped."""
        async with self._turn:
            own = copy.copy(plan)
            own.forget_order()  # It is filled in when first needed, which two threads must not do at once.
            try:
                summary = await asyncio.to_thread(_summary, own) if plan.last_seq == seq else PENDING
            except Exception as error:
                summary = Summary(note=as_problem(error).message) if plan.last_seq == seq else PENDING
        return summary if plan.last_seq == seq else PENDING


def _why_none(status: Status) -> str:
    """Where that needs no analysis."""
    none = "a round gives no verdict" if status.design.exploratory else "no verdict yet"
    if status.running:
        return f"{none}: it is running"
    if not status.attempts:
        return f"{none}: it has not run"
    if status.units_waiting or not (status.finished or status.units_needing_a_person):
        return f"{none}: it is unfinished"
    if status.design.primary_question and status.review is not ReviewStage.FINAL:
        return f"{none}: it awaits labels"
    return ""


def _summary(plan: PlanState) -> Summary:
    sample, latest = Sample.frozen(plan), latest_sample(plan)
    if all(each.value is None and not each.bounds for each in sample.readings):
        return Summary(note="no verdict: no unit has an outcome")
    lines, notes = _lines(sample), []
    if missing := sum(each.value is None for each in sample.readings):
        notes.append(f"with {count(missing, 'unit')} missing")
    if latest and (later := _lines(latest)) != lines:
        notes.append(
            f"as frozen; the latest grades say {', '.join(f'{each.verdict} ({each.detail})' for each in later)}"
        )
    return Summary(lines, ", ".join(notes), headline_of(plan))


def _lines(sample: Sample) -> list[Line]:
    if sample.design.analysis.sections:
        found = Counter(each.verdict for each in section_reports(sample))
        return [Line(each, f"{found[each]} of {found.total()} sections") for each in Verdict if found[each]]
    comparisons = compare(sample)
    return [Line(each.verdict, f"{each.arm}: " * (len(comparisons) > 1) + _estimate(each)) for each in comparisons]


def _estimate(comparison: Comparison) -> str:
    if not (measure := comparison.measure):
        return f"{points_range(comparison.estimate_range)} points"
    return f"{measure}: {'no change seen' if comparison.estimate == 1 else change(measure, comparison.estimate)}"
