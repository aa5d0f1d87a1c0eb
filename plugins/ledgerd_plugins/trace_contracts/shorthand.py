"""The `tools` and `llm` sections, and the rules they stand for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ledgerd_plugins.trace_contracts.arguments import Argument, Occurrence, Operator, read_check, read_pointer
from ledgerd_plugins.trace_contracts.nodes import Node
from ledgerd_plugins.trace_contracts.predicates import Choices, Fact, FactName, Kind, Not, Predicate, ToolByAnyName
from ledgerd_plugins.trace_contracts.rules import AtMost, Eventually, Never, Order, Ordering, Rule, TokensAtMost

_TOOLS_KEYS = (
    "required",
    "forbidden",
    "allowed",
    "maxCalls",
    "maxCallsPerTool",
    "requiredOrder",
    "orderMode",
    "arguments",
)
_LLM_KEYS = ("maxCalls", "maxTotalTokens", "allowedModels")
_TOOL, _LLM = Kind("TOOL"), Kind("LLM")


class ToolArgument(NamedTuple):
    tool: str
    rule: Argument


@dataclass(frozen=True)
class ToolsSection:
    required: tuple[str, ...]
    forbidden: tuple[str, ...]
    allowed: tuple[str, ...] | None
    calls_max: int | None
    caps: dict[str, int]
    ordered: tuple[str, ...]
    order: Order | None
    arguments: tuple[ToolArgument, ...]

    def rules(self) -> Iterator[Rule]:
        for tool in self.required:
            yield Eventually(f"tools.required[{tool}]", _call_of(tool))
        for tool in self.forbidden:
            yield Never(f"tools.forbidden[{tool}]", Predicate((_TOOL, ToolByAnyName(tool))))
        if self.allowed:
            yield Never("tools.allowed", _unlisted(_TOOL, "tool", self.allowed))
        if self.calls_max is not None:
            yield AtMost("tools.maxCalls", Predicate((_TOOL,)), self.calls_max)
        for tool, cap in self.caps.items():
            yield AtMost(f"tools.maxCallsPerTool[{tool}]", _call_of(tool), cap)
        if len(self.ordered) == 1:
            yield Eventually(f"tools.requiredOrder[{self.ordered[0]}]", _call_of(self.ordered[0]))
        for earlier, later in pairwise(self.ordered):
            label = f"tools.requiredOrder[{earlier}->{later}]"
            yield Ordering(label, _call_of(earlier), _call_of(later), self.order or Order.START, subject_required=True)
        yield from (argument.rule for argument in self.arguments)


@dataclass(frozen=True)
class LlmSection:
    calls_max: int | None
    tokens_max: int | None
    allowed_models: tuple[str, ...] | None

    def rules(self) -> Iterator[Rule]:
        if self.calls_max is not None:
            yield AtMost("llm.maxCalls", Predicate((_LLM,)), self.calls_max)
        if self.tokens_max is not None:
            yield TokensAtMost("llm.maxTotalTokens", Predicate((_LLM,)), self.tokens_max)
        if self.allowed_models:
            yield Never("llm.allowedModels", _unlisted(_LLM, "model", self.allowed_models))


def read_tools(node: Node) -> ToolsSection:
    fields = node.fields(optional=_TOOLS_KEYS)

    def read_order(mode: Node) -> Order:
        if "requiredOrder" not in fields:
            mode.refuse("has no effect without requiredOrder")
        return mode.word(list(Order))

    return ToolsSection(
        required=fields.read("required", Node.names) or (),
        forbidden=fields.read("forbidden", Node.names) or (),
        allowed=fields.read("allowed", Node.names),
        calls_max=fields.read("maxCalls", Node.count),
        caps=fields.read("maxCallsPerTool", _read_caps) or {},
        ordered=fields.read("requiredOrder", Node.names) or (),
        order=fields.read("orderMode", read_order),
        arguments=tuple(_read_argument(*entry) for entry in enumerate(fields.read("arguments", Node.items) or [])),
    )


def read_llm(node: Node) -> LlmSection:
    fields = node.fields(optional=_LLM_KEYS)
    return LlmSection(
        calls_max=fields.read("maxCalls", Node.count),
        tokens_max=fields.read("maxTotalTokens", Node.count),
        allowed_models=fields.read("allowedModels", Node.names),
    )


def _read_caps(node: Node) -> dict[str, int]:
    return {Node(tool, cap.steps).text(): cap.count() for tool, cap in node.entries().items()}


def _read_argument(index: int, node: Node) -> ToolArgument:
    fields = node.fields(["tool", "pointer"], ["occurrence", *Operator])
    tool, pointer = fields["tool"].text(), read_pointer(fields["pointer"])
    operators = [operator for operator in Operator if operator in fields]
    if len(operators) != 1:
        node.refuse(f"give exactly one of {', '.join(Operator)}")
    check = read_check(operators[0], fields[operators[0]])
    occurrence = fields.word("occurrence", list(Occurrence), Occurrence.ALL)
    label = f"tools.arguments[{index}] {tool} {pointer.describe()} {check.describe()}"
    return ToolArgument(tool, Argument(label, _call_of(tool), pointer, check, occurrence))


def _call_of(tool: str) -> Predicate:
    return Predicate((_TOOL, Fact("tool", Choices([tool]))))


def _unlisted(kind: Kind, fact: FactName, listed: tuple[str, ...]) -> Predicate:
    return Predicate((kind, Not(Predicate((Fact(fact, Choices(listed)),)))))
