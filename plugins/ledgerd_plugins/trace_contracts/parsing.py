"""From a document to a contract, stopping at the first problem."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ledgerd_plugins.trace_contracts.arguments import Argument, Check, Occurrence, Operator, read_check, read_pointer
from ledgerd_plugins.trace_contracts.builder import ContractBuilder
from ledgerd_plugins.trace_contracts.errors import RULES_MAX, require_within_limits
from ledgerd_plugins.trace_contracts.nodes import Fields, Node
from ledgerd_plugins.trace_contracts.predicates import Predicate, read_predicate
from ledgerd_plugins.trace_contracts.rules import (
    RUN_KEYS,
    Always,
    AtMost,
    Eventually,
    Never,
    Order,
    Ordering,
    Rule,
    Run,
    TokensAtMost,
    read_run,
)
from ledgerd_plugins.trace_contracts.shorthand import LlmSection, ToolsSection, read_llm, read_tools
from ledgerd_plugins.trace_contracts.values import compact_json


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


Document = Mapping[str, object] | ContractBuilder | Contract

_RULE_SET_KEYS = ("run", "tools", "llm", "rules")


def parse(document: Document) -> Contract:
    """Check a document once for any number of uses. Raises ContractError."""
    return read_contract(document, allow_repeated_ids=False)


def read_contract(document: Document, *, allow_repeated_ids: bool) -> Contract:
    if isinstance(document, Contract):
        return document
    root = Node(document.document() if isinstance(document, ContractBuilder) else document)
    require_within_limits(root.value)
    fields = root.fields(["name"], ["description", "scope", "alternatives", *_RULE_SET_KEYS])
    contract = Contract(
        name=fields["name"].text(),
        description=fields.read("description", Node.text),
        scope=fields.read("scope", lambda scope: read_predicate(scope.fields(["root"])["root"])),
        base=_read_rule_set(None, root, fields),
        alternatives=fields.read("alternatives", lambda node: _read_alternatives(node, allow_repeated_ids)) or (),
    )
    rule_count = sum(len(rule_set.rules) for rule_set in contract.rule_sets)
    if rule_count == 0:
        root.refuse("the contract checks nothing; give it run, tools, llm, rules or alternatives")
    if rule_count > RULES_MAX:
        root.refuse(f"a contract has at most {RULES_MAX:,} rules, and this one has {rule_count:,}")
    return contract


def _read_alternatives(node: Node, allow_repeated_ids: bool) -> tuple[RuleSet, ...]:
    alternatives, ids = [], set()
    for entry in node.fields(["anyOf"])["anyOf"].items():
        fields = entry.fields(["id"], _RULE_SET_KEYS)
        alternative_id = fields["id"].text()
        if alternative_id in ids and not allow_repeated_ids:
            fields["id"].refuse(f"another alternative has the id {compact_json(alternative_id)}")
        ids.add(alternative_id)
        alternative = _read_rule_set(alternative_id, entry, fields)
        if not alternative.rules:
            entry.refuse("the alternative checks nothing; give it run, tools, llm or rules")
        alternatives.append(alternative)
    return tuple(alternatives)


def _read_rule_set(alternative_id: str | None, node: Node, fields: Fields) -> RuleSet:
    rules: dict[str, Rule] = {}

    def add(rule: Rule, source: Node) -> None:
        if rule.label in rules:
            source.refuse(f"another rule has the label {compact_json(rule.label)}")
        rules[rule.label] = rule

    run = fields.read("run", lambda section: read_run("run", section, section.fields(optional=RUN_KEYS)))
    if run:
        add(run, fields["run"])
    tools, llm = fields.read("tools", read_tools), fields.read("llm", read_llm)
    for key, section in (("tools", tools), ("llm", llm)):
        for rule in section.rules() if section else ():
            add(rule, fields[key])
    for entry in fields.read("rules", Node.items) or []:
        add(read_rule(entry), entry.entries()["label"])
    return RuleSet(alternative_id, node.steps, tuple(rules.values()), run, tools, llm)


# Each word's required keys, then its optional ones.
_RULE_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "always": (("label", "p"), ()),
    "never": (("label", "p"), ()),
    "eventually": (("label", "p"), ()),
    "precedes": (("label", "a", "b"), ("order",)),
    "neverUnless": (("label", "p", "prior"), ("order",)),
    "atMost": (("label", "p", "max"), ()),
    "tokensAtMost": (("label", "p", "max"), ()),
    "run": (("label",), RUN_KEYS),
    "argument": (("label", "p", "pointer", "check"), ("occurrence",)),
}
_CHECK_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "exists": ((), ()),
    "equals": (("value",), ()),
    "oneOf": (("values",), ()),
    "type": (("type",), ()),
}


def read_rule(node: Node) -> Rule:
    fields = node.variant("kind", _RULE_KEYS)
    kind, label = fields["kind"].string(), fields["label"].string()
    if not label:
        fields["label"].refuse("must not be empty")
    if kind == "run":
        return read_run(label, node, fields)
    if kind == "precedes":
        guard, subject = read_predicate(fields["a"]), read_predicate(fields["b"])
        return Ordering(label, guard, subject, _read_order(fields), subject_required=True)
    subject = read_predicate(fields["p"])
    match kind:
        case "always":
            return Always(label, subject)
        case "never":
            return Never(label, subject)
        case "eventually":
            return Eventually(label, subject)
        case "neverUnless":
            return Ordering(
                label, read_predicate(fields["prior"]), subject, _read_order(fields), subject_required=False
            )
        case "atMost":
            return AtMost(label, subject, fields["max"].count())
        case "tokensAtMost":
            return TokensAtMost(label, subject, fields["max"].count())
        case _:
            pointer, check = read_pointer(fields["pointer"]), _read_check(fields["check"])
            return Argument(label, subject, pointer, check, fields.word("occurrence", list(Occurrence), Occurrence.ALL))


def _read_order(fields: Fields) -> Order:
    return fields.word("order", list(Order), Order.START)


def _read_check(node: Node) -> Check:
    fields = node.variant("op", _CHECK_KEYS)
    operator = Operator(fields.pop("op").string())
    return read_check(operator, *fields.values()) if fields else Check(operator)
