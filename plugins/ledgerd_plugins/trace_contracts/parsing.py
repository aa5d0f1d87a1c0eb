"""From a document to a contract, stopping at the first problem."""

from collections.abc import Mapping

from ledgerd_plugins.trace_contracts.builder import ContractBuilder
from ledgerd_plugins.trace_contracts.contract import Contract, RuleSet
from ledgerd_plugins.trace_contracts.errors import RULES_MAX, require_within_limits
from ledgerd_plugins.trace_contracts.longhand import read_rule
from ledgerd_plugins.trace_contracts.nodes import Fields, Node
from ledgerd_plugins.trace_contracts.predicates import read_predicate
from ledgerd_plugins.trace_contracts.rules import Rule
from ledgerd_plugins.trace_contracts.runs import RUN_KEYS, read_run
from ledgerd_plugins.trace_contracts.shorthand import read_llm, read_tools
from ledgerd_plugins.trace_contracts.values import compact_json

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
