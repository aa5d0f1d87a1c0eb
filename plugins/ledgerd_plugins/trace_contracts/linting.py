"""What can be said of a valid document without a trace: contradictions, likely mistakes, and its meaning in words."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum

import msgspec

from ledgerd_plugins.trace_contracts.errors import path_of
from ledgerd_plugins.trace_contracts.parsing import Contract, Document, RuleSet, parse, read_contract
from ledgerd_plugins.trace_contracts.shorthand import ToolsSection

Steps = tuple[str | int, ...]


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Finding(msgspec.Struct, frozen=True):
    level: Level
    code: str
    path: str
    message: str


def lint(document: Document) -> list[Finding]:
    """Raises ContractError for an invalid document, except that a repeated alternative id is a finding."""
    contract = read_contract(document, allow_repeated_ids=True)
    findings = [finding for rule_set in contract.rule_sets for finding in _rule_set_findings(rule_set)]
    return [*findings, *_alternatives_findings(contract)]


def _error(code: str, steps: Steps, message: str) -> Finding:
    return Finding(Level.ERROR, code, path_of(steps), message)


def _warning(code: str, steps: Steps, message: str) -> Finding:
    return Finding(Level.WARNING, code, path_of(steps), message)


def _rule_set_findings(rule_set: RuleSet) -> Iterator[Finding]:
    tools, run, llm, at = rule_set.tools, rule_set.run, rule_set.llm, rule_set.steps
    if tools:
        yield from _needed_findings(tools, (*at, "tools"))
        yield from _restriction_findings(tools, (*at, "tools"))
        yield from _call_findings(tools, (*at, "tools"))
    if run and run.require_completed and "running" in (run.allowed_statuses or ()):
        message = "running is allowed, but requireCompleted rules it out"
        yield _error("run.running-and-completed", (*at, "run", "allowedStatuses"), message)
    if llm and llm.calls_max == 0 and (llm.tokens_max is not None or llm.allowed_models):
        yield _warning("llm.no-calls", (*at, "llm", "maxCalls"), "with no model calls, the other llm keys do nothing")


def _needed_findings(tools: ToolsSection, at: Steps) -> Iterator[Finding]:
    for key, needed in (("required", tools.required), ("requiredOrder", tools.ordered)):
        for index, tool in enumerate(needed):
            place = (*at, key, index)
            if tool in tools.forbidden:
                yield _error("tools.required-and-forbidden", place, f"{tool} must be called, but is forbidden")
            if tools.allowed and tool not in tools.allowed:
                yield _error("tools.required-not-allowed", place, f"{tool} must be called, but is not in allowed")
            if tools.caps.get(tool) == 0:
                yield _error("tools.required-capped-at-zero", place, f"{tool} must be called, but its cap is 0")
    distinct = len({*tools.required, *tools.ordered})
    if tools.calls_max is not None and distinct > tools.calls_max:
        code = "tools.max-below-required" if tools.calls_max else "tools.required-but-no-calls"
        yield _error(code, (*at, "maxCalls"), f"maxCalls is {tools.calls_max}, but the needed tools take {distinct}")


def _restriction_findings(tools: ToolsSection, at: Steps) -> Iterator[Finding]:
    for index, tool in enumerate(tools.forbidden):
        if tools.allowed and tool in tools.allowed:
            yield _error("tools.allowed-and-forbidden", (*at, "forbidden", index), f"{tool} is allowed and forbidden")
        if tool in tools.caps:
            message = f"{tool} is forbidden, so its cap does nothing"
            yield _warning("tools.cap-on-forbidden", (*at, "maxCallsPerTool", tool), message)
    for tool in tools.caps:
        if tools.allowed and tool not in tools.allowed:
            message = f"{tool} is not in allowed, so its cap does nothing"
            yield _warning("tools.cap-on-disallowed", (*at, "maxCallsPerTool", tool), message)


def _call_findings(tools: ToolsSection, at: Steps) -> Iterator[Finding]:
    for index, (tool, _) in enumerate(tools.arguments):
        place = (*at, "arguments", index)
        if tool in tools.forbidden:
            yield _error("tools.argument-on-forbidden", place, f"this check needs a call of {tool}, which is forbidden")
        if tool not in tools.required and tool not in tools.ordered:
            message = f"this check fails unless {tool} is called; list it in required if you mean that"
            yield _warning("tools.argument-without-required", place, message)
    if len(tools.ordered) > 1 and tools.order is None:
        message = "without orderMode only start times are compared, so the calls may overlap"
        yield _warning("tools.order-default-mode", (*at, "requiredOrder"), message)


def _alternatives_findings(contract: Contract) -> Iterator[Finding]:
    at = ("alternatives", "anyOf")
    if len(contract.alternatives) == 1:
        yield _warning("alternatives.single", at, "a lone alternative must pass, so its rules could be base rules")
    uses = Counter(str(alternative.id) for alternative in contract.alternatives)
    if repeated := [alternative_id for alternative_id, count in uses.items() if count > 1]:
        yield _error("alternatives.duplicate-id", at, f"more than one alternative has the id {', '.join(repeated)}")


def explain(document: Document) -> str:
    """The name, description and scope, then one line for each rule. Raises ContractError."""
    contract = parse(document)
    lines = [f"Contract: {contract.name}"]
    if contract.description:
        lines.append(contract.description)
    if contract.scope:
        lines.append(f"Scope: the one span where {contract.scope.describe()}, and its descendants.")
    else:
        lines.append("Scope: the whole trace.")
    if contract.base.rules:
        lines += ["All of these must hold:", *_rule_lines(contract.base, "  ")]
    if contract.alternatives:
        lines.append("At least one of these alternatives must hold in full:")
    for alternative in contract.alternatives:
        lines += [f"  {alternative.id}:", *_rule_lines(alternative, "    ")]
    return "\n".join(lines)


def _rule_lines(rule_set: RuleSet, indent: str) -> list[str]:
    return [indent + " ".join(f"{label}: {rule.describe()}".splitlines()) for label, rule in rule_set.labelled()]
