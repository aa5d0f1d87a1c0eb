"""Rules about the arguments of calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from ledgerd_plugins.trace_contracts.nodes import Node
from ledgerd_plugins.trace_contracts.predicates import Predicate
from ledgerd_plugins.trace_contracts.rules import Problem, Rule, absence, problem_at
from ledgerd_plugins.trace_contracts.spans import Missing
from ledgerd_plugins.trace_contracts.traces import Match, Trace
from ledgerd_plugins.trace_contracts.values import JSON_TYPES, compact_json, equal, type_name
from ledgerd_plugins.trace_contracts.verdicts import Cause

# No list has more than 18 digits' worth of items, and int() refuses very long numerals.
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_BAD_ESCAPE = re.compile(r"~(?![01])")


class Occurrence(StrEnum):
    ALL = "all"
    ANY = "any"
    FIRST = "first"
    LAST = "last"


class Operator(StrEnum):
    EXISTS = "exists"
    EQUALS = "equals"
    ONE_OF = "oneOf"
    TYPE = "type"


_CHOSEN = {
    Occurrence.ALL: "all of them",
    Occurrence.ANY: "any one of them",
    Occurrence.FIRST: "the first to start",
    Occurrence.LAST: "the last to start",
}


@dataclass(frozen=True)
class Pointer:
    text: str
    steps: tuple[str, ...]

    def resolve(self, value: object) -> object:
        for step in self.steps:
            if isinstance(value, Mapping) and step in value:
                value = value[step]
            elif isinstance(value, list | tuple) and _INDEX.fullmatch(step) and int(step) < len(value):
                value = value[int(step)]
            else:
                return Missing.VALUE
        return value

    def describe(self) -> str:
        return self.text or "(whole value)"


@dataclass(frozen=True)
class Check:
    operator: Operator
    operands: tuple[object, ...] = ()

    def accepts(self, value: object) -> bool:
        if self.operator is Operator.EXISTS:
            return True
        if self.operator is Operator.TYPE:
            return type_name(value) in self.operands
        return any(equal(operand, value) for operand in self.operands)

    def describe(self) -> str:
        match self.operator:
            case Operator.EXISTS:
                return "exists"
            case Operator.EQUALS:
                return f"equals {compact_json(self.operands[0])}"
            case Operator.ONE_OF:
                return f"oneOf {compact_json(self.operands)}"
            case Operator.TYPE:
                return f"type {self.operands[0]}"


@dataclass(frozen=True)
class Argument(Rule):
    subject: Predicate
    pointer: Pointer
    check: Check
    occurrence: Occurrence

    def problems(self, trace: Trace) -> Iterator[Problem]:
        calls = trace.select(self.subject)
        yield from absence(self.subject, calls)
        if self.occurrence is Occurrence.ANY:
            yield from self._problems_unless_one_passes(calls)
            return
        if self.occurrence is not Occurrence.ALL and len(calls) > 1:
            if untimed := [call for call in calls if call.span.started_ms is None]:
                reason = f"without its start time, the {self.occurrence} call is unknown"
                yield from (problem_at(call, reason, Cause.MISSING_EVIDENCE) for call in untimed)
                return
            calls = _contenders(calls, last=self.occurrence is Occurrence.LAST)
        yield from filter(None, map(self._problem, calls))

    def needs_whole_trace(self, trace: Trace) -> bool:
        return self.occurrence is not Occurrence.ANY

    def describe(self) -> str:
        chosen = _CHOSEN[self.occurrence]
        return f"There are spans where {self.subject.describe()}, and in {chosen} the argument {self._expectation}."

    @cached_property
    def _expectation(self) -> str:
        return f"{self.pointer.describe()} {self.check.describe()}"

    def _problems_unless_one_passes(self, calls: Sequence[Match]) -> list[Problem]:
        problems = []
        for call in calls:
            problem = self._problem(call)
            if problem is None and call.certain:
                return []
            problems.append(problem or Problem("the call only possibly matches", Cause.POSSIBLE_ACTION, call.span.id))
        return problems

    def _problem(self, call: Match) -> Problem | None:
        if call.span.arguments is Missing.VALUE:
            return problem_at(call, "the call's arguments are unknown", Cause.MISSING_EVIDENCE)
        value = self.pointer.resolve(call.span.arguments)
        if value is Missing.VALUE:
            return problem_at(call, f"the arguments have nothing at {self.pointer.text}")
        if not self.check.accepts(value):
            return problem_at(call, f"expected {self._expectation}, but the {type_name(value)} there does not fit")
        return None


def _contenders(calls: Sequence[Match], *, last: bool) -> list[Match]:
    """The first (or last) certain call, and each possible call that would come ahead of it. Linear, unlike a sort."""
    sign = -1 if last else 1
    ranked = [((sign * (call.span.started_ms or 0), sign * index), call) for index, call in enumerate(calls)]
    leader = min((rank for rank, call in ranked if call.certain), default=None)
    return [call for rank, call in ranked if leader is None or rank <= leader]


def read_pointer(node: Node) -> Pointer:
    text = node.string()
    if text and not text.startswith("/"):
        node.refuse('a pointer is empty or starts with "/"')
    if _BAD_ESCAPE.search(text):
        node.refuse('in a pointer, write "~" as "~0" and "/" as "~1"')
    return Pointer(text, tuple(step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:]))


def read_check(operator: Operator, operand: Node) -> Check:
    match operator:
        case Operator.EXISTS:
            if operand.value is not True:
                operand.refuse("only true is allowed here")
            return Check(operator)
        case Operator.EQUALS:
            return Check(operator, (operand.literal(),))
        case Operator.ONE_OF:
            return Check(operator, tuple(item.literal() for item in operand.items()))
        case Operator.TYPE:
            return Check(operator, (operand.word(JSON_TYPES),))
