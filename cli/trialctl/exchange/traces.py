"""What both trace formats say about an attempt."""

from dataclasses import dataclass
from typing import Any

import msgspec

from ledgerd_contracts import Evidence, Span
from ledgerd_contracts.codes import Ending
from ledgerd_contracts.plans import ArmDesign
from ledgerd_contracts.prices import Usage
from ledgerd_contracts.views import AttemptView, RequestView, Status, UnitRecord

LATEST_MS = 2**63 // 10**6  # OTLP counts nanoseconds in 64 bits.

Json = dict[str, Any]


@dataclass(frozen=True)
class Trace:
    status: Status
    unit: UnitRecord
    attempt: AttemptView
    evidence: Evidence

    @property
    def name(self) -> str:
        return f"{self.status.plan}-{self.attempt.attempt}"

    @property
    def arm(self) -> ArmDesign:
        return self.status.design.arm_of(self.unit.detail.summary.number)

    @property
    def model(self) -> str | None:
        return next(iter(self.arm.models), None)

    @property
    def root(self) -> Span:
        return self.evidence.spans[0]

    @property
    def requests(self) -> list[RequestView]:
        """The agent's own. What a judge uses is no part of its trace."""
        own = [each for each in self.attempt.requests if each.request not in self.unit.judges[self.attempt.attempt]]
        return self.attempt.source_requests or own

    @property
    def usage(self) -> Usage | None:
        """None unless every request is accounted for, so that a part never passes for the whole."""
        if not self.requests or any(each.ending not in (Ending.METERED, Ending.FREE) for each in self.requests):
            return None
        counts = [msgspec.structs.astuple(each.usage or Usage(0, 0)) for each in self.requests]
        return Usage(*map(sum, zip(*counts, strict=True)))

    @property
    def cost_microusd(self) -> int | None:
        return sum(each.charged_microusd for each in self.requests) if self.usage else None

    @property
    def labels(self) -> Json:
        return present(
            study=self.status.name,
            plan=self.status.plan,
            rehearsal=self.status.rehearsal,
            unit=self.unit.detail.summary.unit,
            case=self.unit.case,
            arm=self.unit.arm,
            repetition=self.unit.repetition,
            attempt=self.attempt.attempt,
            retries=len(self.unit.detail.attempts) - 1,
            state=self.attempt.state.value,
            cause=self.attempt.cause and self.attempt.cause.value,
            passed=self.unit.detail.summary.passed,
            whole_trace=self.evidence.has_whole_trace,
            reused_from=self.attempt.source and self.attempt.source.plan,
        )

    def times_ms(self, span: Span) -> tuple[float, float]:
        """A program reports its own times, which may be missing or absurd. Then it counts as the attempt's end."""
        times = [each for each in (span.started_at, span.ended_at) if each is not None and 0 < each < LATEST_MS]
        times = times or [self.root.ended_at or 0]
        return times[0], max(times)


def trace_of(status: Status, unit: UnitRecord) -> Trace | None:
    """Of the unit's last attempt, which is the one that counts. None if that left no trace, or it is redacted."""
    attempt = unit.detail.attempts[-1] if unit.detail.attempts else None
    if attempt is None or attempt.evidence is None or not attempt.evidence.spans:
        return None
    return Trace(status, unit, attempt, attempt.evidence)


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
