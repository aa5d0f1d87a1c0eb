"""The rules: those that count matches or tokens, those about order, and the one about the run as a whole.

A rule passes when it finds no problem. Where a span only may match, each rule takes the worse case.
"""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ledgerd_plugins.trace_contracts.nodes import Fields, Node
from ledgerd_plugins.trace_contracts.predicates import Answer, Predicate
from ledgerd_plugins.trace_contracts.spans import Span, is_error_status
from ledgerd_plugins.trace_contracts.traces import Match, Trace
from ledgerd_plugins.trace_contracts.values import compact_json
from ledgerd_plugins.trace_contracts.verdicts import Cause


class Problem(NamedTuple):
    """A violation before it has a label. The reason never quotes text from a span, which may hold an argument."""

    reason: str
    cause: Cause = Cause.BROKEN
    span_id: str | None = None


def problem_at(match: Match, reason: str, cause: Cause = Cause.BROKEN) -> Problem:
    if match.certain:
        return Problem(reason, cause, match.span.id)
    return Problem(f"{reason} (counting a possible action)", Cause.POSSIBLE_ACTION, match.span.id)


def absence(predicate: Predicate, matches: Sequence[Match]) -> Iterator[Problem]:
    """A problem unless something certainly matches."""
    if not matches:
        yield Problem(f"there is no span where {predicate.describe()}", Cause.MISSING_EVIDENCE)
    elif not any(match.certain for match in matches):
        yield Problem(f"there is only possibly a span where {predicate.describe()}", Cause.POSSIBLE_ACTION)


@dataclass(frozen=True)
class Rule(ABC):
    label: str

    @abstractmethod
    def problems(self, trace: Trace) -> Iterator[Problem]: ...

    @abstractmethod
    def describe(self) -> str: ...

    def needs_whole_trace(self, trace: Trace) -> bool:
        """Whether one more span could turn a pass into a failure."""
        return True

    def predicates(self) -> list[Predicate]:
        return [value for value in vars(self).values() if isinstance(value, Predicate)]


@dataclass(frozen=True)
class Always(Rule):
    subject: Predicate

    def problems(self, trace: Trace) -> Iterator[Problem]:
        reason = f"expected a span where {self.subject.describe()}"
        for span in trace.spans:
            answer = self.subject.answer(span)
            if answer is not Answer.YES:
                yield problem_at(Match(span, certain=answer is Answer.NO), reason)

    def describe(self) -> str:
        return f"In every span, {self.subject.describe()}."


@dataclass(frozen=True)
class Never(Rule):
    subject: Predicate

    def problems(self, trace: Trace) -> Iterator[Problem]:
        reason = f"there is a span where {self.subject.describe()}"
        return (problem_at(match, reason) for match in trace.select(self.subject))

    def describe(self) -> str:
        return f"There is no span where {self.subject.describe()}."


@dataclass(frozen=True)
class Eventually(Rule):
    subject: Predicate

    def problems(self, trace: Trace) -> Iterator[Problem]:
        return absence(self.subject, trace.select(self.subject))

    def needs_whole_trace(self, trace: Trace) -> bool:
        return False

    def describe(self) -> str:
        return f"There is at least one span where {self.subject.describe()}."


@dataclass(frozen=True)
class AtMost(Rule):
    subject: Predicate
    matches_max: int

    def problems(self, trace: Trace) -> Iterator[Problem]:
        matches = trace.select(self.subject)
        certain = sum(match.certain for match in matches)
        if certain > self.matches_max:
            yield Problem(f"{self._counted(certain)}, over the limit of {self.matches_max}")
        elif len(matches) > self.matches_max:
            reason = f"possibly {self._counted(len(matches))}, over the limit of {self.matches_max}"
            yield Problem(reason, Cause.POSSIBLE_ACTION)

    def describe(self) -> str:
        return f"At most {self._counted(self.matches_max)}."

    def _counted(self, count: int) -> str:
        return f"{count} {'span' if count == 1 else 'spans'} where {self.subject.describe()}"


@dataclass(frozen=True)
class TokensAtMost(Rule):
    subject: Predicate
    tokens_max: int

    def problems(self, trace: Trace) -> Iterator[Problem]:
        certain = possible = 0.0
        for match in trace.select(self.subject):
            tokens = match.span.tokens
            if tokens is None:
                yield problem_at(match, "the input or output token count is missing", Cause.MISSING_EVIDENCE)
                continue
            possible += tokens
            certain += tokens if match.certain else 0
        if certain > self.tokens_max:
            yield Problem(f"{compact_json(certain)} tokens, over the limit of {self.tokens_max}")
        elif possible > self.tokens_max:
            reason = f"possibly {compact_json(possible)} tokens, over the limit of {self.tokens_max}"
            yield Problem(reason, Cause.POSSIBLE_ACTION)

    def describe(self) -> str:
        return (
            f"Each span where {self.subject.describe()} reports its input and output tokens, "
            f"and they add up to at most {self.tokens_max}."
        )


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


RUN_KEYS = ("requireCompleted", "allowedStatuses", "maxDurationMs")
_STATUSES = ("running", "completed", "failed", "aborted")


@dataclass(frozen=True)
class Run(Rule):
    require_completed: bool
    allowed_statuses: tuple[str, ...] | None
    duration_max_ms: float | None

    def problems(self, trace: Trace) -> Iterator[Problem]:
        run = trace.scope_root or trace.run_record
        if run is None:
            if len(trace.roots) != 1:
                yield Problem(
                    f"the run is unknown: the trace has {len(trace.roots)} root spans", Cause.MISSING_EVIDENCE
                )
                return
            run = trace.roots[0]
        status = _status(run, is_record=run is trace.run_record)
        if self.require_completed and (run.ended_ms is None or status == "running"):
            yield Problem("the run has not ended", span_id=run.id)
        if self.allowed_statuses and status not in self.allowed_statuses:
            yield Problem(f"the run's status is {status}, not {' or '.join(self.allowed_statuses)}", span_id=run.id)
        if self.duration_max_ms is not None:
            if run.started_ms is None or run.ended_ms is None:
                yield Problem("the run's start or end time is missing", Cause.MISSING_EVIDENCE, run.id)
            elif (duration_ms := run.ended_ms - run.started_ms) > self.duration_max_ms:
                took, limit = compact_json(duration_ms), compact_json(self.duration_max_ms)
                yield Problem(f"the run took {took} ms, over the limit of {limit} ms", span_id=run.id)

    def needs_whole_trace(self, trace: Trace) -> bool:
        # The only root of a partial trace may be an orphan, or one of several.
        return trace.scope_root is None and trace.run_record is None

    def describe(self) -> str:
        demands = []
        if self.require_completed:
            demands.append("has ended (failed and aborted count as ended)")
        if self.allowed_statuses:
            demands.append(f"has the status {' or '.join(self.allowed_statuses)}")
        if self.duration_max_ms is not None:
            demands.append(f"takes at most {compact_json(self.duration_max_ms)} ms")
        return f"The run {' and '.join(demands)}."


def _status(run: Span, *, is_record: bool) -> str:
    declared, field = run.attributes.get("run.status"), run.raw.get("status")
    if declared in _STATUSES:
        return str(declared)
    # A caller who writes {"status": "aborted"} must not have it read as completed.
    if is_record and field in ("running", "failed", "aborted"):
        return str(field)
    if is_error_status(field):
        return "failed"
    return "running" if run.ended_ms is None else "completed"


def read_run(label: str, node: Node, fields: Fields) -> Run:
    require_completed = fields.read("requireCompleted", Node.boolean)
    statuses = fields.read("allowedStatuses", lambda listed: tuple(item.word(_STATUSES) for item in listed.items()))
    duration_max_ms = fields.read("maxDurationMs", Node.number)
    if duration_max_ms is not None and duration_max_ms <= 0:
        fields["maxDurationMs"].refuse("must be more than zero")
    if not (require_completed or statuses or duration_max_ms):
        node.refuse("this run rule checks nothing; give requireCompleted true, allowedStatuses or maxDurationMs")
    return Run(label, bool(require_completed), statuses, duration_max_ms)
