"""Actions, possible actions and incomplete traces: what is unknown never earns a pass."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerd_plugins.trace_contracts import ContractError, evaluate, parse
from tests.plugins.trace_contracts.traces import call, causes, contract, holds

WRITES, READS = {"action": "write"}, {"action": "read"}
ORDERS = ["start-order", "finish-before-start", "all-occurrences"]
CHECK = {"pointer": "", "check": {"op": "equals", "value": 1}}


def acting(start, actions=(), possible=(), args=1):
    attributes = {"ledgerd.actions": list(actions), "ledgerd.possible_actions": list(possible)}
    return call("shell", start, start, attributes=attributes, args=args, inputTokens=1, outputTokens=1)


def rules_about(p):
    yield from ({"kind": kind, "p": p} for kind in ("always", "never", "eventually"))
    yield from ({"kind": kind, "p": p, "max": 2} for kind in ("atMost", "tokensAtMost"))
    yield from ({"kind": "argument", "p": p, "occurrence": each, **CHECK} for each in ("all", "any", "first", "last"))
    for order, (a, b) in itertools.product(ORDERS, [(p, READS), (READS, p)]):
        yield {"kind": "precedes", "a": a, "b": b, "order": order}
        yield {"kind": "neverUnless", "prior": a, "p": b, "order": order}


EVERY_RULE = parse(
    {
        "name": "c",
        "rules": [{**rule, "label": str(rule)} for p in (WRITES, {"not": WRITES}) for rule in rules_about(p)],
    }
)
CALLS = st.lists(
    st.tuples(st.none() | st.integers(0, 3), st.sampled_from(["read", "write", "maybe", "search"]), st.integers(0, 1)),
    max_size=5,
)


def passed(spans, **options):
    return {label for label, status in evaluate(EVERY_RULE, spans, **options).rules.items() if status == "pass"}


def uncertain_spans(calls):
    return [
        acting(at, [], ["write"], args) if act == "maybe" else acting(at, [act], [], args) for at, act, args in calls
    ]


@given(CALLS)
def test_a_pass_holds_whatever_the_possible_actions_really_were(calls):
    options = [
        [acting(at, really, [], args) for really in ([[], ["write"]] if act == "maybe" else [[act]])]
        for at, act, args in calls
    ]
    claimed = passed(uncertain_spans(calls))
    assert all(claimed <= passed(world) for world in itertools.product(*options))


@given(CALLS, CALLS)
def test_a_pass_on_an_incomplete_trace_holds_whatever_was_dropped(kept, dropped):
    assert passed(uncertain_spans(kept), complete=False) <= passed(uncertain_spans(dropped + kept))


@pytest.mark.parametrize("matcher", ["git-push", {"oneOf": ["git-tag", "git-push"]}, {"$regex": "^git-", "flags": ""}])
def test_an_action_holds_when_any_listed_one_fits(matcher):
    assert holds({"action": matcher}, acting(1, ["shell", "git-push"]))
    assert not holds({"action": matcher}, acting(1, ["shell"]))
    assert not holds({"action": matcher}, call("git-push"))


@pytest.mark.parametrize("matcher", ["git_push", {"oneOf": ["read", "git_push"]}])
def test_an_unknown_action_is_invalid(matcher):
    with pytest.raises(ContractError, match='did you mean "git-push"'):
        parse(contract("never", p={"action": matcher}))


@pytest.mark.parametrize("p", [WRITES, {"not": WRITES}, {"not": {"not": WRITES}}])
@pytest.mark.parametrize(
    "rule", [{"kind": "never"}, {"kind": "always"}, {"kind": "eventually"}, {"kind": "atMost", "max": 0}]
)
def test_a_possible_action_fails_either_way_and_says_so(rule, p):
    assert causes(evaluate(contract(**rule, p=p), [acting(1, possible=["write"])])) == ["possible-action"]


def test_a_possible_action_is_harmless_where_it_cannot_matter():
    maybe = acting(2, possible=["write"])
    assert evaluate(contract("never", p={**WRITES, "tool": "edit"}), [maybe]).status == "pass"
    assert evaluate(contract("atMost", p=WRITES, max=1), [maybe]).status == "pass"
    assert evaluate(contract("neverUnless", p=WRITES, prior=READS), [acting(1, ["read"]), maybe]).status == "pass"
    first = contract("argument", p=WRITES, occurrence="first", **CHECK)
    assert evaluate(first, [acting(2, possible=["write"], args=0), acting(1, ["write"])]).status == "pass"


def test_a_possible_guard_clears_nothing_but_can_be_late():
    def judge(order, spans):
        return causes(evaluate(contract("neverUnless", p=READS, prior=WRITES, order=order), spans))

    assert judge("start-order", [acting(1, possible=["write"]), acting(2, ["read"])]) == ["possible-action"]
    late = [acting(1, ["write"]), acting(2, ["read"]), acting(3, possible=["write"])]
    assert [judge(order, late) for order in ORDERS] == [[], [], ["possible-action"]]


def test_a_possible_scope_root_is_no_scope():
    document = {**contract("never", p=READS), "scope": {"root": WRITES}}
    assert evaluate(document, [acting(1, possible=["write"])]).status == "error"


def test_only_a_witness_passes_on_an_incomplete_trace():
    arguments = [
        {"tool": "a", "pointer": "", "equals": 1, "occurrence": each} for each in ("any", "all", "first", "last")
    ]
    tools = {"required": ["a"], "forbidden": ["x"], "allowed": ["a", "b"], "maxCalls": 5, "requiredOrder": ["a", "b"]}
    document = {
        "name": "c",
        "tools": {**tools, "arguments": arguments},
        "llm": {"maxTotalTokens": 1, "allowedModels": ["m"]},
    }
    spans = [call("a", 1, args=1), call("b", 2)]
    assert evaluate(document, spans).status == "pass"
    verdict = evaluate(document, spans, complete=False)
    passes = [label for label, status in verdict.rules.items() if status == "pass"]
    assert passes == ["tools.required[a]", "tools.arguments[0] a (whole value) equals 1"]
    assert (verdict.status, set(causes(verdict))) == ("fail", {"incomplete-trace"})


def test_a_breach_in_an_incomplete_trace_is_still_a_breach():
    assert causes(evaluate(contract("never", p={"tool": "rm"}), [call("rm")], complete=False)) == ["broken"]


def test_an_incomplete_trace_needs_its_run_named():
    document, root = contract("run", requireCompleted=True), {"name": "a", "endedAt": 1}
    assert causes(evaluate(document, [root], complete=False)) == ["incomplete-trace"]
    assert evaluate(document, [], run=root, complete=False).status == "pass"
    scoped = evaluate({**document, "scope": {"root": {"name": "a"}}}, [root], complete=False)
    assert scoped.status == "pass"
    assert any("scope" in assumption for assumption in scoped.assumptions)
