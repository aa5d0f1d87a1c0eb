"""A parsed contract, which can judge any number of traces."""

from collections.abc import Iterator
from dataclasses import dataclass

from ledgerd_plugins.trace_contracts.predicates import Predicate
from ledgerd_plugins.trace_contracts.rules import Rule
from ledgerd_plugins.trace_contracts.runs import Run
from ledgerd_plugins.trace_contracts.shorthand import LlmSection, ToolsSection


@dataclass(frozen=True)
class RuleSet:
    """The base, which has no id, or one alternative. `rules` is complete; the sections are kept for lint."""

    id: str | None
    steps: tuple[str | int, ...]
    rules: tuple[Rule, ...]
    run: Run | None
    tools: ToolsSection | None
    llm: LlmSection | None

    def labelled(self) -> Iterator[tuple[str, Rule]]:
        prefix = "" if self.id is None else f"{self.id}/"
        return ((prefix + rule.label, rule) for rule in self.rules)


@dataclass(frozen=True)
class Contract:
    name: str
    description: str | None
    scope: Predicate | None
    base: RuleSet
    alternatives: tuple[RuleSet, ...]

    @property
    def rule_sets(self) -> tuple[RuleSet, ...]:
        return (self.base, *self.alternatives)

    def labelled(self) -> Iterator[tuple[str, Rule]]:
        for rule_set in self.rule_sets:
            yield from rule_set.labelled()
