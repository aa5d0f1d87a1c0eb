"""The entries of a `rules` list."""

from ledgerd_plugins.trace_contracts.arguments import Argument, Check, Occurrence, Operator, read_check, read_pointer
from ledgerd_plugins.trace_contracts.nodes import Fields, Node
from ledgerd_plugins.trace_contracts.ordering import Order, Ordering
from ledgerd_plugins.trace_contracts.predicates import read_predicate
from ledgerd_plugins.trace_contracts.rules import Always, AtMost, Eventually, Never, Rule, TokensAtMost
from ledgerd_plugins.trace_contracts.runs import RUN_KEYS, read_run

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
