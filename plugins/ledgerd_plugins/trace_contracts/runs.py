"""The rule about the run as a whole: whether it ended, how, and after how long."""

from collections.abc import Iterator
from dataclasses import dataclass

from ledgerd_plugins.trace_contracts.nodes import Fields, Node
from ledgerd_plugins.trace_contracts.rules import Problem, Rule
from ledgerd_plugins.trace_contracts.spans import Span, is_error_status
from ledgerd_plugins.trace_contracts.traces import Trace
from ledgerd_plugins.trace_contracts.values import compact_json
from ledgerd_plugins.trace_contracts.verdicts import Cause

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
