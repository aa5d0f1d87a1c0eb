"""A contract in plain words."""

from ledgerd_plugins.trace_contracts.contract import RuleSet
from ledgerd_plugins.trace_contracts.parsing import Document, parse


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
