"""What every rule has, and the rules that only count matches or tokens.

A rule passes when it finds no problem. Where a span only may match, each rule takes the worse case.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ledgerd_plugins.trace_contracts.predicates import Answer, Predicate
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
