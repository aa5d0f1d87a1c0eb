"""The spans that a contract's rules see, and the one among them that stands for the run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ledgerd_plugins.trace_contracts.errors import TraceError
from ledgerd_plugins.trace_contracts.predicates import Answer, Predicate
from ledgerd_plugins.trace_contracts.spans import RawSpan, Span
from ledgerd_plugins.trace_contracts.values import type_name


class Match(NamedTuple):
    span: Span
    certain: bool


@dataclass(frozen=True)
class Trace:
    spans: Sequence[Span]
    complete: bool
    run_record: Span | None
    scope_root: Span | None = None

    def select(self, predicate: Predicate) -> list[Match]:
        """The spans that match or may match. Asks about all, so list order cannot hide a predicate that raises."""
        answers = ((span, predicate.answer(span)) for span in self.spans)
        return [Match(span, answer is Answer.YES) for span, answer in answers if answer is not Answer.NO]

    @cached_property
    def roots(self) -> list[Span]:
        ids = {span.id for span in self.spans}
        return [span for span in self.spans if span.parent_id is None or span.parent_id not in ids]

    def under(self, root: Span) -> "Trace":
        children: dict[str | None, list[Span]] = defaultdict(list)
        for span in self.spans:
            if span.parent_id is not None:
                children[span.parent_id].append(span)
        inside, waiting = {root}, [root]
        while waiting:
            # Popping visits each id once, even with cycles or many spans that share an id.
            found = children.pop(waiting.pop().id, [])
            inside.update(found)
            waiting += found
        return replace(self, spans=[span for span in self.spans if span in inside], scope_root=root)


def read_trace(spans: Iterable[RawSpan], run: RawSpan | None, complete: bool) -> Trace:
    # An empty object or string would otherwise read as a trace in which nothing bad happened.
    if isinstance(spans, Mapping | str | bytes) or not isinstance(spans, Iterable):
        raise TraceError(f"expected a list, got {type_name(spans)}", "spans")
    return Trace(
        spans=[_read_span(raw, f"spans[{index}]") for index, raw in enumerate(spans)],
        complete=complete,
        run_record=None if run is None else _read_span(run, "run"),
    )


def _read_span(raw: object, path: str) -> Span:
    if not isinstance(raw, Mapping):
        raise TraceError(f"expected an object, got {type_name(raw)}", path)
    return Span(raw)
