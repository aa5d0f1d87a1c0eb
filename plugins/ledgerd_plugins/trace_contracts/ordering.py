"""Rules that one kind of span, the guard, comes before another."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ledgerd_plugins.trace_contracts.predicates import Predicate
from ledgerd_plugins.trace_contracts.rules import Problem, Rule, absence, problem_at
from ledgerd_plugins.trace_contracts.spans import Span
from ledgerd_plugins.trace_contracts.traces import Match, Trace
from ledgerd_plugins.trace_contracts.verdicts import Cause


class Order(StrEnum):
    START = "start-order"
    FINISH_BEFORE_START = "finish-before-start"
    ALL_OCCURRENCES = "all-occurrences"


_DEMANDS = {
    Order.START: "some other span where {} starts strictly before it",
    Order.FINISH_BEFORE_START: "some other span where {} has ended when it starts",
    Order.ALL_OCCURRENCES: "other spans where {} exist and have all ended when it starts",
}


@dataclass(frozen=True)
class Ordering(Rule):
    """`precedes` when the subject must occur, otherwise `neverUnless`."""

    guard: Predicate
    subject: Predicate
    order: Order
    subject_required: bool

    def problems(self, trace: Trace) -> Iterator[Problem]:
        guards, subjects = trace.select(self.guard), trace.select(self.subject)
        if self.subject_required:
            yield from absence(self.guard, guards)
            yield from absence(self.subject, subjects)
        certain = [match.span for match in guards if match.certain]
        possible = [match.span for match in guards]
        # A possible guard clears nothing, but under all-occurrences it can still be late.
        worst_case = _Guards(self.order, clearing=certain, blocking=possible)
        best_case = _Guards(self.order, clearing=possible, blocking=certain)
        reason = f"it is not shown that {self._demand()}"
        for match in subjects:
            start_ms = match.span.started_ms
            if start_ms is None:
                yield problem_at(match, "the span has no start time to order it by", Cause.MISSING_EVIDENCE)
            elif not worst_case.clear(match.span, start_ms):
                fails_anyway = not best_case.clear(match.span, start_ms)
                yield problem_at(Match(match.span, match.certain and fails_anyway), reason)

    def describe(self) -> str:
        occurrence = "there must be one" if self.subject_required else "there may be none"
        return f"For each span where {self.subject.describe()} ({occurrence}), {self._demand()} ({self.order})."

    def _demand(self) -> str:
        return _DEMANDS[self.order].format(self.guard.describe())


class _Guards:
    """Keeps only the two earliest and two latest guards: one to decide, and a spare for when that is the subject."""

    def __init__(self, order: Order, clearing: Sequence[Span], blocking: Sequence[Span]) -> None:
        self._order = order
        self._earliest = heapq.nsmallest(2, clearing, key=self._time_ms)
        self._latest = heapq.nlargest(2, blocking, key=self._time_ms) if order is Order.ALL_OCCURRENCES else []

    def clear(self, subject: Span, start_ms: float) -> bool:
        earliest_ms = min(self._other_times_ms(self._earliest, subject), default=math.inf)
        if self._order is Order.START:
            return earliest_ms < start_ms
        return earliest_ms <= start_ms and all(end <= start_ms for end in self._other_times_ms(self._latest, subject))

    def _other_times_ms(self, guards: Iterable[Span], subject: Span) -> list[float]:
        return [self._time_ms(guard) for guard in guards if guard is not subject]

    def _time_ms(self, guard: Span) -> float:
        time_ms = guard.started_ms if self._order is Order.START else guard.ended_ms
        # As the latest of all, a missing time clears nothing and blocks everything.
        return math.inf if time_ms is None else time_ms
